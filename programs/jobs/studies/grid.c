/* Parses a sweep's axes, and turns a position into a machine and compiler options.
 *
 * A slip of the keyboard is refused before any work is done. A machine that is merely impossible,
 * such as one with too little memory, is a point like any other, and fails with its reason. */
#include "programs/jobs/studies/grid.h"

#include "programs/jobs/studies/study.h"

typedef enum { AXIS_KEYS, AXIS_MACHINE, AXIS_PRECISION, AXIS_OPTIMISE, AXIS_CORES, AXIS_PASS } Kind;

static const char *const kind_names[] = {[AXIS_MACHINE] = "machine",
                                         [AXIS_PRECISION] = "precision",
                                         [AXIS_OPTIMISE] = "optimise",
                                         [AXIS_CORES] = "cores"};
static const char pass_prefix[] = "pass.";

typedef struct {
    Kind kind;
    char *name;
    char **machine_keys; /* AXIS_KEYS: "pe_rows+pe_cols" moves both together */
    char **values;
    int value_count;
    bool requantises;
} Axis;

struct Grid {
    const GpnpuSweep *sweep;
    GArray *axes;
    int64_t size;
};

static void axis_clear(void *element) {
    Axis *axis = element;
    g_free(axis->name);
    g_strfreev(axis->machine_keys);
    g_strfreev(axis->values);
}

void grid_free(Grid *grid) {
    g_array_unref(grid->axes);
    g_free(grid);
}

int64_t grid_size(const Grid *grid) {
    return grid->size;
}

static bool parse_switch(const Axis *axis, const char *value, bool *on, GError **error) {
    *on = g_str_equal(value, "1") || g_ascii_strcasecmp(value, "on") == 0;
    return *on || g_str_equal(value, "0") || g_ascii_strcasecmp(value, "off") == 0 ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s is on or off, not '%s'", axis->name, value);
}

static bool switch_pass(const Axis *axis, const char *value, GridPoint *point, GError **error) {
    bool on = false;
    if (!parse_switch(axis, value, &on, error))
        return false;
    char *pass = axis->name + strlen(pass_prefix);
    GPtrArray *opposite = on ? point->disabled_passes : point->enabled_passes;
    for (guint index = 0; g_ptr_array_find_with_equal_func(opposite, pass, g_str_equal, &index);)
        g_ptr_array_remove_index(opposite, index);
    g_ptr_array_add(on ? point->enabled_passes : point->disabled_passes, pass);
    return true;
}

static bool apply(const Axis *axis, const char *value, GridPoint *point, GError **error) {
    bool on = false;
    switch (axis->kind) {
    case AXIS_MACHINE: return gpnpu_machine_load(&point->machine, value, error);
    case AXIS_PRECISION: return gpnpu_precision_parse(value, &point->options.precision, error);
    case AXIS_CORES: return gpnpu_core_mode_parse(value, &point->options.core_mode, error);
    case AXIS_PASS: return switch_pass(axis, value, point, error);
    case AXIS_OPTIMISE:
        if (!parse_switch(axis, value, &on, error))
            return false;
        point->options.unoptimised = !on;
        return true;
    case AXIS_KEYS: break;
    }
    for (char **key = axis->machine_keys; *key; key++)
        if (!gpnpu_machine_set(&point->machine, *key, value, error))
            return false;
    return true;
}

static GPtrArray *pass_list(const char *const *names) {
    GPtrArray *list = g_ptr_array_new_null_terminated(1, NULL, TRUE);
    for (; names && *names; names++)
        g_ptr_array_add(list, (char *)*names);
    return list;
}

static GridPoint starting_point(const GpnpuSweep *sweep) {
    return (GridPoint){.keys = g_ptr_array_new(),
                       .values = g_ptr_array_new(),
                       .machine = sweep->machine,
                       .options = sweep->options,
                       .enabled_passes = pass_list(sweep->options.enabled_passes),
                       .disabled_passes = pass_list(sweep->options.disabled_passes)};
}

void grid_point_clear(GridPoint *point) {
    g_ptr_array_unref(point->keys);
    g_ptr_array_unref(point->values);
    g_ptr_array_unref(point->enabled_passes);
    g_ptr_array_unref(point->disabled_passes);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GridPoint, grid_point_clear)

/* Applies the point's value on each axis that picks a whole machine, or else on all the others. */
static bool apply_axes(const Grid *grid, bool machines, GridPoint *point, GError **error) {
    for (guint index = 0; index < grid->axes->len; index++) {
        const Axis *axis = &g_array_index(grid->axes, Axis, index);
        if ((axis->kind == AXIS_MACHINE) == machines &&
            !apply(axis, point->values->pdata[index], point, error))
            return false;
    }
    return true;
}

bool grid_point(const Grid *grid, int64_t position, GridPoint *point, GError **error) {
    *point = starting_point(grid->sweep);
    int64_t stride = grid->size;
    for (guint index = 0; index < grid->axes->len; index++) {
        const Axis *axis = &g_array_index(grid->axes, Axis, index);
        stride /= axis->value_count;
        int64_t step = position / stride % axis->value_count;
        g_ptr_array_add(point->keys, axis->name);
        g_ptr_array_add(point->values, axis->values[step]);
        point->quantisation += axis->requantises ? step * stride : 0;
    }
    if (!apply_axes(grid, true, point, error))
        return false;
    for (const char *const *setting = grid->sweep->settings; setting && *setting; setting++)
        if (!gpnpu_machine_assign(&point->machine, *setting, error))
            return false;
    if (!apply_axes(grid, false, point, error))
        return false;
    point->options.enabled_passes = (const char *const *)point->enabled_passes->pdata;
    point->options.disabled_passes = (const char *const *)point->disabled_passes->pdata;
    return gpnpu_machine_check(&point->machine, error);
}

void grid_fingerprint(const Grid *grid, GChecksum *fingerprint) {
    fingerprint_add_machine(fingerprint, &grid->sweep->machine);
    fingerprint_add_list(fingerprint, grid->sweep->settings);
    for (guint index = 0; index < grid->axes->len; index++) {
        const Axis *axis = &g_array_index(grid->axes, Axis, index);
        fingerprint_add(fingerprint, axis->name);
        fingerprint_add_list(fingerprint, (const char *const *)axis->values);
        GpnpuMachine machine;
        for (char **value = axis->values; axis->kind == AXIS_MACHINE && *value; value++)
            if (gpnpu_machine_load(&machine, *value, NULL))
                fingerprint_add_machine(fingerprint, &machine);
    }
}

static bool classify_pass(Axis *axis, GError **error) {
    axis->kind = AXIS_PASS;
    g_autoptr(GArray) passes = gpnpu_compiler_passes();
    for (guint index = 0; index < passes->len; index++) {
        const GpnpuPass *pass = &g_array_index(passes, GpnpuPass, index);
        axis->requantises = !pass->back_end;
        if (pass->optimises && g_str_equal(pass->name, axis->name + strlen(pass_prefix)))
            return true;
    }
    return gpnpu_fail(error, GPNPU_ERROR_INPUT, "no pass of that name has a switch");
}

static bool classify(Axis *axis, GError **error) {
    if (g_str_has_prefix(axis->name, pass_prefix))
        return classify_pass(axis, error);
    for (Kind kind = AXIS_MACHINE; kind <= AXIS_CORES; kind++)
        if (g_str_equal(axis->name, kind_names[kind]))
            axis->kind = kind;
    axis->requantises = axis->kind == AXIS_PRECISION || axis->kind == AXIS_OPTIMISE;
    axis->machine_keys = g_strsplit(axis->kind == AXIS_KEYS ? axis->name : "", "+", -1);
    for (char **key = axis->machine_keys; *key; key++)
        if (gpnpu_machine_key_find(*key, error) < 0)
            return false;
    return true;
}

static bool check_values(const GpnpuSweep *sweep, const Axis *axis, GError **error) {
    g_auto(GridPoint) point = starting_point(sweep);
    bool any_possible = false;
    for (char **value = axis->values; *value; value++) {
        bool is_number = axis->kind == AXIS_KEYS && g_ascii_isdigit(**value);
        if (!is_number && !apply(axis, *value, &point, error))
            return false;
        any_possible |= apply(axis, *value, &point, NULL);
    }
    return any_possible || apply(axis, axis->values[0], &point, error);
}

static bool is_varied(const Grid *grid, const Axis *axis) {
    for (const Axis *other = &g_array_index(grid->axes, Axis, 0); other < axis; other++) {
        if (g_str_equal(other->name, axis->name))
            return true;
        for (char **key = axis->machine_keys; key && other->machine_keys && *key; key++)
            if (g_strv_contains((const char *const *)other->machine_keys, *key))
                return true;
    }
    return false;
}

static bool add_axis(Grid *grid, const char *text, GError **error) {
    g_auto(GStrv) parts = g_strsplit(text, "=", 2);
    if (g_strv_length(parts) != 2 || !*g_strstrip(parts[0]) || !*parts[1])
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "it is not KEY=A,B,C");
    g_array_set_size(grid->axes, grid->axes->len + 1);
    Axis *axis = &g_array_index(grid->axes, Axis, grid->axes->len - 1);
    axis->name = g_ascii_strdown(parts[0], -1);
    axis->values = g_strsplit(parts[1], ",", -1);
    for (; axis->values[axis->value_count]; axis->value_count++)
        g_strstrip(axis->values[axis->value_count]);
    if (!classify(axis, error) || !check_values(grid->sweep, axis, error))
        return false;
    if (is_varied(grid, axis))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "that key is varied already");
    grid->size *= axis->value_count;
    return grid->size <= GPNPU_MAX_SWEEP_POINTS ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "the grid is past the limit of %d points",
                      GPNPU_MAX_SWEEP_POINTS);
}

Grid *grid_new(const GpnpuSweep *sweep, GError **error) {
    g_autoptr(Grid) grid = g_new(Grid, 1);
    *grid = (Grid){.sweep = sweep, .axes = g_array_new(FALSE, TRUE, sizeof(Axis)), .size = 1};
    g_array_set_clear_func(grid->axes, axis_clear);
    for (const char *const *text = sweep->axes; text && *text; text++) {
        if (!add_axis(grid, *text, error)) {
            g_prefix_error(error, "cannot vary '%s': ", *text);
            return NULL;
        }
    }
    return g_steal_pointer(&grid);
}
