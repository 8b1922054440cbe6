/* The disassembler. Capstone prints RV32IM, with the aliases that people know, and the table prints
 * the extension. Our own decoder always says what is legal, since Capstone accepts a few words that
 * are not. What does not decode is printed as data, so that any program assembles back. */
#include <gpnpu/assembly.h>

#include "isa/arithmetic.h"
#include "isa/parser.h"
#include "isa/program.h"
#include "isa/table.h"
#include "isa/text.h"

#if HAVE_CAPSTONE
#include <capstone.h>

typedef csh Capstone;

static Capstone capstone_open(void) {
    csh handle = 0;
    return cs_open(CS_ARCH_RISCV, CS_MODE_RISCV32, &handle) == CS_ERR_OK ? handle : 0;
}

static void capstone_close(Capstone capstone) {
    cs_close(&capstone);
}

/* `target`, if not NULL, replaces the last operand, which Capstone prints as an offset. */
static bool capstone_append(Capstone capstone, GString *text, const uint8_t *bytes,
                            const char *target) {
    cs_insn *decoded = NULL;
    if (!capstone || cs_disasm(capstone, bytes, 4, 0, 1, &decoded) != 1)
        return false;
    char *last = strrchr(decoded->op_str, ' ');
    if (target)
        *(last ? last + 1 : decoded->op_str) = '\0';
    g_string_append_printf(text, "%s%s%s%s", decoded->mnemonic,
                           target || *decoded->op_str ? " " : "", decoded->op_str,
                           target ? target : "");
    cs_free(decoded, 1);
    return true;
}

const char *gpnpu_disassembler_limitation(void) {
    return NULL;
}
#else
typedef int Capstone;
#define capstone_open() 0
#define capstone_close(capstone) (void)(capstone)
#define capstone_append(capstone, text, bytes, target) ((void)(capstone), false)

const char *gpnpu_disassembler_limitation(void) {
    return "built without Capstone 5, so RV32IM instructions are printed without their aliases";
}
#endif

enum { COMMENT_COLUMN = 52, WORDS_A_LINE = 8, LEAST_ZERO_RUN = 32 };

typedef struct {
    const GpnpuProgram *program;
    GpnpuListingFlags flags;
    GString *text;
    Capstone capstone;
    guint described_regions; /* the others go by their numbers */
    GArray *symbols;         /* GpnpuSymbol, by address */
    guint next_symbol;       /* the first that is yet to be printed */
    GHashTable *name_uses;   /* a symbol's name to how many have it */
    GHashTable *region_uses; /* the same for regions */
    GHashTable *targets;     /* an address that the code refers to, to its label as written */
} Listing;

static int uses_of(GHashTable *uses, const char *name) {
    return GPOINTER_TO_INT(g_hash_table_lookup(uses, name));
}

static void add_use(GHashTable *uses, char *name) {
    g_hash_table_insert(uses, name, GINT_TO_POINTER(uses_of(uses, name) + 1));
}

static char *written_name(const char *name) {
    if (parser_is_word(name))
        return g_strdup(name);
    g_autofree char *valid = g_utf8_make_valid(name, -1);
    g_autoptr(json_t) string = json_string(valid);
    return metadata_text(string);
}

static bool can_be_label(const Listing *listing, const char *name) {
    return uses_of(listing->name_uses, name) == 1 && !parser_is_reserved(name) &&
           !g_str_has_prefix(name, ".L") && g_utf8_validate(name, -1, NULL);
}

/* Returns the size of what was printed: an instruction, or else a word or byte of data. */
static int append_instruction(GString *text, Capstone capstone, const uint8_t *bytes,
                              size_t available, const char *name) {
    IsaInstruction instruction;
    int size = isa_decode(bytes, available, &instruction);
    if (!size && available < 4) {
        g_string_append_printf(text, ".byte 0x%02x", *bytes);
        return 1;
    }
    if (!size) {
        g_string_append_printf(text, ".word 0x%08x", (uint32_t)isa_load_element(bytes, GPNPU_I32));
        return 4;
    }
    int32_t offset = 0;
    g_autofree char *relative =
        isa_target_offset(&instruction, &offset) ? g_strdup_printf(".%+d", offset) : NULL;
    /* Capstone drops some of a fence's bits. */
    if (isa_is_rv32im(instruction.opcode) && instruction.opcode != ISA_FENCE &&
        capstone_append(capstone, text, bytes, name ? name : relative))
        return size;
    if (size > isa_size(&instruction))
        g_string_append(text, "long ");
    isa_append_text(text, &instruction, name);
    return size;
}

char *gpnpu_disassemble_at(const GpnpuProgram *program, uint32_t address, int *size) {
    uint32_t offset = address - program->code_address;
    if (offset >= program->code->len)
        return NULL;
    GString *text = g_string_new("");
    Capstone capstone = capstone_open();
    int length = append_instruction(text, capstone, program->code->data + offset,
                                    program->code->len - offset, NULL);
    capstone_close(capstone);
    if (size)
        *size = length;
    return g_string_free(text, FALSE);
}

/* Gives a label to each target that is the start of an instruction, or the end of the code. */
static void find_targets(Listing *listing) {
    const GpnpuProgram *program = listing->program;
    const GByteArray *code = program->code;
    g_autofree bool *is_start = g_new0(bool, code->len / 4 + 1);
    g_autoptr(GArray) offsets = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (uint32_t offset = 0; offset <= code->len;) {
        IsaInstruction instruction;
        int size = isa_decode(code->data + offset, code->len - offset, &instruction);
        int32_t distance = 0;
        is_start[offset / 4] = true;
        if (size && isa_target_offset(&instruction, &distance))
            g_array_append_vals(offsets, &(uint32_t){offset + (uint32_t)distance}, 1);
        offset += (uint32_t)MAX(size, 4);
    }
    for (guint i = 0; i < offsets->len; i++) {
        uint32_t offset = g_array_index(offsets, uint32_t, i);
        uint32_t address = program->code_address + offset;
        if (offset <= code->len && offset % 4 == 0 && is_start[offset / 4])
            g_hash_table_insert(listing->targets, GUINT_TO_POINTER(address),
                                g_strdup_printf(".L%x", offset));
    }
    for (guint i = 0; i < listing->symbols->len; i++) {
        const GpnpuSymbol *symbol = &g_array_index(listing->symbols, GpnpuSymbol, i);
        void *key = GUINT_TO_POINTER(symbol->address);
        if (g_hash_table_contains(listing->targets, key) && can_be_label(listing, symbol->name))
            g_hash_table_insert(listing->targets, key, written_name(symbol->name));
    }
}

static uint32_t next_symbol_address(const Listing *listing) {
    return listing->next_symbol < listing->symbols->len
               ? g_array_index(listing->symbols, GpnpuSymbol, listing->next_symbol).address
               : UINT32_MAX;
}

/* Prints the symbols up to `address`: as labels where they can be, or else by their address. */
static void append_symbols(Listing *listing, uint32_t address, bool as_labels) {
    while (listing->next_symbol < listing->symbols->len &&
           next_symbol_address(listing) <= address) {
        const GpnpuSymbol *symbol =
            &g_array_index(listing->symbols, GpnpuSymbol, listing->next_symbol++);
        g_autofree char *name = written_name(symbol->name);
        if (as_labels && symbol->address == address && can_be_label(listing, symbol->name))
            g_string_append_printf(listing->text, "%s:\n", name);
        else if (!(listing->flags & GPNPU_LISTING_CODE_ONLY))
            g_string_append_printf(listing->text, ".symbol %s, 0x%x\n", name, symbol->address);
    }
}

static void append_labels(Listing *listing, uint32_t address) {
    append_symbols(listing, address, true);
    const char *label = g_hash_table_lookup(listing->targets, GUINT_TO_POINTER(address));
    if (label && g_str_has_prefix(label, ".L"))
        g_string_append_printf(listing->text, "%s:\n", label);
}

/* How to write the target or region of the instruction at `offset`, or NULL for a number. */
static char *operand_name(const Listing *listing, uint32_t offset) {
    const GpnpuProgram *program = listing->program;
    IsaInstruction instruction;
    int32_t distance = 0;
    if (!isa_decode(program->code->data + offset, program->code->len - offset, &instruction))
        return NULL;
    if (isa_target_offset(&instruction, &distance)) {
        uint32_t target = program->code_address + offset + (uint32_t)distance;
        return g_strdup(g_hash_table_lookup(listing->targets, GUINT_TO_POINTER(target)));
    }
    if (instruction.opcode != ISA_REGION ||
        (guint)instruction.immediate >= listing->described_regions)
        return NULL;
    const char *name = gpnpu_program_region(program, (size_t)instruction.immediate)->name;
    return uses_of(listing->region_uses, name) == 1 ? written_name(name) : NULL;
}

static void append_bits(GString *text, size_t line_start, uint32_t address, const uint8_t *bytes,
                        int size) {
    int padding = MAX(COMMENT_COLUMN - (int)(text->len - line_start), 1);
    g_string_append_printf(text, "%*s# %08x: ", padding, "", address);
    while (size--)
        g_string_append_printf(text, "%02x", bytes[size]);
}

static void append_code(Listing *listing) {
    const GpnpuProgram *program = listing->program;
    GString *text = listing->text;
    g_string_append_printf(text, ".text 0x%x\n", program->code_address);
    for (uint32_t offset = 0; offset < program->code->len;) {
        append_labels(listing, program->code_address + offset);
        const uint8_t *bytes = program->code->data + offset;
        g_autofree char *name = operand_name(listing, offset);
        size_t line_start = text->len;
        g_string_append(text, "    ");
        int size =
            append_instruction(text, listing->capstone, bytes, program->code->len - offset, name);
        if (listing->flags & GPNPU_LISTING_ADDRESSES)
            append_bits(text, line_start, program->code_address + offset, bytes, size);
        g_string_append_c(text, '\n');
        offset += (uint32_t)size;
    }
    append_labels(listing, program->code_address + program->code->len);
}

/* Prints one line of data and returns its bytes. */
static uint32_t append_data_line(GString *text, const uint8_t *bytes, uint32_t available) {
    uint32_t zeros = 0;
    while (zeros < available && !bytes[zeros])
        zeros++;
    if (zeros >= LEAST_ZERO_RUN) {
        zeros = zeros == available ? zeros : zeros / 4 * 4;
        g_string_append_printf(text, "    .zero %u\n", zeros);
        return zeros;
    }
    GpnpuType type = available < 4 ? GPNPU_U8 : GPNPU_I32;
    uint32_t width = (uint32_t)gpnpu_type_bytes(type);
    uint32_t count = MIN(available / width, WORDS_A_LINE);
    g_string_append(text, width == 4 ? "    .word" : "    .byte");
    for (uint32_t i = 0; i < count; i++)
        g_string_append_printf(text, "%s 0x%0*x", i ? "," : "", (int)width * 2,
                               (uint32_t)isa_load_element(bytes + (size_t)i * width, type));
    g_string_append_c(text, '\n');
    return count * width;
}

static void append_data(Listing *listing) {
    const GpnpuProgram *program = listing->program;
    if (!program->data->len || (listing->flags & GPNPU_LISTING_CODE_ONLY))
        return;
    g_string_append_printf(listing->text, ".data 0x%x\n", program->data_address);
    for (uint32_t offset = 0; offset < program->data->len;) {
        uint32_t address = program->data_address + offset;
        append_symbols(listing, address, true);
        uint32_t available =
            MIN(program->data->len - offset, next_symbol_address(listing) - address);
        offset += append_data_line(listing->text, program->data->data + offset, available);
    }
}

static void append_machine(const Listing *listing) {
    g_autofree char *machine = gpnpu_machine_text(&listing->program->machine);
    g_auto(GStrv) lines = g_strsplit(machine, "\n", -1);
    /* After the section and the name come the keys. The name goes last here, since setting a key
     * adds "(modified)" to it. */
    for (char **line = lines + 2; **line; line++)
        g_string_append_printf(listing->text, ".machine %s\n", *line);
    g_string_append_printf(listing->text, ".machine %s\n", lines[1]);
}

static void append_records(const Listing *listing) {
    GpnpuProgram described = *listing->program;
    g_autoptr(GArray) regions = g_array_new(FALSE, FALSE, sizeof(GpnpuRegion));
    described.regions =
        g_array_append_vals(regions, listing->program->regions->data, listing->described_regions);
    g_autoptr(json_t) all = metadata_to_json(&described);
    const char *kind = NULL;
    json_t *records = NULL;
    json_object_foreach(all, kind, records) {
        for (size_t i = 0; i < json_array_size(records); i++) {
            g_autofree char *record = metadata_text(json_array_get(records, i));
            g_string_append_printf(listing->text, ".%s %s\n", kind, record);
        }
    }
}

char *gpnpu_disassemble(const GpnpuProgram *program, GpnpuListingFlags flags) {
    g_autoptr(GArray) symbols = program_all_symbols(program);
    g_autoptr(GHashTable) name_uses = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) region_uses = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) targets = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    for (guint i = 0; i < symbols->len; i++)
        add_use(name_uses, g_array_index(symbols, GpnpuSymbol, i).name);
    guint described_regions = program_described_regions(program);
    for (guint i = 0; i < described_regions; i++)
        add_use(region_uses, gpnpu_program_region(program, i)->name);
    Listing listing = {.program = program,
                       .flags = flags,
                       .text = g_string_new(""),
                       .capstone = capstone_open(),
                       .described_regions = described_regions,
                       .symbols = symbols,
                       .name_uses = name_uses,
                       .region_uses = region_uses,
                       .targets = targets};
    find_targets(&listing);

    if (!(flags & GPNPU_LISTING_CODE_ONLY)) {
        append_machine(&listing);
        append_records(&listing);
    }
    if (program->data_address < program->code_address)
        append_data(&listing);
    append_code(&listing);
    if (program->data_address >= program->code_address)
        append_data(&listing);
    append_symbols(&listing, UINT32_MAX, false);
    capstone_close(listing.capstone);
    return g_string_free(listing.text, FALSE);
}
