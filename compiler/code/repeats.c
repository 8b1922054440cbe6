/* At each place, the period whose repeats reach furthest becomes a loop, and its body is rolled up
 * in the same way. */
#include "compiler/code/repeats.h"

enum { LONGEST_PERIOD = 4096, DEEPEST_NEST = 4 };

struct Interned {
    size_t value_bytes;
    GHashTable *numbers; /* GBytes to its number plus one */
    GPtrArray *values;   /* GBytes, owned */
};

Interned *interned_new(size_t value_bytes) {
    Interned *interned = g_new(Interned, 1);
    *interned = (Interned){value_bytes, g_hash_table_new(g_bytes_hash, g_bytes_equal),
                           g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref)};
    return interned;
}

void interned_free(Interned *interned) {
    g_hash_table_unref(interned->numbers);
    g_ptr_array_unref(interned->values);
    g_free(interned);
}

int64_t interned_add(Interned *interned, const void *value) {
    g_autoptr(GBytes) key = g_bytes_new(value, interned->value_bytes);
    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(interned->numbers, key));
    if (number == 0) {
        g_ptr_array_add(interned->values, g_bytes_ref(key));
        number = interned->values->len;
        g_hash_table_insert(interned->numbers, key, GUINT_TO_POINTER(number));
    }
    return number - 1;
}

const void *interned_get(const Interned *interned, int64_t number) {
    return g_bytes_get_data(g_ptr_array_index(interned->values, number), NULL);
}

int64_t interned_count(const Interned *interned) {
    return interned->values->len;
}

typedef struct {
    int64_t period, count;
} Repeat;

static Repeat longest_repeat(const int64_t *sequence, int64_t length) {
    Repeat best = {1, 1};
    for (int64_t period = 1; period <= MIN(length / 2, LONGEST_PERIOD); period++) {
        /* A multiple of a period that holds can only reach as far as that does. */
        if (period % best.period == 0 && period < best.period * best.count)
            continue;
        int64_t end = period;
        while (end < length && sequence[end] == sequence[end - period])
            end++;
        if (end / period > 1 && end / period * period > best.period * best.count)
            best = (Repeat){period, end / period};
    }
    return best;
}

typedef struct {
    Builder *builder;
    void (*emit)(void *user, int64_t number);
    void *user;
} Roller;

static void roll_up(const Roller *roller, const int64_t *sequence, int64_t length, int depth) {
    while (length > 0) {
        Repeat repeat = depth < DEEPEST_NEST ? longest_repeat(sequence, length) : (Repeat){1, 1};
        if (repeat.count == 1) {
            roller->emit(roller->user, sequence[0]);
        } else {
            builder_loop(roller->builder, repeat.count);
            roll_up(roller, sequence, repeat.period, depth + 1);
            builder_end(roller->builder);
        }
        sequence += repeat.period * repeat.count;
        length -= repeat.period * repeat.count;
    }
}

void builder_roll_up(Builder *builder, const int64_t *sequence, int64_t length,
                     void (*emit)(void *user, int64_t number), void *user) {
    roll_up(&(Roller){builder, emit, user}, sequence, length, 0);
}
