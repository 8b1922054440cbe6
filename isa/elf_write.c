/* Writes the program file. The layout is fixed: the ELF header, two program headers, the sections
 * in order, and their headers. libelf writes only to a file descriptor, and we want bytes that
 * depend on nothing but the program, so they are laid out here, as a list of pieces. The code
 * and the data are not copied into that list, so a hash takes no memory for them. */
#include "isa/metadata.h"
#include "isa/program.h"
#include "isa/support/allocate.h"

#include <elf.h>

G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN);

enum { TEXT = 1, DATA, VERSION, MACHINE, METADATA, SYMBOLS, SYMBOL_NAMES, SECTION_NAMES, SECTIONS };
enum { SEGMENTS = 2 };

typedef struct {
    Elf32_Ehdr file;
    Elf32_Phdr segments[SEGMENTS];
} Headers;

typedef struct {
    GPtrArray *pieces; /* GBytes, in the file's order */
    size_t size;       /* of the file so far */
    GByteArray *section_names;
    Elf32_Shdr sections[SECTIONS];
} Writer;

static void writer_clear(Writer *writer) {
    g_ptr_array_unref(writer->pieces);
    g_byte_array_unref(writer->section_names);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Writer, writer_clear)

static Elf32_Word add_string(GByteArray *table, const char *text) {
    Elf32_Word offset = table->len;
    g_byte_array_append(table, (const guint8 *)text, (guint)strlen(text) + 1);
    return offset;
}

static void add_piece(Writer *writer, GBytes *piece) {
    writer->size += g_bytes_get_size(piece);
    g_ptr_array_add(writer->pieces, piece);
}

static void align(Writer *writer) {
    add_piece(writer, g_bytes_new_static("\0\0\0", -writer->size % 4));
}

/* Takes `contents`. */
static Elf32_Shdr *add_section(Writer *writer, int index, const char *name, Elf32_Word type,
                               GBytes *contents) {
    align(writer);
    writer->sections[index] = (Elf32_Shdr){.sh_name = add_string(writer->section_names, name),
                                           .sh_type = type,
                                           .sh_offset = (Elf32_Off)writer->size,
                                           .sh_size = (Elf32_Word)g_bytes_get_size(contents),
                                           .sh_addralign = 1};
    add_piece(writer, contents);
    return &writer->sections[index];
}

static Elf32_Phdr add_segment(Writer *writer, int index, const GByteArray *bytes,
                              uint32_t address) {
    Elf32_Shdr *section = add_section(writer, index, index == TEXT ? ".text" : ".data",
                                      SHT_PROGBITS, g_bytes_new_static(bytes->data, bytes->len));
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

static GBytes *take_text(char *text) {
    return g_bytes_new_take(text, strlen(text));
}

static void add_description(Writer *writer, const GpnpuProgram *program) {
    const uint32_t version = GPNPU_PROGRAM_FORMAT_VERSION;
    g_autoptr(json_t) metadata = metadata_to_json(program);
    add_section(writer, VERSION, PROGRAM_VERSION_SECTION, SHT_PROGBITS,
                g_bytes_new(&version, sizeof version));
    add_section(writer, MACHINE, PROGRAM_MACHINE_SECTION, SHT_PROGBITS,
                take_text(gpnpu_machine_text(&program->machine)));
    add_section(writer, METADATA, PROGRAM_METADATA_SECTION, SHT_PROGBITS,
                take_text(metadata_text(metadata)));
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
    GByteArray *names = g_byte_array_new();
    Elf32_Sym *table = g_new0(Elf32_Sym, symbols->len + 1);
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
    Elf32_Shdr *section = add_section(writer, SYMBOLS, ".symtab", SHT_SYMTAB,
                                      g_bytes_new_take(table, (symbols->len + 1) * sizeof *table));
    section->sh_link = SYMBOL_NAMES;
    section->sh_info = 1;
    section->sh_addralign = 4;
    section->sh_entsize = sizeof(Elf32_Sym);
    add_section(writer, SYMBOL_NAMES, ".strtab", SHT_STRTAB, g_byte_array_free_to_bytes(names));
}

/* The section that holds the sections' names has its own among them, so its contents come last. */
static void add_section_names(Writer *writer) {
    Elf32_Shdr *section =
        add_section(writer, SECTION_NAMES, ".shstrtab", SHT_STRTAB, g_bytes_new(NULL, 0));
    section->sh_size = writer->section_names->len;
    add_piece(writer, g_bytes_new(writer->section_names->data, writer->section_names->len));
}

static Elf32_Ehdr file_header(uint32_t entry, size_t section_headers_offset) {
    return (Elf32_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_EXEC,
        .e_machine = EM_RISCV,
        .e_version = EV_CURRENT,
        .e_entry = entry,
        .e_phoff = sizeof(Elf32_Ehdr),
        .e_shoff = (Elf32_Off)section_headers_offset,
        .e_ehsize = sizeof(Elf32_Ehdr),
        .e_phentsize = sizeof(Elf32_Phdr),
        .e_phnum = SEGMENTS,
        .e_shentsize = sizeof(Elf32_Shdr),
        .e_shnum = SECTIONS,
        .e_shstrndx = SECTION_NAMES};
}

/* The pieces point into `program`. */
static Writer lay_out(const GpnpuProgram *program) {
    Writer writer = {.pieces = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref),
                     .section_names = g_byte_array_new()};
    Headers *headers = g_new(Headers, 1); /* filled in once the rest has its place */
    add_piece(&writer, g_bytes_new_take(headers, sizeof *headers));
    add_string(writer.section_names, "");

    Elf32_Phdr code = add_segment(&writer, TEXT, program->code, program->code_address);
    Elf32_Phdr data = add_segment(&writer, DATA, program->data, program->data_address);
    add_description(&writer, program);
    add_symbols(&writer, program);
    add_section_names(&writer);
    align(&writer);

    /* ELF wants the segments in order of address. */
    bool data_first = data.p_type == PT_LOAD && data.p_vaddr < code.p_vaddr;
    *headers = (Headers){file_header(program->entry, writer.size),
                         {data_first ? data : code, data_first ? code : data}};
    add_piece(&writer, g_bytes_new(writer.sections, sizeof writer.sections));
    return writer;
}

/* Holds a file to the limits of loading, so that none is made that cannot be used. */
static bool check_size(const Writer *writer, GError **error) {
    if (writer->sections[METADATA].sh_size > PROGRAM_MAX_METADATA_BYTES)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "it has metadata over the limit of 64 MB");
    return writer->size <= GPNPU_PROGRAM_MAX_BYTES ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "its file would be over the limit of 1 GB");
}

GBytes *gpnpu_program_to_bytes(const GpnpuProgram *program, GError **error) {
    if (!gpnpu_program_check(program, error))
        return NULL;
    g_auto(Writer) writer = lay_out(program);
    char *file =
        check_size(&writer, error) ? allocate_zeros(writer.size, "writing it", error) : NULL;
    if (!file)
        return NULL;
    for (size_t i = 0, offset = 0, size = 0; i < writer.pieces->len; i++, offset += size) {
        const void *piece = g_bytes_get_data(writer.pieces->pdata[i], &size);
        if (size)
            memcpy(file + offset, piece, size);
    }
    return g_bytes_new_take(file, writer.size);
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
    if (program->stored_hash)
        return g_strdup(program->stored_hash);
    g_auto(Writer) writer = lay_out(program);
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    for (guint i = 0; i < writer.pieces->len; i++) {
        size_t size = 0;
        const guchar *piece = g_bytes_get_data(writer.pieces->pdata[i], &size);
        g_checksum_update(sum, piece, (gssize)size);
    }
    return g_strdup(g_checksum_get_string(sum));
}
