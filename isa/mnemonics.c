/* From a mnemonic and its operands to bytes. RISC-V's usual pseudo-instructions are rewritten as
 * text. An instruction that names an address takes its longest form, so that the first pass already
 * knows every size. */
#include "isa/assemble.h"
#include "isa/form.h"
#include "isa/support/words.h"
#include "isa/text.h"

/* $N stands for operand N. */
static const struct {
    const char *mnemonic;
    guint operands;
    const char *meaning;
} aliases[] = {
    {"nop", 0, "addi x0, x0, 0"},  {"mv", 2, "addi $0, $1, 0"},    {"not", 2, "xori $0, $1, -1"},
    {"neg", 2, "sub $0, x0, $1"},  {"seqz", 2, "sltiu $0, $1, 1"}, {"snez", 2, "sltu $0, x0, $1"},
    {"sltz", 2, "slt $0, $1, x0"}, {"sgtz", 2, "slt $0, x0, $1"},  {"beqz", 2, "beq $0, x0, $1"},
    {"bnez", 2, "bne $0, x0, $1"}, {"blez", 2, "bge x0, $0, $1"},  {"bgez", 2, "bge $0, x0, $1"},
    {"bltz", 2, "blt $0, x0, $1"}, {"bgtz", 2, "blt x0, $0, $1"},  {"bgt", 3, "blt $1, $0, $2"},
    {"ble", 3, "bge $1, $0, $2"},  {"bgtu", 3, "bltu $1, $0, $2"}, {"bleu", 3, "bgeu $1, $0, $2"},
    {"j", 1, "jal x0, $0"},        {"jal", 1, "jal ra, $0"},       {"call", 1, "jal ra, $0"},
    {"jr", 1, "jalr x0, 0($0)"},   {"jalr", 1, "jalr ra, 0($0)"},  {"jalr", 3, "jalr $0, $2($1)"},
    {"ret", 0, "jalr x0, 0(ra)"},  {"fence", 0, "fence 255"},
};

/* Splits the rest of the line at the commas outside strings. */
static GPtrArray *split_operands(Parser parser) {
    GPtrArray *operands = g_ptr_array_new_with_free_func(g_free);
    while (!parser_at_end(&parser)) {
        const char *start = parser.cursor;
        while (!parser_at_end(&parser) && *parser.cursor != ',') {
            g_autofree char *name = parser_name(&parser);
            parser.cursor += name ? 0 : 1;
        }
        g_ptr_array_add(operands, g_strndup(start, (size_t)(parser.cursor - start)));
        parser_accept(&parser, ",");
    }
    return operands;
}

/* The line that an alias stands for, or NULL. */
static char *expand_alias(const Parser *parser, const char *mnemonic) {
    for (size_t i = 0; i < G_N_ELEMENTS(aliases); i++) {
        if (strcmp(mnemonic, aliases[i].mnemonic) != 0)
            continue;
        g_autoptr(GPtrArray) operands = split_operands(*parser);
        if (operands->len != aliases[i].operands)
            continue;
        GString *line = g_string_new("");
        for (const char *letter = aliases[i].meaning; *letter; letter++)
            if (*letter == '$')
                g_string_append(line, operands->pdata[*++letter - '0']);
            else
                g_string_append_c(line, *letter);
        return g_string_free(line, FALSE);
    }
    return NULL;
}

static int longest_form_bytes(IsaOpcode opcode) {
    int bytes = 0;
    for (const IsaForm *const *form = isa_table[opcode].family->forms; *form; form++)
        bytes = (*form)->bytes;
    return bytes;
}

static bool emit(Parser *parser, const IsaInstruction *instruction, bool longest, GByteArray *out) {
    uint8_t bytes[ISA_MAX_INSTRUCTION_BYTES] = {0};
    int size = longest || parser->late ? longest_form_bytes(instruction->opcode) : 0;
    if (parser->final_pass || !parser->late)
        size = isa_encode_at_least(instruction, size, bytes);
    g_byte_array_append(out, bytes, (guint)size);
    if (size)
        return true;
    g_autofree char *text = isa_instruction_text(instruction);
    return parser_fail(
        parser, "'%s' has no encoding: an operand is of the wrong kind or out of range", text);
}

static bool load_immediate(Parser *parser, GByteArray *out) {
    int target = parser_x_register(parser);
    int32_t value = 0;
    if (target < 0)
        return parser_expected(parser, "an x register");
    if (!parser_expect(parser, ",") || !parser_int32(parser, &value))
        return false;
    int32_t low = ((value & 0xFFF) ^ 0x800) - 0x800;
    int32_t high = (int32_t)((uint32_t)value - (uint32_t)low);
    bool needs_upper = high || parser->late;
    bool needs_lower = low || !high || parser->late;
    IsaInstruction upper = {.opcode = ISA_LUI, .d = isa_x(target), .immediate = high};
    IsaInstruction lower = {.opcode = ISA_ADDI,
                            .d = isa_x(target),
                            .a = isa_x(needs_upper ? target : 0),
                            .immediate = low};
    return (!needs_upper || emit(parser, &upper, false, out)) &&
           (!needs_lower || emit(parser, &lower, false, out));
}

static bool refuse_mnemonic(Parser *parser, const char *mnemonic) {
    const char *names[2 + ISA_OPCODE_COUNT + G_N_ELEMENTS(aliases) + 1] = {"li", "la"};
    size_t count = 2;
    for (IsaOpcode opcode = 0; opcode < ISA_OPCODE_COUNT; opcode++)
        names[count++] = isa_mnemonic(opcode);
    for (size_t i = 0; i < G_N_ELEMENTS(aliases); i++) {
        if (strcmp(mnemonic, aliases[i].mnemonic) == 0)
            return parser_fail(parser, "'%s' takes %u operands", mnemonic, aliases[i].operands);
        names[count++] = aliases[i].mnemonic;
    }
    return parser_fail(parser, "unknown instruction '%.60s'; did you mean '%s'?", mnemonic,
                       words_nearest(mnemonic, names));
}

static bool assemble_plain(Parser *parser, const char *word, bool longest, GByteArray *out) {
    IsaInstruction instruction = {.predicated = g_str_has_suffix(word, ".p")};
    g_autofree char *mnemonic = g_strndup(word, strlen(word) - (instruction.predicated ? 2 : 0));
    while (instruction.opcode < ISA_OPCODE_COUNT &&
           strcmp(mnemonic, isa_mnemonic(instruction.opcode)) != 0)
        instruction.opcode++;
    if (instruction.opcode == ISA_OPCODE_COUNT)
        return refuse_mnemonic(parser, word);
    return parser_operands(parser, &instruction) && emit(parser, &instruction, longest, out);
}

bool mnemonics_assemble(Parser *parser, const char *mnemonic, GByteArray *out) {
    if (strcmp(mnemonic, "li") == 0 || strcmp(mnemonic, "la") == 0)
        return load_immediate(parser, out);
    if (strcmp(mnemonic, "long") == 0) {
        g_autofree char *word = parser_word(parser);
        g_autofree char *lowered = word ? g_ascii_strdown(word, -1) : NULL;
        return word ? assemble_plain(parser, lowered, true, out)
                    : parser_expected(parser, "an instruction");
    }
    g_autofree char *line = expand_alias(parser, mnemonic);
    if (!line)
        return assemble_plain(parser, mnemonic, false, out);
    Parser expanded = *parser;
    expanded.cursor = line;
    parser->cursor = "";
    g_autofree char *word = parser_word(&expanded);
    return assemble_plain(&expanded, word, false, out) &&
           (parser_at_end(&expanded) || parser_expected(&expanded, "the end of the line"));
}
