/* The wire format of Protocol Buffers, read one field at a time.
 *
 * A message is a run of fields, each a number and then an integer or a span of bytes. A nested
 * message is such a span, so nothing here recurses, and the caller decides how deep to go. Whatever
 * is malformed gives up through the arena. */
#ifndef COMPILER_IMPORT_ONNX_WIRE_H
#define COMPILER_IMPORT_ONNX_WIRE_H

#include "compiler/import/arena.h"

typedef enum {
    WIRE_VARINT,
    WIRE_FIXED64,
    WIRE_SPAN,
    WIRE_GROUP,
    WIRE_GROUP_END,
    WIRE_FIXED32
} WireKind;

typedef struct {
    Arena *arena;
    const uint8_t *next, *end;
} Wire;

typedef struct {
    uint64_t number;
    WireKind kind;
    Wire content;
} WireField;

Wire wire_open(Arena *arena, GBytes *bytes);
/* False at the end of the message. Groups, which ONNX has none of, are passed over. */
bool wire_next_field(Wire *message, WireField *field);
/* Takes the next number of a repeated field, packed or not. False after the last. */
bool wire_next_number(WireField *field, WireKind kind, uint64_t *number);

int64_t wire_integer(WireField *field);
Wire wire_span(const WireField *field);

#endif
