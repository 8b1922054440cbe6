/* The loops in which a PE goes through its part of a tile. */
#include "compiler/kernels/tiling.h"

/* An innermost loop shorter than this spends more on starting than on its turns. */
enum { SHORT_LOOP = 8 };
/* A box that takes no more turns than this is written out with no loops. */
enum { UNROLLED_TURNS = 4 };

IsaOperand cursor_at(const Cursor *cursor, GpnpuType type, int64_t offset_bytes) {
    return isa_lrm(type, cursor->pointer, (int32_t)(offset_bytes + cursor->lag_bytes));
}

/* The element at the cursor, which then moves on. */
static IsaOperand cursor_next(Cursor *cursor, GpnpuType type, int64_t step_bytes) {
    if (step_bytes && !cursor->lag_bytes)
        return isa_lrm_advancing(type, cursor->pointer, (int32_t)step_bytes);
    IsaOperand operand = cursor_at(cursor, type, 0);
    cursor->lag_bytes += step_bytes;
    return operand;
}

void cursor_catch_up(Builder *builder, Cursor *cursor) {
    builder_add(builder, cursor->pointer, cursor->pointer, cursor->lag_bytes);
    cursor->lag_bytes = 0;
}

static IsaOperand next_element(Walk *walk, int stream) {
    int64_t stride = walk->stride_bytes[stream][walk->axis];
    walk->stepped_bytes[stream] += stride;
    return cursor_next(&walk->cursors[stream], walk->tiles->streams[stream].type, stride);
}

Value walk_read(Walk *walk, int stream) {
    if (walk->steady[stream].id)
        return walk->steady[stream];
    return draft_read(walk->draft, next_element(walk, stream));
}

void walk_write(Walk *walk, int stream, Value value) {
    draft_write(walk->draft, next_element(walk, stream), value);
}

static void move_cursors(Walk *walk, int axis, int64_t indices) {
    for (int stream = 0; stream < walk->tiles->stream_count; stream++)
        walk->cursors[stream].lag_bytes += indices * walk->stride_bytes[stream][axis];
}

static void catch_up(Walk *walk) {
    for (int stream = 0; stream < walk->tiles->stream_count; stream++)
        cursor_catch_up(walk->builder, &walk->cursors[stream]);
}

static void begin_loop(Walk *walk, int64_t count) {
    if (count > 1) {
        catch_up(walk);
        builder_loop(walk->builder, count);
    }
}

static void end_loop(Walk *walk, int64_t count) {
    if (count > 1) {
        catch_up(walk);
        builder_end(walk->builder);
    }
}

typedef struct {
    const int64_t *counts;
    int end_axis, innermost, lanes;
    WalkBody *body;
    void *user;
} Nest;

/* Leaves the cursors `lanes` indices on, however many elements the body took. */
static void run_body(Walk *walk, const Nest *nest, int lanes) {
    Walk inner = *walk;
    inner.axis = nest->innermost;
    inner.lanes = lanes;
    memset(inner.stepped_bytes, 0, sizeof inner.stepped_bytes);
    nest->body(&inner, nest->user);
    for (int stream = 0; stream < walk->tiles->stream_count; stream++) {
        walk->cursors[stream] = inner.cursors[stream];
        walk->cursors[stream].lag_bytes -= inner.stepped_bytes[stream];
    }
    move_cursors(walk, nest->innermost, lanes);
}

/* What the loop does not change is read before it, so that all that follows from it alone can be
 * worked out there too. */
static void read_steady_streams(Walk *walk, int axis) {
    for (int index = 0; index < walk->tiles->stream_count; index++) {
        const Stream *stream = &walk->tiles->streams[index];
        if (!stream->written && !stream->window && !walk->stride_bytes[index][axis])
            walk->steady[index] =
                draft_read(walk->draft, cursor_at(&walk->cursors[index], stream->type, 0));
    }
}

static void walk_innermost(Walk *walk, const Nest *nest) {
    int64_t count = nest->counts[nest->innermost];
    int lanes = count < 2 * (int64_t)nest->lanes ? (int)count : nest->lanes;
    if (count > 1 && nest->end_axis == walk->tiles->rank)
        read_steady_streams(walk, nest->innermost);
    begin_loop(walk, count / lanes);
    run_body(walk, nest, lanes);
    end_loop(walk, count / lanes);
    if (count % lanes)
        run_body(walk, nest, (int)(count % lanes));
    move_cursors(walk, nest->innermost, -count);
    memset(walk->steady, 0, sizeof walk->steady);
}

static void walk_from(Walk *walk, const Nest *nest, int axis) {
    if (axis == nest->end_axis) {
        walk_innermost(walk, nest);
    } else if (axis == nest->innermost) {
        walk_from(walk, nest, axis + 1);
    } else {
        begin_loop(walk, nest->counts[axis]);
        walk_from(walk, nest, axis + 1);
        move_cursors(walk, axis, 1);
        end_loop(walk, nest->counts[axis]);
        move_cursors(walk, axis, -nest->counts[axis]);
    }
}

int walk_innermost_axis(const Tiles *tiles, const int64_t *local) {
    int innermost = tiles->item_rank - 1;
    for (int axis = innermost - 1; axis >= 0; axis--)
        if (local[innermost] < SHORT_LOOP && local[axis] > local[innermost])
            innermost = axis;
    return innermost;
}

void walk_items(Walk *walk, const int64_t *local) {
    const Tiles *tiles = walk->tiles;
    Nest nest = {
        local,       tiles->item_rank, walk_innermost_axis(tiles, local), MAX(tiles->lanes, 1),
        tiles->body, tiles->user};
    walk_from(walk, &nest, 0);
}

bool walk_unrolls_inner_axes(const Walk *walk, int lanes) {
    return walk->tiles->rank - walk->tiles->item_rank > 1 &&
           tiles_span(walk->tiles, walk->tiles->item_rank, walk->tiles->rank) <=
               (int64_t)UNROLLED_TURNS * lanes;
}

static void unroll_from(Walk *walk, const Nest *nest, int axis) {
    for (int64_t index = 0; index < nest->counts[axis]; index++) {
        if (axis == nest->innermost) {
            run_body(walk, nest, 1);
        } else {
            unroll_from(walk, nest, axis + 1);
            move_cursors(walk, axis, 1);
        }
    }
    move_cursors(walk, axis, -nest->counts[axis]);
}

void walk_inner_axes(Walk *walk, int lanes, WalkBody *body, void *user) {
    const Tiles *tiles = walk->tiles;
    Nest nest = {tiles->extents, tiles->rank, tiles->rank - 1, lanes, body, user};
    (walk_unrolls_inner_axes(walk, lanes) ? unroll_from : walk_from)(walk, &nest, tiles->item_rank);
}
