/* Loads a program file with libelf. Code and data come from the segments, by their load addresses,
 * so that our files and a stock linker's take the same path; our own sections then add what they
 * know. Nothing is trusted until gpnpu_program_check has passed. */
#include "isa/instruction.h"
#include "isa/metadata.h"
#include "isa/program.h"
#include "isa/support/allocate.h"

#include <libelf.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Elf, elf_end)

enum { MAX_SEGMENTS = 64, MAX_SYMBOL_BYTES = 64 << 20 };

typedef struct {
    Elf *elf;
    uint8_t *bytes; /* our own, since libelf wants aligned memory that it may write to */
    size_t size;
    uint32_t version; /* 0 for a file that states none */
    GpnpuProgram *program;
} Reader;

static bool refuse(GError **error, const char *why) {
    return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s", why);
}

static bool damaged(GError **error) {
    return refuse(error, "is cut short or damaged");
}

static bool in_file(const Reader *reader, uint64_t offset, uint64_t size) {
    return offset + size <= reader->size;
}

static bool check_header(const Reader *reader, GError **error) {
    if (reader->size < SELFMAG || memcmp(reader->bytes, ELFMAG, SELFMAG) != 0)
        return refuse(error, "is not a program: it is not an ELF file");
    Elf32_Ehdr header;
    if (reader->size < sizeof header)
        return damaged(error);
    memcpy(&header, reader->bytes, sizeof header);
    if (header.e_ident[EI_CLASS] != ELFCLASS32 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
        header.e_machine != EM_RISCV || header.e_type != ET_EXEC)
        return refuse(error, "is not a 32-bit RISC-V executable");
    if (header.e_flags & (EF_RISCV_RVC | EF_RISCV_FLOAT_ABI))
        return refuse(error, "uses compressed or floating-point instructions; build it with "
                             "-march=rv32im -mabi=ilp32");
    if (header.e_phnum > MAX_SEGMENTS || header.e_phoff % 4 || header.e_shoff % 4 ||
        !header.e_shnum || !in_file(reader, header.e_phoff, header.e_phnum * sizeof(Elf32_Phdr)) ||
        !in_file(reader, header.e_shoff, header.e_shnum * sizeof(Elf32_Shdr)))
        return damaged(error);
    reader->program->entry = header.e_entry;
    return true;
}

static Elf_Scn *find_section(const Reader *reader, const char *wanted) {
    size_t names = 0;
    if (elf_getshdrstrndx(reader->elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(reader->elf, section));) {
        const Elf32_Shdr *header = elf32_getshdr(section);
        if (header && g_strcmp0(elf_strptr(reader->elf, names, header->sh_name), wanted) == 0)
            return section;
    }
    return NULL;
}

/* NULL where the section is missing or out of bounds. */
static const char *section_bytes(const Reader *reader, Elf_Scn *section, size_t *size) {
    const Elf32_Shdr *header = section ? elf32_getshdr(section) : NULL;
    if (!header || !in_file(reader, header->sh_offset, header->sh_size))
        return NULL;
    *size = header->sh_size;
    return (const char *)reader->bytes + header->sh_offset;
}

static bool read_version(Reader *reader, GError **error) {
    Elf_Scn *section = find_section(reader, PROGRAM_VERSION_SECTION);
    if (!section)
        return find_section(reader, ".text") || damaged(error);
    size_t size = 0;
    const char *bytes = section_bytes(reader, section, &size);
    if (!bytes || size != sizeof reader->version)
        return damaged(error);
    memcpy(&reader->version, bytes, size);
    return (reader->version >= 1 && reader->version <= GPNPU_PROGRAM_FORMAT_VERSION) ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "has format version %u, but this gpnpu reads 1 to %d; use a newer gpnpu, "
                      "or compile it again",
                      reader->version, GPNPU_PROGRAM_FORMAT_VERSION);
}

static bool is_external(uint32_t address, uint32_t size) {
    return address >= ISA_EXTERNAL_BASE &&
           (uint64_t)address + size <= (uint64_t)ISA_EXTERNAL_BASE + GPNPU_PROGRAM_MAX_BYTES;
}

/* Lengthens `*image` with zeros. A GByteArray's own growth would double, and abort on failure. */
static bool lengthen(GByteArray **image, size_t size, const char *what, GError **error) {
    uint8_t *bytes = allocate_zeros(size, what, error);
    if (!bytes)
        return false;
    if ((*image)->len)
        memcpy(bytes, (*image)->data, (*image)->len);
    g_byte_array_unref(*image);
    *image = g_byte_array_new_take(bytes, size);
    return true;
}

/* Adds a segment to the code or the data, with zeros in the gap since the last. */
static bool add_segment(const Reader *reader, const Elf32_Phdr *segment, GError **error) {
    enum { MAX_GAP_BYTES = 1 << 20 };
    GpnpuProgram *program = reader->program;
    bool is_code = segment->p_flags & PF_X;
    GByteArray **image = is_code ? &program->code : &program->data;
    uint32_t *address = is_code ? &program->code_address : &program->data_address;
    if (!in_file(reader, segment->p_offset, segment->p_filesz))
        return damaged(error);
    if (!is_external(segment->p_paddr, segment->p_filesz) ||
        (is_code && segment->p_vaddr != segment->p_paddr))
        return refuse(error, "does not lie in external memory; link it with gpnpu.ld");
    if (!(*image)->len)
        *address = segment->p_paddr;
    uint32_t offset = segment->p_paddr - *address;
    if (offset - (*image)->len > MAX_GAP_BYTES)
        return refuse(error, "has segments out of order or far apart; link it with gpnpu.ld");
    if (!lengthen(image, (size_t)offset + segment->p_filesz, is_code ? "its code" : "its data",
                  error))
        return false;
    memcpy((*image)->data + offset, reader->bytes + segment->p_offset, segment->p_filesz);
    program->external_bytes =
        MAX(program->external_bytes, *address + (*image)->len - ISA_EXTERNAL_BASE);
    return true;
}

static bool read_segments(const Reader *reader, GError **error) {
    const Elf32_Phdr *segments = elf32_getphdr(reader->elf);
    size_t count = 0;
    if (!segments || elf_getphdrnum(reader->elf, &count) != 0)
        return damaged(error);
    for (const Elf32_Phdr *segment = segments; segment < segments + count; segment++) {
        if (segment->p_type != PT_LOAD)
            continue;
        if (segment->p_filesz && !add_segment(reader, segment, error))
            return false;
        if (is_external(segment->p_vaddr, segment->p_memsz))
            reader->program->external_bytes =
                MAX(reader->program->external_bytes,
                    segment->p_vaddr + segment->p_memsz - ISA_EXTERNAL_BASE);
    }
    return true;
}

static bool read_description(const Reader *reader, GError **error) {
    Elf_Scn *machine_section = find_section(reader, PROGRAM_MACHINE_SECTION);
    Elf_Scn *metadata_section = find_section(reader, PROGRAM_METADATA_SECTION);
    if (!machine_section && !metadata_section)
        return true;
    size_t machine_size = 0;
    size_t metadata_size = 0;
    const char *machine = section_bytes(reader, machine_section, &machine_size);
    const char *metadata = section_bytes(reader, metadata_section, &metadata_size);
    if (metadata_size > PROGRAM_MAX_METADATA_BYTES)
        return refuse(error, "has metadata over the limit of 64 MB");
    g_autoptr(json_t) json = metadata ? json_loadb(metadata, metadata_size, 0, NULL) : NULL;
    if (!machine || !json_is_object(json))
        return damaged(error);
    return gpnpu_machine_parse(&reader->program->machine, machine, machine_size,
                               PROGRAM_MACHINE_SECTION, error) &&
           metadata_from_json(reader->program, json, error);
}

/* A C program names its regions in strings of the form "INDEX NAME". */
static void read_region_names(const Reader *reader) {
    size_t size = 0;
    const char *names =
        section_bytes(reader, find_section(reader, PROGRAM_REGION_NAMES_SECTION), &size);
    GArray *regions = reader->program->regions;
    for (size_t offset = 0; offset < size;) {
        g_autofree char *entry = g_strndup(names + offset, strnlen(names + offset, size - offset));
        offset += strlen(entry) + 1;
        char *name = NULL;
        guint64 index = g_ascii_strtoull(entry, &name, 10);
        if (*name != ' ' || index >= GPNPU_PROGRAM_MAX_REGIONS)
            continue;
        g_array_set_size(regions, MAX(regions->len, (guint)index + 1));
        GpnpuRegion *region = gpnpu_program_region(reader->program, index);
        if (!region->name)
            region->name = g_utf8_make_valid(name + 1, -1);
    }
}

/* Symbols only help people, so those that make no sense are passed over. */
static void read_symbols(const Reader *reader) {
    Elf_Scn *section = find_section(reader, ".symtab");
    size_t size = 0;
    const char *table = section_bytes(reader, section, &size);
    size_t name_bytes = 0;
    for (size_t i = 0; i < size / sizeof(Elf32_Sym) && name_bytes < MAX_SYMBOL_BYTES; i++) {
        Elf32_Sym entry;
        memcpy(&entry, table + i * sizeof entry, sizeof entry);
        const char *name = elf_strptr(reader->elf, elf32_getshdr(section)->sh_link, entry.st_name);
        bool assemblers_own = name && ELF32_ST_BIND(entry.st_info) == STB_LOCAL &&
                              (*name == '$' || g_str_has_prefix(name, ".L"));
        if (!name || !*name || assemblers_own || ELF32_ST_TYPE(entry.st_info) > STT_FUNC)
            continue;
        GpnpuSymbol symbol = {g_utf8_make_valid(name, -1), entry.st_value};
        g_array_append_val(reader->program->symbols, symbol);
        name_bytes += strlen(name) + sizeof entry;
    }
}

static bool read_program(Reader *reader, GError **error) {
    if (!check_header(reader, error))
        return false;
    elf_version(EV_CURRENT);
    g_autoptr(Elf) elf = elf_memory((char *)reader->bytes, reader->size);
    reader->elf = elf;
    if (!elf)
        return damaged(error);
    if (!read_version(reader, error) || !read_segments(reader, error) ||
        !read_description(reader, error))
        return false;
    read_region_names(reader);
    read_symbols(reader);
    if (reader->version < GPNPU_PROGRAM_FORMAT_VERSION &&
        find_section(reader, PROGRAM_METADATA_SECTION))
        reader->program->stored_hash =
            g_compute_checksum_for_data(G_CHECKSUM_SHA256, reader->bytes, reader->size);
    /* Naming decodes all the code, so code past the limit goes straight to its refusal. */
    if (reader->program->code->len <= GPNPU_PROGRAM_MAX_CODE_BYTES)
        program_name_regions(reader->program);
    return gpnpu_program_check(reader->program, error);
}

static GpnpuProgram *program_of(void *bytes, size_t size, GError **error) {
    g_autoptr(GpnpuProgram) program = gpnpu_program_new(NULL);
    Reader reader = {.bytes = bytes, .size = size, .program = program};
    return read_program(&reader, error) ? g_steal_pointer(&program) : NULL;
}

GpnpuProgram *gpnpu_program_from_bytes(const void *bytes, size_t size, const char *origin,
                                       GError **error) {
    g_autofree void *copy = allocate_zeros(size, "reading it", error);
    if (copy && size)
        memcpy(copy, bytes, size);
    GpnpuProgram *program = copy ? program_of(copy, size, error) : NULL;
    if (!program)
        g_prefix_error(error, "%s: ", origin);
    return program;
}

GpnpuProgram *gpnpu_program_load(const char *path, GError **error) {
    GBytes *file = gpnpu_file_load(path, GPNPU_PROGRAM_MAX_BYTES, error);
    if (!file)
        return NULL;
    size_t size = 0;
    g_autofree void *bytes = g_bytes_unref_to_data(file, &size);
    GpnpuProgram *program = program_of(bytes, size, error);
    if (!program)
        g_prefix_error(error, "%s: ", path);
    return program;
}
