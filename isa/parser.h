/* A cursor in one line of assembly text: words, strings, expressions and instructions. Every
 * function skips leading blanks, and one that returns false has set `error`, except where it only
 * asks whether something comes next. */
#ifndef ISA_PARSER_H
#define ISA_PARSER_H

#include "isa/instruction.h"
#include "isa/metadata.h"

typedef struct {
    int64_t value;
    bool late; /* depends on an address, so it is right only in the final pass */
    bool is_label, defined_this_pass;
} ParserSymbol;

typedef struct {
    const char *cursor;
    GError **error;
    GHashTable *symbols; /* name to ParserSymbol */
    uint32_t here;       /* the value of `.` */
    bool final_pass;
    bool late; /* set once a late value has been read */
    int depth;
    GHashTable *region_indices; /* name to index */
    GpnpuProgram *program;
} Parser;

#define parser_fail(parser, ...) gpnpu_fail((parser)->error, GPNPU_ERROR_INPUT, __VA_ARGS__)

/* Fails with "expected WHAT", and what stands there instead. */
bool parser_expected(Parser *parser, const char *what);
bool parser_at_end(Parser *parser);
bool parser_accept(Parser *parser, const char *text);
bool parser_expect(Parser *parser, const char *text);

/* The word that comes next, or NULL. */
char *parser_word(Parser *parser);
/* The same, or a quoted string. */
char *parser_name(Parser *parser);
bool parser_is_word(const char *text);
/* Whether the assembler itself defines `name`. */
bool parser_is_reserved(const char *name);
json_t *parser_json(Parser *parser);

bool parser_expression(Parser *parser, int64_t *value);
/* An expression that fits 32 bits, signed or unsigned. */
bool parser_int32(Parser *parser, int32_t *value);

/* In isa/operands.c: reads the operands of `instruction`, whose opcode is set. */
bool parser_operands(Parser *parser, IsaInstruction *instruction);
/* Reads an x register if one comes next, and returns its number or -1. */
int parser_x_register(Parser *parser);

#endif
