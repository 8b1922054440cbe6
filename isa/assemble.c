/* The assembler. It reads the text twice, building a whole program each time: the first pass finds
 * where every label lies, and the second, which alone is kept, uses them. */
#include <gpnpu/assembly.h>

#include "isa/assemble.h"
#include "isa/encode.h"
#include "isa/integer.h"
#include "isa/machine.h"
#include "isa/program.h"
#include "isa/support/words.h"

enum {
    LEAST_DATA_ALIGNMENT = 64,
    MAX_ALIGNMENT = 1 << 16,
    MAX_PADDED_BYTES = 256 << 20, /* padding costs no text, so a typing error could ask for any */
    /* Counting lines is quick and assembling them is not, so there may only be as many as fit the
     * code's limit, whatever their instructions. */
    MAX_LINES = GPNPU_PROGRAM_MAX_CODE_BYTES / ISA_MAX_INSTRUCTION_BYTES,
    EXTERNAL_GRANULE = 1 << 20,
    NOP_FIRST_BYTE = 0x13, /* its other three are 0 */
};

typedef struct {
    Parser parser;
    bool in_data;
    bool entry_is_set, data_is_placed;
    int64_t data_alignment;     /* the largest that the data asks for */
    GPtrArray *floating_labels; /* ParserSymbol: first pass, in data that is yet to be placed */
} Assembler;

static GByteArray *section(const Assembler *assembler) {
    return assembler->in_data ? assembler->parser.program->data : assembler->parser.program->code;
}

static uint32_t address_here(const Assembler *assembler) {
    const GpnpuProgram *program = assembler->parser.program;
    return (assembler->in_data ? program->data_address : program->code_address) +
           section(assembler)->len;
}

static ParserSymbol *define(Parser *parser, const char *name, ParserSymbol definition) {
    const ParserSymbol *earlier = g_hash_table_lookup(parser->symbols, name);
    if ((earlier && earlier->defined_this_pass) || parser_is_reserved(name)) {
        parser_fail(parser, "'%.60s' is already defined", name);
        return NULL;
    }
    definition.defined_this_pass = true;
    ParserSymbol *symbol = g_memdup2(&definition, sizeof definition);
    g_hash_table_insert(parser->symbols, g_strdup(name), symbol);
    return symbol;
}

static void keep_symbol(Parser *parser, const char *name, uint32_t address) {
    GpnpuSymbol symbol = {g_strdup(name), address};
    g_array_append_val(parser->program->symbols, symbol);
}

static bool define_label(Assembler *assembler, const char *name) {
    uint32_t address = address_here(assembler);
    ParserSymbol *symbol = define(&assembler->parser, name,
                                  (ParserSymbol){.value = address, .late = true, .is_label = true});
    if (!symbol)
        return false;
    if (assembler->in_data && !assembler->data_is_placed)
        g_ptr_array_add(assembler->floating_labels, symbol);
    if (!g_str_has_prefix(name, ".L"))
        keep_symbol(&assembler->parser, name, address);
    return true;
}

/* A number that decides sizes or places, and so cannot wait for the second pass. */
static bool read_early(Parser *parser, int64_t most, int64_t *value) {
    if (!parser_expression(parser, value))
        return false;
    if (parser->late)
        return parser_fail(parser, "this number must not depend on a label or a later symbol");
    return (*value >= 0 && *value <= most) ||
           parser_fail(parser, "%" G_GINT64_FORMAT " is not from 0 to %" G_GINT64_FORMAT, *value,
                       most);
}

static bool switch_section(Assembler *assembler, int to_data) {
    Parser *parser = &assembler->parser;
    assembler->in_data = to_data;
    if (parser_at_end(parser))
        return true;
    int64_t address = 0;
    if (!read_early(parser, UINT32_MAX, &address))
        return false;
    if (section(assembler)->len || (to_data && assembler->floating_labels->len))
        return parser_fail(parser, "a section's address must come before its contents");
    *(to_data ? &parser->program->data_address : &parser->program->code_address) =
        (uint32_t)address;
    assembler->data_is_placed = assembler->data_is_placed || to_data;
    return true;
}

static bool add_numbers(Assembler *assembler, int bytes) {
    Parser *parser = &assembler->parser;
    do {
        int64_t value = 0;
        if (!parser_expression(parser, &value))
            return false;
        bool fits = bytes == 8 || value >> (8 * bytes) == 0 || value >> (8 * bytes - 1) == -1;
        if (!fits && parser->final_pass)
            return parser_fail(parser, "%" G_GINT64_FORMAT " does not fit %d bits", value,
                               8 * bytes);
        value = GINT64_TO_LE(value);
        g_byte_array_append(section(assembler), (const guint8 *)&value, (guint)bytes);
    } while (parser_accept(parser, ","));
    return true;
}

static bool add_string(Assembler *assembler, int terminator_bytes) {
    g_autoptr(json_t) string = parser_json(&assembler->parser);
    if (!json_is_string(string))
        return string && parser_fail(&assembler->parser, "expected a quoted string");
    g_byte_array_append(section(assembler), (const guint8 *)json_string_value(string),
                        (guint)json_string_length(string) + (guint)terminator_bytes);
    return true;
}

static bool pad(Assembler *assembler, int64_t count) {
    GByteArray *contents = section(assembler);
    guint end = contents->len;
    if (!count)
        return true;
    if (end + count > MAX_PADDED_BYTES)
        return parser_fail(&assembler->parser, "padding may not take a section past 256 MB");
    memset(g_byte_array_set_size(contents, end + (guint)count)->data + end, 0, (size_t)count);
    return true;
}

static bool add_zeros(Assembler *assembler, G_GNUC_UNUSED int unused) {
    int64_t count = 0;
    return read_early(&assembler->parser, MAX_PADDED_BYTES, &count) && pad(assembler, count);
}

/* Data that is yet to be placed counts from 0, and gets a place that keeps its alignments. Code is
 * padded with nop. */
static bool align(Assembler *assembler, G_GNUC_UNUSED int unused) {
    int64_t bytes = 0;
    if (!read_early(&assembler->parser, MAX_ALIGNMENT, &bytes))
        return false;
    if (!bytes || (bytes & (bytes - 1)))
        return parser_fail(&assembler->parser, "an alignment is a power of two, in bytes");
    GByteArray *contents = section(assembler);
    int64_t first_word = round_up(contents->len, 4);
    if (!pad(assembler, round_up(address_here(assembler), bytes) - address_here(assembler)))
        return false;
    if (assembler->in_data)
        assembler->data_alignment = MAX(assembler->data_alignment, bytes);
    else
        for (int64_t offset = first_word; offset < contents->len; offset += 4)
            contents->data[offset] = NOP_FIRST_BYTE;
    return true;
}

/* .equ names a number for the text; .symbol names an address for the program file. */
static bool name_value(Assembler *assembler, int for_file) {
    Parser *parser = &assembler->parser;
    g_autofree char *name = parser_name(parser);
    int64_t value = 0;
    if (!name)
        return parser_expected(parser, "a name");
    if (!parser_expect(parser, ",") || !parser_expression(parser, &value))
        return false;
    if (for_file)
        keep_symbol(parser, name, (uint32_t)value);
    return for_file || define(parser, name, (ParserSymbol){.value = value, .late = parser->late});
}

static bool set_machine(Assembler *assembler, G_GNUC_UNUSED int unused) {
    Parser *parser = &assembler->parser;
    g_autofree char *line = g_strchug(g_strndup(parser->cursor, strcspn(parser->cursor, "#;")));
    parser->cursor = "";
    char *comment = strstr(line, "//");
    bool is_name = g_ascii_strncasecmp(line, "name", strlen("name")) == 0; /* which may hold "//" */
    if (comment && !is_name)
        *comment = '\0';
    char *value = strchr(line, '=');
    if (!value)
        return machine_file_apply(&parser->program->machine, "preset", g_strstrip(line),
                                  parser->error);
    *value++ = '\0';
    return machine_file_apply(&parser->program->machine, g_strstrip(line), g_strstrip(value),
                              parser->error);
}

/* An address in a record may be an expression in a string. */
static bool resolve_address(const Parser *parser, json_t *record, const char *member) {
    Parser inner = *parser;
    inner.cursor = json_string_value(json_object_get(record, member));
    int32_t address = 0;
    if (!inner.cursor)
        return true;
    if (!parser_int32(&inner, &address) ||
        (!parser_at_end(&inner) && !parser_expected(&inner, "the end of the address")))
        return false;
    json_object_set_new(record, member, json_integer((uint32_t)address));
    return true;
}

static bool add_record(Assembler *assembler, const char *kind) {
    Parser *parser = &assembler->parser;
    g_autoptr(json_t) record = parser_json(parser);
    if (!record || !resolve_address(parser, record, "address") ||
        !resolve_address(parser, record, "entry") ||
        !resolve_address(parser, record, "warm_entry") ||
        !metadata_add(parser->program, kind, record, parser->error))
        return false;
    assembler->entry_is_set = assembler->entry_is_set || json_object_get(record, "entry");
    const char *name = json_string_value(json_object_get(record, "name"));
    if (strcmp(kind, "region") == 0 && name)
        g_hash_table_insert(parser->region_indices, g_strdup(name),
                            GUINT_TO_POINTER(parser->program->regions->len - 1));
    return true;
}

static bool run_directive(Assembler *assembler, const char *name) {
    static const struct {
        const char *name;
        bool (*run)(Assembler *assembler, int argument);
        int argument;
    } directives[] = {
        {"text", switch_section, false}, {"data", switch_section, true},
        {"byte", add_numbers, 1},        {"half", add_numbers, 2},
        {"word", add_numbers, 4},        {"dword", add_numbers, 8},
        {"ascii", add_string, 0},        {"asciz", add_string, 1},
        {"zero", add_zeros, 0},          {"balign", align, 0},
        {"equ", name_value, false},      {"symbol", name_value, true},
        {"machine", set_machine, 0},
    };
    const char *names[G_N_ELEMENTS(directives) + METADATA_KINDS + 1] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(directives); i++) {
        if (strcmp(name, directives[i].name) == 0)
            return directives[i].run(assembler, directives[i].argument);
        names[i] = directives[i].name;
    }
    for (int kind = 0; kind < METADATA_KINDS; kind++) {
        if (strcmp(name, metadata_kind_name(kind)) == 0)
            return add_record(assembler, name);
        names[G_N_ELEMENTS(directives) + kind] = metadata_kind_name(kind);
    }
    return parser_fail(&assembler->parser, "unknown directive '.%.60s'; did you mean '.%s'?", name,
                       words_nearest(name, names));
}

static bool assemble_statement(Assembler *assembler, const char *word) {
    Parser *parser = &assembler->parser;
    g_autofree char *name = g_ascii_strdown(word, -1);
    parser->here = address_here(assembler);
    parser->late = false;
    if (name[0] == '.')
        return run_directive(assembler, name + 1);
    if (assembler->in_data || section(assembler)->len % 4)
        return parser_fail(parser, "an instruction must be in .text, at a multiple of 4 bytes");
    return mnemonics_assemble(parser, name, section(assembler));
}

static bool assemble_line(Assembler *assembler, const char *line) {
    Parser *parser = &assembler->parser;
    parser->cursor = line;
    while (!parser_at_end(parser)) {
        g_autofree char *name = parser_name(parser);
        if (!name)
            return parser_expected(parser, "a label, instruction or directive");
        if (!parser_accept(parser, ":"))
            return assemble_statement(assembler, name) &&
                   (parser_at_end(parser) || parser_expected(parser, "the end of the line"));
        if (!define_label(assembler, name))
            return false;
    }
    return true;
}

/* After every line, so that no work is spent on a program that will be refused. */
static bool check_sizes(Parser *parser) {
    if (parser->program->code->len > GPNPU_PROGRAM_MAX_CODE_BYTES)
        return parser_fail(parser, "the code is over the limit of 64 MB");
    return parser->program->data->len <= GPNPU_PROGRAM_MAX_BYTES ||
           parser_fail(parser, "the data is over the limit of 1 GB");
}

static void forget_definition(G_GNUC_UNUSED void *name, void *symbol, G_GNUC_UNUSED void *user) {
    ((ParserSymbol *)symbol)->defined_this_pass = false;
}

static bool run_pass(Assembler *assembler, const char *text, const char *origin) {
    Parser *parser = &assembler->parser;
    assembler->in_data = false;
    g_hash_table_remove_all(parser->region_indices);
    g_hash_table_foreach(parser->symbols, forget_definition, NULL);
    for (int number = 1; *text; number++) {
        size_t length = strcspn(text, "\n");
        g_autofree char *line = g_strndup(text, length);
        text += length + (text[length] != '\0');
        if (!assemble_line(assembler, line) || !check_sizes(parser)) {
            g_prefix_error(parser->error, "%s:%d: ", origin, number);
            return false;
        }
    }
    return true;
}

/* Data without an address of its own follows the code. */
static uint32_t place_data(Assembler *assembler, const GpnpuProgram *draft) {
    if (assembler->data_is_placed)
        return draft->data_address;
    uint32_t address =
        (uint32_t)round_up(draft->code_address + draft->code->len, assembler->data_alignment);
    for (guint i = 0; i < assembler->floating_labels->len; i++)
        ((ParserSymbol *)assembler->floating_labels->pdata[i])->value += address;
    g_ptr_array_set_size(assembler->floating_labels, 0);
    assembler->data_is_placed = true;
    return address;
}

static void fill_in_defaults(const Assembler *assembler, GpnpuProgram *program) {
    const ParserSymbol *start = g_hash_table_lookup(assembler->parser.symbols, "_start");
    if (!assembler->entry_is_set)
        program->entry = start ? (uint32_t)start->value : program->code_address;
    uint32_t end =
        MAX(program->code_address + program->code->len, program->data_address + program->data->len);
    if (!program->external_bytes)
        program->external_bytes =
            (end - ISA_EXTERNAL_BASE) / EXTERNAL_GRANULE * EXTERNAL_GRANULE + EXTERNAL_GRANULE;
    program_name_regions(program);
}

static size_t count_lines(const char *text) {
    size_t count = 0;
    for (; *text; text++)
        count += *text == '\n' || !text[1];
    return count;
}

GpnpuProgram *gpnpu_assemble(const char *text, size_t size, const char *origin,
                             const GpnpuMachine *machine, GError **error) {
    g_autofree char *lines = gpnpu_text_decode(text, size, origin, error);
    if (!lines)
        return NULL;
    if (count_lines(lines) > MAX_LINES) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: longer than the limit of %d lines", origin,
                   MAX_LINES);
        return NULL;
    }
    g_autoptr(GHashTable) symbols = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GHashTable) regions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) floating_labels = g_ptr_array_new();
    g_autoptr(GpnpuProgram) draft = gpnpu_program_new(machine);
    Assembler assembler = {
        .parser = {.error = error, .symbols = symbols, .region_indices = regions, .program = draft},
        .data_alignment = LEAST_DATA_ALIGNMENT,
        .floating_labels = floating_labels};
    if (!run_pass(&assembler, lines, origin))
        return NULL;

    g_autoptr(GpnpuProgram) program = gpnpu_program_new(machine);
    program->data_address = place_data(&assembler, draft);
    g_clear_pointer(&draft, gpnpu_program_free);
    assembler.parser.program = program;
    assembler.parser.final_pass = true;
    if (!run_pass(&assembler, lines, origin))
        return NULL;
    fill_in_defaults(&assembler, program);
    if (gpnpu_program_check(program, error))
        return g_steal_pointer(&program);
    g_prefix_error(error, "%s: ", origin);
    return NULL;
}

GpnpuProgram *gpnpu_assemble_file(const char *path, const GpnpuMachine *machine, GError **error) {
    g_autoptr(GBytes) text = gpnpu_file_load(path, GPNPU_ASSEMBLY_MAX_BYTES, error);
    if (!text)
        return NULL;
    return gpnpu_assemble(g_bytes_get_data(text, NULL), g_bytes_get_size(text), path, machine,
                          error);
}
