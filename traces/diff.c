/* Compares two runs. A side that is a JSON summary has categories but no regions. Regions are
 * matched by name, since their numbers shift whenever the compiler fuses differently. */
#include "traces/overview.h"
#include "traces/terminal.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MOST_SUMMARY_BYTES = 1 << 20 };
static const double most_cycles = 1e18;

static bool check_count(const json_t *summary, const char *key, const char *path, GError **error) {
    const json_t *value = json_object_get(summary, key);
    if (json_is_number(value) && json_number_value(value) >= 0 &&
        json_number_value(value) < most_cycles)
        return true;
    return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: the summary has no count of cycles for \"%s\"",
                      path, key);
}

static json_t *parse_summary(const char *text, const char *path, GError **error) {
    json_error_t problem;
    g_autoptr(json_t) summary = json_loads(text, 0, &problem);
    if (!summary) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: line %d: %s", path, problem.line, problem.text);
        return NULL;
    }
    for (GpnpuCategory category = 0; category < GPNPU_CATEGORY_COUNT; category++)
        if (!check_count(summary, gpnpu_category_name(category), path, error))
            return NULL;
    return check_count(summary, "total", path, error) ? g_steal_pointer(&summary) : NULL;
}

/* The summary of a run, with its regions' cycles by name under "regions". */
static json_t *summarise_run(GpnpuProfile *profile, int64_t id, GError **error) {
    database_begin(profile, GPNPU_PROFILE_READ);
    g_autoptr(json_t) run = overview_of_run(profile, id);
    if (!database_end(profile, error))
        return NULL;
    json_t *by_name = json_object();
    const json_t *regions = json_object_get(run, "regions");
    for (size_t i = 0; i < json_array_size(regions); i++) {
        const json_t *region = json_array_get(regions, i);
        const char *name = row_text(region, "region");
        json_object_set_new(
            by_name, name, json_integer(row_integer(by_name, name) + row_integer(region, "total")));
    }
    json_t *summary = overview_summary(run);
    json_object_set_new(summary, "regions", by_name);
    json_object_set(summary, "run_id", json_object_get(run, "id"));
    return summary;
}

/* A file is tried as a profile first: to open and close one in any other way would drop the locks
 * that this process holds on it. A pipe can only be a summary. */
static json_t *load_side(GpnpuDiffSide side, GError **error) {
    g_autoptr(GError) no_profile = NULL;
    if (g_file_test(side.path, G_FILE_TEST_IS_REGULAR)) {
        g_autoptr(GpnpuProfile) profile =
            gpnpu_profile_open(side.path, GPNPU_PROFILE_READ, &no_profile);
        if (profile)
            return summarise_run(profile, side.run, error);
    }
    g_autofree char *text =
        gpnpu_text_load(side.path, MOST_SUMMARY_BYTES, no_profile ? NULL : error);
    if (no_profile && (!text || text[strspn(text, " \t\n")] != '{')) {
        g_propagate_error(error, g_steal_pointer(&no_profile));
        return NULL;
    }
    return text ? parse_summary(text, side.path, error) : NULL;
}

static double growth_percent_of(double before, double after) {
    return before == after ? 0 : 100 * (after - before) / before;
}

/* A count that one side lacks is a dash. */
static void add_row(GpnpuTable *table, const char *label, const json_t *before,
                    const json_t *after) {
    gpnpu_table_add(table, "%s", label);
    const json_t *sides[] = {before, after};
    double counts[2];
    for (int i = 0; i < 2; i++) {
        counts[i] = CLAMP(json_number_value(sides[i]), 0, most_cycles);
        if (sides[i])
            gpnpu_table_add_count(table, llround(counts[i]));
        else
            gpnpu_table_add(table, "-");
    }
    g_autofree char *change = gpnpu_text_count(llround(counts[1] - counts[0]));
    gpnpu_table_add(table, "%s%s", counts[1] > counts[0] ? "+" : "", change);
    if (counts[0] > 0 && counts[0] != counts[1])
        gpnpu_table_add(table, "%+.2f%%", growth_percent_of(counts[0], counts[1]));
    else
        gpnpu_table_add(table, "%s", "");
}

static GpnpuTable *new_table(const char *heading) {
    return gpnpu_table_new(heading, "before", "after", "change", "", NULL);
}

static void add_key(GpnpuTable *table, const char *key, const json_t *before, const json_t *after) {
    add_row(table, key, json_object_get(before, key), json_object_get(after, key));
}

static void append_totals(GString *text, const json_t *before, const json_t *after) {
    g_autoptr(GpnpuTable) cycles = new_table("category");
    for (GpnpuCategory category = 0; category < GPNPU_CATEGORY_COUNT; category++)
        add_key(cycles, gpnpu_category_name(category), before, after);
    add_key(cycles, "total", before, after);
    terminal_table(text, cycles);

    const json_t *bytes_before = json_object_get(before, "ExtBytes");
    const json_t *bytes_after = json_object_get(after, "ExtBytes");
    if (!bytes_before || !bytes_after)
        return;
    g_autoptr(GpnpuTable) bytes = new_table("external bytes");
    add_key(bytes, "LOAD", bytes_before, bytes_after);
    add_key(bytes, "STORE", bytes_before, bytes_after);
    terminal_table(text, bytes);
}

static void append_regions(GString *text, json_t *before, json_t *after) {
    g_autoptr(json_t) names = json_copy(after);
    json_object_update_missing(names, before);
    g_autoptr(GpnpuTable) table = new_table("region");
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at))
        add_key(table, json_object_iter_key(at), before, after);
    terminal_table(text, table);
}

static void append_side(GString *text, const char *label, const char *path, const json_t *side) {
    const char *warmth = json_is_true(json_object_get(side, "warm")) ? ", a warm step" : "";
    if (json_object_get(side, "run_id"))
        terminal_line(text, "%-6s  %s, run %" PRId64 "%s", label, path, row_integer(side, "run_id"),
                      warmth);
    else
        terminal_line(text, "%-6s  %s%s", label, path, warmth);
}

char *gpnpu_profile_diff(GpnpuDiffSide before, GpnpuDiffSide after, double *growth_percent,
                         GError **error) {
    g_autoptr(json_t) old = load_side(before, error);
    g_autoptr(json_t) new = old ? load_side(after, error) : NULL;
    if (!new)
        return NULL;
    GString *text = g_string_new(NULL);
    append_side(text, "before", before.path, old);
    append_side(text, "after", after.path, new);
    append_totals(text, old, new);
    json_t *old_regions = json_object_get(old, "regions");
    json_t *new_regions = json_object_get(new, "regions");
    if (json_is_object(old_regions) && json_is_object(new_regions))
        append_regions(text, old_regions, new_regions);
    *growth_percent = growth_percent_of(row_number(old, "total"), row_number(new, "total"));
    return g_string_free(text, FALSE);
}
