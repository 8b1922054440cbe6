/* Writes the program file. The layout is fixed: the ELF header, two program headers, the sections
 * in order, and their headers. libelf writes only to a file descriptor, and we want bytes that
 * depend on nothing but the program, so they are laid out here. */
#include "isa/metadata.h"
#include "isa/program.h"

#include <elf.h>

G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN);

enum { TEXT = 1, DATA, VERSION, MACHINE, METADATA, SYMBOLS, SYMBOL_NAMES, SECTION_NAMES, SECTIONS };

typedef struct {
    GByteArray *file;
    GByteArray *section_names;
    Elf32_Shdr sections[SECTIONS];
} Writer;

static Elf32_Word add_string(GByteArray *table, const char *text) {
    Elf32_Word offset = table->len;
    g_byte_array_append(table, (const guint8 *)text, (guint)strlen(text) + 1);
    return offset;
}

static void align(GByteArray *file) {
    g_byte_array_append(file, (const guint8 *)"\0\0\0", -file->len % 4);
}

static Elf32_Shdr *add_section(Writer *writer, int index, const char *name, Elf32_Word type,
                               const void *bytes, size_t size) {
    align(writer->file);
    writer->sections[index] = (Elf32_Shdr){.sh_name = add_string(writer->section_names, name),
                                           .sh_type = type,
                                           .sh_offset = writer->file->len,
                                           .sh_size = (Elf32_Word)size,
                                           .sh_addralign = 1};
    g_byte_array_append(writer->file, bytes, (guint)size);
    return &writer->sections[index];
}

static Elf32_Phdr add_segment(Writer *writer, int index, const GByteArray *bytes,
                              uint32_t address) {
    Elf32_Shdr *section = add_section(writer, index, index == TEXT ? ".text" : ".data",
                                      SHT_PROGBITS, bytes->data, bytes->len);
    section->sh_addr = bytes->len ? address : 0;
    section->sh_flags = SHF_ALLOC | (index == TEXT ? SHF_EXECINSTR : SHF_WRITE);
    return (Elf32_Phdr){.p_type = bytes->len ? PT_LOAD : PT_NULL,
                        .p_offset = section->sh_offset,
                        .p_vaddr = section->sh_addr,
                        .p_paddr = section->sh_addr,
                        .p_filesz = bytes->len,
                        .p_memsz = bytes->len,
                        .p_flags = PF_R | (index == TEXT ? PF_X : PF_W),
                        .p_align = 1};
}

static void add_description(Writer *writer, const GpnpuProgram *program) {
    const uint32_t version = GPNPU_PROGRAM_FORMAT_VERSION;
    g_autofree char *machine = gpnpu_machine_text(&program->machine);
    g_autoptr(json_t) json = metadata_to_json(program);
    g_autofree char *metadata = metadata_text(json);
    add_section(writer, VERSION, PROGRAM_VERSION_SECTION, SHT_PROGBITS, &version, sizeof version);
    add_section(writer, MACHINE, PROGRAM_MACHINE_SECTION, SHT_PROGBITS, machine, strlen(machine));
    add_section(writer, METADATA, PROGRAM_METADATA_SECTION, SHT_PROGBITS, metadata,
                strlen(metadata));
}

/* A symbol in the code is a function that reaches to the next, which is what GDB wants. */
static Elf32_Sym describe_symbol(const GpnpuProgram *program, uint32_t address, uint32_t next) {
    Elf32_Sym symbol = {.st_value = address, .st_shndx = SHN_ABS};
    int type = STT_NOTYPE;
    if (address - program->code_address < program->code->len) {
        symbol.st_shndx = TEXT;
        symbol.st_size = MIN(next, program->code_address + program->code->len) - address;
        type = STT_FUNC;
    } else if (address - program->data_address < program->data->len) {
        symbol.st_shndx = DATA;
        type = STT_OBJECT;
    }
    symbol.st_info = (unsigned char)ELF32_ST_INFO(STB_GLOBAL, type);
    return symbol;
}

static void add_symbols(Writer *writer, const GpnpuProgram *program) {
    g_autoptr(GArray) symbols = program_all_symbols(program);
    g_autoptr(GByteArray) names = g_byte_array_new();
    g_autofree Elf32_Sym *table = g_new0(Elf32_Sym, symbols->len + 1);
    add_string(names, "");
    for (guint i = 0, next = 0; i < symbols->len; i++) {
        const GpnpuSymbol *symbol = &g_array_index(symbols, GpnpuSymbol, i);
        while (next < symbols->len &&
               g_array_index(symbols, GpnpuSymbol, next).address <= symbol->address)
            next++;
        uint32_t end =
            next < symbols->len ? g_array_index(symbols, GpnpuSymbol, next).address : UINT32_MAX;
        g_autofree char *name = g_utf8_make_valid(symbol->name, -1);
        table[i + 1] = describe_symbol(program, symbol->address, end);
        table[i + 1].st_name = add_string(names, name);
    }
    Elf32_Shdr *section = add_section(writer, SYMBOLS, ".symtab", SHT_SYMTAB, table,
                                      (symbols->len + 1) * sizeof(Elf32_Sym));
    section->sh_link = SYMBOL_NAMES;
    section->sh_info = 1;
    section->sh_addralign = 4;
    section->sh_entsize = sizeof(Elf32_Sym);
    add_section(writer, SYMBOL_NAMES, ".strtab", SHT_STRTAB, names->data, names->len);
}

static GBytes *write_elf(const GpnpuProgram *program) {
    g_autoptr(GByteArray) section_names = g_byte_array_new();
    Writer writer = {.file = g_byte_array_new(), .section_names = section_names};
    Elf32_Phdr segments[2];
    g_byte_array_set_size(writer.file, sizeof(Elf32_Ehdr) + sizeof segments);
    add_string(section_names, "");

    segments[0] = add_segment(&writer, TEXT, program->code, program->code_address);
    segments[1] = add_segment(&writer, DATA, program->data, program->data_address);
    if (segments[1].p_type == PT_LOAD && segments[1].p_vaddr < segments[0].p_vaddr) {
        Elf32_Phdr code = segments[0]; /* ELF wants them in order of address */
        segments[0] = segments[1];
        segments[1] = code;
    }
    add_description(&writer, program);
    add_symbols(&writer, program);
    Elf32_Shdr *names = add_section(&writer, SECTION_NAMES, ".shstrtab", SHT_STRTAB, NULL, 0);
    names->sh_size = section_names->len;
    g_byte_array_append(writer.file, section_names->data, section_names->len);
    align(writer.file);

    Elf32_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_EXEC,
        .e_machine = EM_RISCV,
        .e_version = EV_CURRENT,
        .e_entry = program->entry,
        .e_phoff = sizeof(Elf32_Ehdr),
        .e_shoff = writer.file->len,
        .e_ehsize = sizeof(Elf32_Ehdr),
        .e_phentsize = sizeof(Elf32_Phdr),
        .e_phnum = G_N_ELEMENTS(segments),
        .e_shentsize = sizeof(Elf32_Shdr),
        .e_shnum = SECTIONS,
        .e_shstrndx = SECTION_NAMES};
    g_byte_array_append(writer.file, (const guint8 *)writer.sections, sizeof writer.sections);
    memcpy(writer.file->data, &header, sizeof header);
    memcpy(writer.file->data + sizeof header, segments, sizeof segments);
    return g_byte_array_free_to_bytes(writer.file);
}

GBytes *gpnpu_program_to_bytes(const GpnpuProgram *program, GError **error) {
    return gpnpu_program_check(program, error) ? write_elf(program) : NULL;
}

bool gpnpu_program_save(const GpnpuProgram *program, const char *path, GError **error) {
    g_autoptr(GBytes) bytes = gpnpu_program_to_bytes(program, error);
    if (!bytes) {
        g_prefix_error(error, "%s: ", path);
        return false;
    }
    return gpnpu_file_save(path, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), error);
}

char *gpnpu_program_hash(const GpnpuProgram *program) {
    g_autoptr(GBytes) bytes = write_elf(program);
    return g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, bytes);
}
