/* Reads an instruction's operands, by the letters of its family's syntax (see isa/text.c). Any
 * operand may be of any kind here: the encoder alone says what an instruction can take. */
#include "isa/form.h"
#include "isa/parser.h"
#include "isa/program.h"
#include "isa/support/words.h"
#include "isa/text.h"

/* The number in "x7" or "v7", which ends at `*rest`, or -1. */
static int register_number(const char *word, char prefix, const char **rest) {
    if (g_ascii_tolower(word[0]) != prefix || !g_ascii_isdigit(word[1]))
        return -1;
    char *end = NULL;
    guint64 number = g_ascii_strtoull(word + 1, &end, 10);
    *rest = end;
    return number < ISA_REGISTERS ? (int)number : -1;
}

static int x_number(const char *word) {
    for (int number = 0; number < ISA_REGISTERS; number++)
        if (g_ascii_strcasecmp(word, isa_register_name(number)) == 0)
            return number;
    const char *rest = "";
    int number = register_number(g_ascii_strcasecmp(word, "fp") == 0 ? "x8" : word, 'x', &rest);
    return *rest ? -1 : number;
}

static int v_number(const char *word) {
    const char *rest = "";
    int number = register_number(word, 'v', &rest);
    return *rest ? -1 : number;
}

static int type_number(const char *word) {
    for (int type = GPNPU_I8; type <= GPNPU_I32; type++)
        if (g_ascii_strcasecmp(word, gpnpu_type_name(type)) == 0)
            return type;
    return -1;
}

/* Takes the next word only if `number_of` knows it. */
static int accept_word(Parser *parser, int (*number_of)(const char *word)) {
    const char *start = parser->cursor;
    g_autofree char *word = parser_word(parser);
    int number = word ? number_of(word) : -1;
    if (number < 0)
        parser->cursor = start;
    return number;
}

int parser_x_register(Parser *parser) {
    return accept_word(parser, x_number);
}

static bool sign_follows(const Parser *parser) {
    Parser ahead = *parser;
    return parser_accept(&ahead, "+") || parser_accept(&ahead, "-");
}

/* "x5", "x5+8" or "8". */
static bool read_sum(Parser *parser, IsaOperand *base, int32_t *offset) {
    int number = parser_x_register(parser);
    *base = isa_x(MAX(number, 0));
    return (number >= 0 && !sign_follows(parser)) || parser_int32(parser, offset);
}

/* What follows the type in "i8[x5+v2+8]" or "i8[x5]+=16". */
static bool read_lrm(Parser *parser, GpnpuType type, IsaOperand *operand) {
    if (!parser_expect(parser, "["))
        return false;
    int base = parser_x_register(parser);
    *operand = isa_lrm(type, MAX(base, 0), 0);
    const char *after_base = parser->cursor;
    int index = base < 0 || parser_accept(parser, "+") ? accept_word(parser, v_number) : -1;
    operand->per_pe = index >= 0;
    operand->index = (uint8_t)MAX(index, 0);
    if (index < 0)
        parser->cursor = after_base;
    bool has_offset = (base < 0 && index < 0) || sign_follows(parser);
    if ((has_offset && !parser_int32(parser, &operand->value)) || !parser_expect(parser, "]"))
        return false;
    operand->post_increment = parser_accept(parser, "+=");
    if (operand->post_increment && has_offset)
        return parser_fail(parser, "an LRM address has an offset or a step, but not both");
    return !operand->post_increment || parser_int32(parser, &operand->value);
}

/* "bus.i8" or "v4.i8". */
static bool accept_typed(Parser *parser, IsaOperand *operand) {
    Parser ahead = *parser;
    g_autofree char *word = parser_word(&ahead);
    char *dot = word ? strchr(word, '.') : NULL;
    int type = dot ? type_number(dot + 1) : -1;
    if (type < 0)
        return false;
    *dot = '\0';
    if (g_ascii_strcasecmp(word, "bus") != 0 && v_number(word) < 0)
        return false;
    *operand = v_number(word) < 0 ? isa_bus(type) : isa_v(v_number(word));
    operand->type = (uint8_t)type;
    *parser = ahead;
    return true;
}

static bool read_operand(Parser *parser, IsaOperand *operand) {
    int number = accept_word(parser, v_number);
    if (number >= 0) {
        *operand = isa_v(number);
        return true;
    }
    number = parser_x_register(parser);
    if (number >= 0) {
        *operand = isa_x(number);
        return true;
    }
    number = accept_word(parser, type_number);
    if (number >= 0)
        return read_lrm(parser, number, operand);
    operand->kind = ISA_IMMEDIATE;
    return accept_typed(parser, operand) || parser_int32(parser, &operand->value);
}

static bool read_register(Parser *parser, IsaOperand *operand) {
    int number = parser_x_register(parser);
    *operand = isa_x(MAX(number, 0));
    return number >= 0 || parser_expected(parser, "an x register");
}

/* "8(x5)" or "(x5)". */
static bool read_scalar_address(Parser *parser, IsaInstruction *instruction) {
    Parser ahead = *parser;
    bool has_offset = !parser_accept(&ahead, "(") || parser_x_register(&ahead) < 0;
    return (!has_offset || parser_int32(parser, &instruction->immediate)) &&
           parser_expect(parser, "(") && read_register(parser, &instruction->a) &&
           parser_expect(parser, ")");
}

static bool read_choice(Parser *parser, const char *what, const char *const *names, int *choice) {
    g_autofree char *word = parser_word(parser);
    if (!word)
        return parser_expected(parser, what);
    for (*choice = 0; names[*choice]; ++*choice)
        if (g_ascii_strcasecmp(word, names[*choice]) == 0)
            return true;
    return parser_fail(parser, "'%.60s' is not %s; did you mean '%s'?", word, what,
                       words_nearest(word, names));
}

static bool read_engine(Parser *parser, IsaInstruction *instruction) {
    const char *names[ISA_ENGINE_COUNT + 1] = {0};
    for (int engine = 0; engine < ISA_ENGINE_COUNT; engine++)
        names[engine] = isa_engine_name(engine);
    return read_choice(parser, "a DMA engine", names, &instruction->count);
}

static bool read_field(Parser *parser, IsaInstruction *instruction) {
    const char *names[ISA_DMA_FIELD_COUNT + 1] = {0};
    for (int field = 0; field < ISA_DMA_FIELD_COUNT; field++)
        names[field] = isa_dma_field_name(field);
    int field = 0;
    bool read = read_choice(parser, "a DMA field", names, &field);
    instruction->shift = (uint8_t)field;
    return read;
}

/* A number, or a name, which makes a new region on its first use. */
static bool read_region(Parser *parser, int32_t *index) {
    g_autofree char *name = parser_name(parser);
    if (!name)
        return parser_int32(parser, index);
    GArray *regions = parser->program->regions;
    if (!regions->len) {
        GpnpuRegion first = {.name = g_strdup(PROGRAM_FIRST_REGION_NAME)};
        g_hash_table_insert(parser->region_indices, g_strdup(first.name), GUINT_TO_POINTER(0));
        g_array_append_val(regions, first);
    }
    if (!g_hash_table_contains(parser->region_indices, name)) {
        GpnpuRegion region = {.name = g_strdup(name)};
        g_hash_table_insert(parser->region_indices, g_strdup(name), GUINT_TO_POINTER(regions->len));
        g_array_append_val(regions, region);
    }
    *index = GPOINTER_TO_INT(g_hash_table_lookup(parser->region_indices, name));
    return true;
}

static bool read_target(Parser *parser, uint32_t from, int32_t *offset_bytes) {
    int32_t address = 0;
    if (!parser_int32(parser, &address))
        return false;
    parser->late = true;
    *offset_bytes = (int32_t)((uint32_t)address - from);
    return true;
}

static bool read_bounded(Parser *parser, int32_t most, int32_t *value) {
    return parser_int32(parser, value) &&
           ((*value >= 0 && *value <= most) || (parser->late && !parser->final_pass) ||
            parser_fail(parser, "%d is not from 0 to %d", *value, most));
}

static bool read_letter(Parser *parser, char letter, IsaInstruction *instruction) {
    bool (*read_any)(Parser *, IsaOperand *) =
        isa_is_rv32im(instruction->opcode) ? read_register : read_operand;
    int32_t value = 0;
    bool read = false;
    switch (letter) {
    case 'd': return read_any(parser, &instruction->d);
    case 'a': return read_any(parser, &instruction->a);
    case 'b': return read_any(parser, &instruction->b);
    case 'm': return read_scalar_address(parser, instruction);
    case 't': return read_target(parser, parser->here, &instruction->immediate);
    case 'z': return read_target(parser, parser->here + ISA_LOOP_BYTES, &instruction->immediate);
    case 'o': return read_sum(parser, &instruction->a, &instruction->immediate);
    case 'l': return read_sum(parser, &instruction->a, &instruction->count);
    case 'r': return read_region(parser, &instruction->immediate);
    case 'e': return read_engine(parser, instruction);
    case 'f': return read_field(parser, instruction);
    case 'n':
    case 'w': return parser_int32(parser, &instruction->count);
    case 'u':
        read = read_bounded(parser, 0xFFFFF, &value);
        instruction->immediate = (int32_t)((uint32_t)value << 12);
        return read;
    case 's':
        read = read_bounded(parser, 63, &value);
        instruction->shift = (uint8_t)value;
        return read;
    default: return parser_int32(parser, &instruction->immediate);
    }
}

bool parser_operands(Parser *parser, IsaInstruction *instruction) {
    const char *syntax = isa_table[instruction->opcode].family->syntax;
    for (const char *letter = syntax; *letter; letter++) {
        if (strchr("sw", *letter) && parser_at_end(parser)) {
            instruction->count = *letter == 'w';
            break;
        }
        if ((letter > syntax && !parser_expect(parser, ",")) ||
            !read_letter(parser, *letter, instruction))
            return false;
    }
    return true;
}
