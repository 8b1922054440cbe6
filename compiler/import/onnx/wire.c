/* Every read goes through take_byte or skip, which hold it inside its span. */
#include "compiler/import/onnx/wire.h"

G_NORETURN static void malformed(const Wire *wire) {
    arena_give_up(wire->arena, GPNPU_ERROR_INPUT, "not in ONNX's format, or cut short");
}

static void skip(Wire *wire, uint64_t bytes) {
    if (bytes > (uint64_t)(wire->end - wire->next))
        malformed(wire);
    wire->next += bytes;
}

static uint64_t take_byte(Wire *wire) {
    skip(wire, 1);
    return wire->next[-1];
}

static uint64_t take_number(Wire *wire, WireKind kind) {
    uint64_t number = 0;
    if (kind != WIRE_VARINT) {
        for (int shift = 0; shift < (kind == WIRE_FIXED32 ? 32 : 64); shift += 8)
            number |= take_byte(wire) << shift;
        return number;
    }
    for (int shift = 0; shift < 64; shift += 7) {
        uint64_t byte = take_byte(wire);
        number |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    malformed(wire);
}

Wire wire_open(Arena *arena, GBytes *bytes) {
    size_t size;
    const uint8_t *data = g_bytes_get_data(bytes, &size);
    return (Wire){arena, data, size ? data + size : data};
}

static void take_field(Wire *message, WireField *field) {
    uint64_t key = take_number(message, WIRE_VARINT);
    *field = (WireField){key >> 3, (WireKind)(key & 7), *message};
    if (field->number == 0)
        malformed(message);
    if (field->kind == WIRE_SPAN) {
        uint64_t bytes = take_number(message, WIRE_VARINT);
        field->content.next = message->next;
        skip(message, bytes);
    } else if (field->kind == WIRE_VARINT || field->kind == WIRE_FIXED32 ||
               field->kind == WIRE_FIXED64) {
        take_number(message, field->kind);
    } else if (field->kind > WIRE_FIXED32) {
        malformed(message);
    }
    field->content.end = message->next;
}

bool wire_next_field(Wire *message, WireField *field) {
    for (int64_t depth = 0; depth > 0 || message->next != message->end;) {
        take_field(message, field);
        depth += (field->kind == WIRE_GROUP) - (field->kind == WIRE_GROUP_END);
        if (depth < 0)
            malformed(message);
        if (depth == 0 && field->kind != WIRE_GROUP_END)
            return true;
    }
    return false;
}

bool wire_next_number(WireField *field, WireKind kind, uint64_t *number) {
    if (field->kind != kind && field->kind != WIRE_SPAN)
        malformed(&field->content);
    if (field->content.next == field->content.end)
        return false;
    *number = take_number(&field->content, kind);
    return true;
}

int64_t wire_integer(WireField *field) {
    if (field->kind != WIRE_VARINT)
        malformed(&field->content);
    return (int64_t)take_number(&field->content, WIRE_VARINT);
}

Wire wire_span(const WireField *field) {
    if (field->kind != WIRE_SPAN)
        malformed(&field->content);
    return field->content;
}
