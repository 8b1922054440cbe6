/* The loops in which a PE goes through its part of a tile. */
#include "compiler/kernels/items.h"

#include <string.h>

/* An innermost loop shorter than this spends more on starting than on its iterations. */
enum { SHORT_LOOP = 8 };
/* A box that takes no more iterations than this is written out with no loops. */
enum { UNROLLED_ITERATIONS = 4 };

static IsaOperand next_element(Walk *walk, int stream) {
    int64_t stride = walk->parts[stream].stride_bytes[walk->axis];
    walk->stepped_bytes[stream] += stride;
    walk->cursors[stream].lag_bytes += stride;
    return cursor_at(&walk->cursors[stream], walk->items->streams[stream].type, -stride);
}

Value walk_read(Walk *walk, int stream) {
    if (walk->steady[stream].id)
        return walk->steady[stream];
    return builder_read(walk->builder, next_element(walk, stream));
}

void walk_write(Walk *walk, int stream, Value value) {
    builder_write(walk->builder, next_element(walk, stream), value);
}

void walk_next_box(Walk *walk) {
    for (int stream = 0; stream < walk->items->stream_count; stream++)
        if (!walk->items->streams[stream].written)
            next_element(walk, stream);
}

static void move_cursors(Walk *walk, int axis, int64_t indices) {
    for (int stream = 0; stream < walk->items->stream_count; stream++)
        walk->cursors[stream].lag_bytes += indices * walk->parts[stream].stride_bytes[axis];
}

static void catch_up(Walk *walk) {
    for (int stream = 0; stream < walk->items->stream_count; stream++)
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
    for (int stream = 0; stream < walk->items->stream_count; stream++) {
        walk->cursors[stream] = inner.cursors[stream];
        walk->cursors[stream].lag_bytes -= inner.stepped_bytes[stream];
    }
    move_cursors(walk, nest->innermost, lanes);
}

/* What the loop does not change is read before it, so that all that follows from it alone can be
 * worked out there too. */
static void read_steady_streams(Walk *walk, int axis) {
    for (int index = 0; index < walk->items->stream_count; index++) {
        const Stream *stream = &walk->items->streams[index];
        if (!stream->written && !stream->window && !walk->parts[index].stride_bytes[axis])
            walk->steady[index] =
                builder_read(walk->builder, cursor_at(&walk->cursors[index], stream->type, 0));
    }
}

static void walk_innermost(Walk *walk, const Nest *nest) {
    int64_t count = nest->counts[nest->innermost];
    int lanes = count < 2 * (int64_t)nest->lanes ? (int)count : nest->lanes;
    if (count > 1 && nest->end_axis == walk->items->rank)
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

int walk_innermost_axis(const Items *items, const int64_t *local) {
    int innermost = items->item_rank - 1;
    for (int axis = innermost - 1; axis >= 0; axis--)
        if (local[innermost] < SHORT_LOOP && local[axis] > local[innermost])
            innermost = axis;
    return innermost;
}

void walk_items(Builder *builder, const Items *items, const StreamPart *parts, const int64_t *local,
                Extras *extras) {
    Walk walk = {.builder = builder, .items = items, .parts = parts, .extras = extras};
    for (int stream = 0; stream < items->stream_count; stream++)
        walk.cursors[stream].pointer = builder_parameter(
            builder, items->streams[stream].written ? USE_WRITES : USE_READS,
            -parts[stream].origin_bytes, parts[stream].bytes - parts[stream].origin_bytes);
    builder_use_tables(builder, &items->tables);
    if (!items->stays_in_lrm)
        builder_expect_repeats(builder);
    extras->count = 0;
    Nest nest = {
        local,       items->item_rank, walk_innermost_axis(items, local), MAX(items->lanes, 1),
        items->body, items->user};
    walk_from(&walk, &nest, 0);
}

int walk_extra(Walk *walk, Extra extra) {
    Extras *extras = walk->extras;
    for (int index = 0; extra.start.buffer && index < extras->count; index++) {
        const Extra *known = &extras->all[index];
        if (known->start.buffer == extra.start.buffer && known->start.offset == extra.start.offset)
            return extras->pointers[index];
    }
    Use use = extra.start.buffer ? USE_READS : USE_BOTH;
    int pointer = builder_parameter(walk->builder, use, 0, extra.bytes);
    if (extras->count < BODY_MAX_PARAMETERS) {
        extras->all[extras->count] = extra;
        extras->pointers[extras->count++] = pointer;
    }
    return pointer;
}

bool walk_unrolls_inner_axes(const Walk *walk, int lanes) {
    return walk->items->rank - walk->items->item_rank > 1 &&
           items_span(walk->items, walk->items->item_rank, walk->items->rank) <=
               (int64_t)UNROLLED_ITERATIONS * lanes;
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
    const Items *items = walk->items;
    Nest nest = {items->extents, items->rank, items->rank - 1, lanes, body, user};
    (walk_unrolls_inner_axes(walk, lanes) ? unroll_from : walk_from)(walk, &nest, items->item_rank);
}

void walk_beyond_inner_axis(Walk *walk, int lanes, WalkBody *body, void *user) {
    const int axis = walk->items->rank - 1;
    const Nest nest = {walk->items->extents, axis + 1, axis, lanes, body, user};
    move_cursors(walk, axis, nest.counts[axis]);
    run_body(walk, &nest, lanes);
    move_cursors(walk, axis, -nest.counts[axis] - lanes);
}
