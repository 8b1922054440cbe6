/* Finds what repeats in a list of statements, so that it is written once, as a loop.
 *
 * A stretch repeats where its statements are the same but for their offsets, each of which moves by
 * a step of its own. At each place the period whose repeats reach furthest becomes a loop, and its
 * body is rolled up in the same way. A period that was too long may be short enough once its own
 * loops are found, so the list is gone through again while it shrinks. */
#include "compiler/schedule/passes.h"

#include <string.h>

enum {
    LONGEST_PERIOD = 48,
    DEEPEST_NEST = 4,
    LEAST_SAVED = 8, /* statements; a loop's own instructions take as long as fetching so many */
};

static const Steps STILL;

static bool same_form(const Statement *one, const Statement *other);

static bool same_loop(const Loop *one, const Loop *other) {
    if (one->extent != other->extent || one->statements->len != other->statements->len)
        return false;
    for (guint index = 0; index < one->statements->len; index++)
        if (!same_form(statement_at(one->statements, index),
                       statement_at(other->statements, index)))
            return false;
    return true;
}

static bool same_subject(const Statement *one, const Statement *other) {
    switch (one->kind) {
    case STATEMENT_LOOP: return same_loop(one->loop, other->loop);
    case STATEMENT_COPY: return one->shape == other->shape;
    case STATEMENT_CALL: return one->body == other->body;
    case STATEMENT_WAIT:
        return one->wait.engine == other->wait.engine &&
               one->wait.unfinished == other->wait.unfinished;
    default: return false;
    }
}

static bool same_form(const Statement *one, const Statement *other) {
    if (one->kind != other->kind || !same_subject(one, other))
        return false;
    for (int index = 0; index < one->reference_count; index++) {
        const Reference *first = &one->references[index], *second = &other->references[index];
        if (first->buffer != second->buffer ||
            (first->steps != second->steps &&
             memcmp(first->steps ? first->steps : &STILL, second->steps ? second->steps : &STILL,
                    sizeof STILL) != 0))
            return false;
    }
    return true;
}

/* Whether three statements of one form have evenly spaced offsets. */
static bool are_even(const Statement *first, const Statement *second, const Statement *third) {
    for (guint index = 0; first->kind == STATEMENT_LOOP && index < first->loop->statements->len;
         index++)
        if (!are_even(statement_at(first->loop->statements, index),
                      statement_at(second->loop->statements, index),
                      statement_at(third->loop->statements, index)))
            return false;
    for (int index = 0; index < first->reference_count; index++)
        if (first->references[index].offset + third->references[index].offset !=
            2 * second->references[index].offset)
            return false;
    return true;
}

static int depth_of(const Statement *statement) {
    int depth = 0;
    if (statement->kind != STATEMENT_LOOP)
        return 0;
    EACH_STATEMENT (inner, statement->loop->statements) {
        int own = depth_of(inner);
        depth = MAX(depth, own);
    }
    return depth + 1;
}

typedef struct {
    int64_t period, count;
} Repeat;

static Repeat longest_repeat(const Statement *list, int64_t length, int depth) {
    Repeat best = {1, 1};
    for (int64_t period = 1; period <= MIN(length / 2, LONGEST_PERIOD); period++) {
        if (depth + depth_of(&list[period - 1]) >= DEEPEST_NEST)
            break;
        int64_t end = period;
        while (end < length && same_form(&list[end], &list[end - period]) &&
               (end < 2 * period ||
                are_even(&list[end - 2 * period], &list[end - period], &list[end])))
            end++;
        /* A longer period must reach further by more than its own length to be worth its code. */
        int64_t saved = (end / period - 1) * period;
        if (saved > MAX((best.count - 1) * best.period, LEAST_SAVED - 1) ||
            (saved > 0 && best.count == 1 && list[0].kind == STATEMENT_LOOP))
            best = (Repeat){period, end / period};
        if (best.count * best.period + best.period > length)
            break;
    }
    return best;
}

/* Gives a statement, which lies `depth` loops within a new one, its steps in that: as far as to
 * `next`. */
static void add_steps(TileProgram *program, Statement *statement, const Statement *next,
                      int depth) {
    for (guint index = 0;
         statement->kind == STATEMENT_LOOP && index < statement->loop->statements->len; index++)
        add_steps(program, statement_at(statement->loop->statements, index),
                  statement_at(next->loop->statements, index), depth + 1);
    for (int index = 0; index < statement->reference_count; index++) {
        Reference *reference = &statement->references[index];
        int64_t step = next->references[index].offset - reference->offset;
        if (!step && !reference->steps)
            continue;
        Steps steps = reference->steps ? *reference->steps : STILL;
        memmove(&steps.bytes[depth + 1], &steps.bytes[depth],
                (size_t)(TILE_MAX_DEPTH - 1 - depth) * sizeof *steps.bytes);
        steps.bytes[depth] = (int32_t)step;
        reference->steps = tile_program_copy(program, &steps, sizeof steps);
    }
}

static GArray *roll(TileProgram *program, Statement *list, int64_t length, int depth) {
    GArray *rolled = tile_program_list(program);
    while (length > 0) {
        Repeat repeat = longest_repeat(list, length, depth);
        Statement statement = list[0];
        if (repeat.count > 1) {
            for (int64_t index = 0; index < repeat.period; index++)
                add_steps(program, &list[index], &list[repeat.period + index], 0);
            statement = statement_loop(program, repeat.count, 1, 1);
            statement.loop->statements = roll(program, list, repeat.period, depth + 1);
        }
        statements_add(rolled, statement);
        list += repeat.period * repeat.count;
        length -= repeat.period * repeat.count;
    }
    return rolled;
}

GArray *roll_up(TileProgram *program, GArray *instances) {
    for (;;) {
        GArray *rolled = roll(program, (Statement *)instances->data, instances->len, 0);
        if (rolled->len == instances->len)
            return rolled;
        instances = rolled;
    }
}
