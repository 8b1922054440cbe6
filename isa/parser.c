/* Words, strings and expressions of assembly text. Expressions are C's, on 64 bits that wrap, read
 * by precedence climbing. Strings are JSON's. */
#include "isa/parser.h"

#include <errno.h>

enum { MAX_EXPRESSION_DEPTH = 100 };

static char peek(Parser *parser) {
    while (g_ascii_isspace(*parser->cursor))
        parser->cursor++;
    return *parser->cursor;
}

bool parser_at_end(Parser *parser) {
    char next = peek(parser);
    return !next || next == '#' || next == ';' || g_str_has_prefix(parser->cursor, "//");
}

bool parser_expected(Parser *parser, const char *what) {
    if (parser_at_end(parser))
        return parser_fail(parser, "expected %s at the end of the line", what);
    g_autofree char *rest = g_utf8_make_valid(parser->cursor, (gssize)strnlen(parser->cursor, 24));
    return parser_fail(parser, "expected %s at '%s'", what, rest);
}

bool parser_accept(Parser *parser, const char *text) {
    if (parser_at_end(parser) || strncmp(parser->cursor, text, strlen(text)) != 0)
        return false;
    parser->cursor += strlen(text);
    return true;
}

bool parser_expect(Parser *parser, const char *text) {
    if (parser_accept(parser, text))
        return true;
    g_autofree char *quoted = g_strdup_printf("'%s'", text);
    return parser_expected(parser, quoted);
}

static size_t word_length(const char *text) {
    size_t length = 0;
    while (g_ascii_isalpha(text[length]) || text[length] == '_' || text[length] == '.' ||
           (length && g_ascii_isdigit(text[length])))
        length++;
    return length;
}

bool parser_is_word(const char *text) {
    return *text && !text[word_length(text)];
}

char *parser_word(Parser *parser) {
    peek(parser);
    size_t length = word_length(parser->cursor);
    parser->cursor += length;
    return length ? g_strndup(parser->cursor - length, length) : NULL;
}

/* Feeding a byte at a time leaves the cursor just after a string, list or object. */
static size_t feed_json(void *buffer, G_GNUC_UNUSED size_t size, void *user) {
    Parser *parser = user;
    if (!*parser->cursor)
        return 0;
    *(char *)buffer = *parser->cursor++;
    return 1;
}

static json_t *read_json(Parser *parser, json_error_t *problem) {
    return json_load_callback(feed_json, parser,
                              JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES,
                              problem);
}

json_t *parser_json(Parser *parser) {
    json_error_t problem;
    json_t *value = read_json(parser, &problem);
    if (!value)
        parser_fail(parser, "%s", problem.text);
    return value;
}

char *parser_name(Parser *parser) {
    if (peek(parser) != '"')
        return parser_word(parser);
    const char *start = parser->cursor;
    g_autoptr(json_t) string = read_json(parser, NULL);
    if (!string)
        parser->cursor = start;
    return g_strdup(json_string_value(string));
}

static const struct {
    const char *name;
    int64_t value;
} predefined[] = {
    {"OCM", ISA_OCM_BASE}, {"EXTERNAL", ISA_EXTERNAL_BASE}, {"PE", ISA_LRM_PE_STRIDE}};

bool parser_is_reserved(const char *name) {
    for (size_t i = 0; i < G_N_ELEMENTS(predefined); i++)
        if (strcmp(name, predefined[i].name) == 0)
            return true;
    return strcmp(name, ".") == 0;
}

static bool symbol_value(Parser *parser, const char *name, int64_t *value) {
    for (size_t i = 0; i < G_N_ELEMENTS(predefined); i++)
        if (strcmp(name, predefined[i].name) == 0) {
            *value = predefined[i].value;
            return true;
        }
    const ParserSymbol *symbol = g_hash_table_lookup(parser->symbols, name);
    parser->late = parser->late || !symbol || symbol->late;
    *value = symbol ? symbol->value : parser->here;
    if (symbol && !symbol->is_label && !symbol->defined_this_pass)
        return parser_fail(parser, "'%.60s' is used before its .equ", name);
    if (!symbol && parser->final_pass && strcmp(name, ".") != 0)
        return parser_fail(parser, "'%.60s' is not defined", name);
    return true;
}

static bool read_number(Parser *parser, int64_t *value) {
    int base = 10;
    if (parser_accept(parser, "0x") || parser_accept(parser, "0X"))
        base = 16;
    else if (parser_accept(parser, "0b"))
        base = 2;
    if (!g_ascii_isxdigit(*parser->cursor))
        return parser_expected(parser, "digits");
    char *end = NULL;
    errno = 0;
    *value = (int64_t)g_ascii_strtoull(parser->cursor, &end, (guint)base);
    if (errno || g_ascii_isalnum(*end))
        return parser_expected(parser, "a number of at most 64 bits");
    /* C and other assemblers would read it as octal, and get another value. */
    if (base == 10 && parser->cursor[0] == '0' && *value >= 8)
        return parser_fail(parser, "'%.*s' has a leading zero, but there are no octal numbers",
                           (int)MIN(end - parser->cursor, 60), parser->cursor);
    parser->cursor = end;
    return true;
}

static bool read_binary(Parser *parser, int least_precedence, int64_t *value);

static bool read_atom(Parser *parser, int64_t *value) {
    if (parser_accept(parser, "("))
        return read_binary(parser, 0, value) && parser_expect(parser, ")");
    if (g_ascii_isdigit(peek(parser)))
        return read_number(parser, value);
    const char *text = parser->cursor;
    if (text[0] == '\'' && text[1] && text[2] == '\'') {
        *value = (uint8_t)text[1];
        parser->cursor += 3;
        return true;
    }
    g_autofree char *name = parser_name(parser);
    return name ? symbol_value(parser, name, value) : parser_expected(parser, "a number or symbol");
}

static bool read_unary(Parser *parser, int64_t *value) {
    enum { MINUS, PLUS, NOT, HIGH, LOW, NONE };
    static const char *const prefixes[NONE] = {"-", "+", "~", "%hi", "%lo"};
    if (parser->depth == MAX_EXPRESSION_DEPTH)
        return parser_fail(parser, "an expression is nested over 100 deep");
    int prefix = 0;
    while (prefix < NONE && !parser_accept(parser, prefixes[prefix]))
        prefix++;
    parser->depth++;
    bool read = prefix == NONE ? read_atom(parser, value) : read_unary(parser, value);
    parser->depth--;
    uint64_t bits = (uint64_t)*value;
    switch (prefix) {
    case MINUS: bits = -bits; break;
    case NOT: bits = ~bits; break;
    case HIGH: bits = (bits + 0x800) >> 12 & 0xFFFFF; break;
    case LOW: bits = ((bits & 0xFFF) ^ 0x800) - 0x800; break;
    default: break;
    }
    *value = (int64_t)bits;
    return read;
}

static bool combine(Parser *parser, char operation, int64_t *left, int64_t right) {
    uint64_t a = (uint64_t)*left;
    uint64_t b = (uint64_t)right;
    bool divides = operation == '/' || operation == '%';
    if (divides && !right)
        return (parser->late && !parser->final_pass) || parser_fail(parser, "division by zero");
    switch (operation) {
    case '|': a |= b; break;
    case '^': a ^= b; break;
    case '&': a &= b; break;
    case '<': a = b < 64 ? a << b : 0; break;
    case '>': a = (uint64_t)(*left >> MIN(b, 63)); break;
    case '+': a += b; break;
    case '-': a -= b; break;
    case '*': a *= b; break;
    case '/': a = right == -1 ? -a : (uint64_t)(*left / right); break;
    default: a = right == -1 ? 0 : (uint64_t)(*left % right); break;
    }
    *left = (int64_t)a;
    return true;
}

static bool read_binary(Parser *parser, int least_precedence, int64_t *value) {
    static const struct {
        const char *text;
        int precedence;
    } operations[] = {{"|", 0}, {"^", 1}, {"&", 2}, {"<<", 3}, {">>", 3},
                      {"+", 4}, {"-", 4}, {"*", 5}, {"/", 5},  {"%", 5}};
    if (!read_unary(parser, value))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(operations) && peek(parser) != ',';) {
        if (operations[i].precedence < least_precedence ||
            !parser_accept(parser, operations[i].text)) {
            i++;
            continue;
        }
        int64_t right = 0;
        if (!read_binary(parser, operations[i].precedence + 1, &right) ||
            !combine(parser, operations[i].text[0], value, right))
            return false;
        i = 0;
    }
    return true;
}

bool parser_expression(Parser *parser, int64_t *value) {
    *value = 0;
    return read_binary(parser, 0, value);
}

bool parser_int32(Parser *parser, int32_t *value) {
    int64_t wide = 0;
    if (!parser_expression(parser, &wide))
        return false;
    *value = (int32_t)wide;
    return (wide >= INT32_MIN && wide <= UINT32_MAX) || (parser->late && !parser->final_pass) ||
           parser_fail(parser, "%" G_GINT64_FORMAT " does not fit 32 bits", wide);
}
