/* Spans settle most questions. Two strided accesses whose spans overlap may still interleave, as
 * the operands of a concat do, or a border and the image within it. That shows modulo some stride,
 * where each takes a short stretch of its own. */
#include "compiler/tile/hazard.h"

#include <stdlib.h>

/* The stride within one buffer, which is 0 from PE to PE. */
static int64_t side_stride(const Transfer *transfer, const TransferAxis *axis, int side) {
    if (side == FAR)
        return axis->far_stride;
    return transfer_crosses_pes(transfer, axis) ? 0 : axis->near_stride;
}

/* Counts only the axes whose stride is no multiple of `period`, unless that is 0. */
static Span copy_span(const Statement *copy, int side, int64_t period) {
    const Transfer *transfer = &copy->shape->transfer;
    Span span = {copy->references[side].offset, copy->references[side].offset + transfer->bytes};
    for (const TransferAxis *axis = transfer->axes; axis < transfer->axes + transfer->rank;
         axis++) {
        int64_t stride = side_stride(transfer, axis, side);
        if (!period || stride % period)
            *(stride < 0 ? &span.start : &span.end) += (axis->count - 1) * stride;
    }
    return span;
}

Span statement_span(const Statement *statement, int reference) {
    int64_t offset = statement->references[reference].offset;
    if (statement->kind == STATEMENT_COPY)
        return copy_span(statement, reference, 0);
    if (statement->kind == STATEMENT_CALL) {
        const Parameter *parameter = &statement->body->parameters[reference];
        return (Span){offset + parameter->low, offset + parameter->end};
    }
    const Shift *shift = statement->shift;
    int64_t bytes = (shift->count - 1) * shift->pitch_bytes + shift->run_bytes;
    return (Span){offset + MIN(shift->distance_bytes, 0),
                  offset + MAX(shift->distance_bytes, 0) + bytes};
}

typedef struct {
    const Statement *statement;
    int reference;
} Access;

static Span span_modulo(Access access, int64_t period) {
    if (access.statement->kind == STATEMENT_COPY)
        return copy_span(access.statement, access.reference, period);
    return statement_span(access.statement, access.reference);
}

/* Tries each stride of `one` as the period. */
static bool interleave(Access one, Access other) {
    if (one.statement->kind != STATEMENT_COPY)
        return false;
    const Transfer *transfer = &one.statement->shape->transfer;
    for (const TransferAxis *axis = transfer->axes; axis < transfer->axes + transfer->rank;
         axis++) {
        int64_t period = llabs(side_stride(transfer, axis, one.reference));
        if (period == 0)
            continue;
        Span first = span_modulo(one, period), second = span_modulo(other, period);
        int64_t ahead = ((second.start - first.start) % period + period) % period;
        if (ahead >= first.end - first.start && ahead + second.end - second.start <= period)
            return true;
    }
    return false;
}

static bool buffers_overlap(const Buffer *one, const Buffer *other) {
    return one->address != NO_ADDRESS && other->address != NO_ADDRESS &&
           one->address < other->address + buffer_all_bytes(other) &&
           other->address < one->address + buffer_all_bytes(one);
}

static bool accesses_overlap(Access one, Access other) {
    const Buffer *first = one.statement->references[one.reference].buffer;
    const Buffer *second = other.statement->references[other.reference].buffer;
    if (!first || !second || (first != second && !buffers_overlap(first, second)))
        return false;
    Use uses = statement_use(one.statement, one.reference) |
               statement_use(other.statement, other.reference);
    if (!(uses & USE_WRITES))
        return false;
    Span own = statement_span(one.statement, one.reference);
    Span theirs = statement_span(other.statement, other.reference);
    int64_t distance = second->address - first->address;
    if (own.start >= theirs.end + distance || theirs.start + distance >= own.end)
        return false;
    return first != second || !(interleave(one, other) || interleave(other, one));
}

/* Whether `fence` is one, and keeps `statement` on its side. */
static bool fences(const Statement *fence, const Statement *statement) {
    if (statement->kind != STATEMENT_COPY)
        return false;
    const Buffer *far = statement->references[FAR].buffer;
    bool is_shared = far->memory == MEMORY_EXTERNAL && far->role == ROLE_TENSOR;
    return fence->kind == STATEMENT_WARM || (fence->kind == STATEMENT_BARRIER && is_shared);
}

bool statements_conflict(const Statement *one, const Statement *other) {
    for (int first = 0; first < one->reference_count; first++)
        for (int second = 0; second < other->reference_count; second++)
            if (accesses_overlap((Access){one, first}, (Access){other, second}))
                return true;
    return fences(one, other) || fences(other, one);
}
