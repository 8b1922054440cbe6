#include "compiler/schedule/tiling/wish.h"

#include <string.h>

const char *const DATAFLOW_NAMES[] = {"output-stationary", "weight-stationary", "local"};

static bool parse_tile(const char *text, int64_t tile[PE_AXES]) {
    g_auto(GStrv) sides = g_strsplit(text, "x", -1);
    bool parses = g_strv_length(sides) == PE_AXES;
    for (int axis = 0; parses && axis < PE_AXES; axis++)
        parses = g_ascii_string_to_signed(sides[axis], 10, 1, INT32_MAX, &tile[axis], NULL);
    return parses;
}

/* It is not given where the text is no wish. */
static Wish parse_wish(const char *text) {
    const char *equals = strrchr(text, '=');
    g_auto(GStrv) parts = g_strsplit(equals ? equals + 1 : "", ":", 2);
    Wish wish = {0};
    if (!parts[0])
        return wish;
    while (wish.dataflow < DATAFLOW_COUNT &&
           g_ascii_strcasecmp(parts[0], DATAFLOW_NAMES[wish.dataflow]) != 0)
        wish.dataflow++;
    if (wish.dataflow < DATAFLOW_COUNT)
        wish.is_given = !parts[1] || parse_tile(parts[1], wish.tile);
    else
        wish.is_given = !parts[1] && parse_tile(parts[0], wish.tile);
    return wish;
}

/* Layers that share a region are named one by one. */
static bool names_call(const char *text, const KernelCall *call) {
    g_autofree char *pattern = g_strndup(text, (size_t)(strrchr(text, '=') - text)),
                    *name = call_name(call);
    g_auto(GStrv) layers = g_strsplit(name, "+", -1);
    bool names = g_pattern_match_simple(pattern, name);
    for (char **layer = layers; *layer; layer++)
        names |= g_pattern_match_simple(pattern, *layer);
    return names;
}

bool wishes_check(const char *const *plans, const TileProgram *program, GError **error) {
    for (; plans && *plans; plans++) {
        if (!parse_wish(*plans).is_given)
            return gpnpu_fail(
                error, GPNPU_ERROR_INPUT,
                "the plan '%s' is not NAME=DATAFLOW, NAME=TILE or NAME=DATAFLOW:TILE, "
                "with output-stationary, weight-stationary or local, and a tile such as 2x2x16",
                *plans);
        bool is_known = false;
        EACH_STATEMENT (statement, program->cores[0])
            is_known |= statement->kind == STATEMENT_KERNEL && call_is_product(statement->kernel) &&
                        names_call(*plans, statement->kernel);
        if (!is_known)
            return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                              "the plan '%s' names no convolution or matrix product", *plans);
    }
    return true;
}

Wish wish_for(const char *const *plans, const KernelCall *call) {
    Wish wish = {0};
    for (; plans && *plans; plans++)
        wish = names_call(*plans, call) ? parse_wish(*plans) : wish;
    return wish;
}

bool wish_allows(const Wish *wish, Dataflow dataflow, const Block *block) {
    const int64_t *extents = block->extents,
                  tile[] = {extents[ROWS], extents[COLUMNS], extents[GROUPS] * extents[CHANNELS]};
    return !wish->is_given || ((wish->dataflow == DATAFLOW_COUNT || wish->dataflow == dataflow) &&
                               (!wish->tile[ROWS] || !memcmp(tile, wish->tile, sizeof tile)));
}
