/* The terminal report: a run's headline figures, and bars by category and by region. Each category
 * has a character of its own, so a stacked bar reads without colour, and in a log file. */
#include "traces/overview.h"
#include "traces/study.h"
#include "traces/terminal.h"

#include <inttypes.h>
#include <math.h>

enum { BAR_WIDTH = 32, REGIONS_SHOWN = 48, SATURATIONS_SHOWN = 5 };

static const char *const shades[GPNPU_CATEGORY_COUNT] = {
    [GPNPU_CATEGORY_COMPUTE] = "▓",       [GPNPU_CATEGORY_MAC] = "█",
    [GPNPU_CATEGORY_DATA_ARRAY] = "▒",    [GPNPU_CATEGORY_DATA_OCM] = "░",
    [GPNPU_CATEGORY_DATA_EXTERNAL] = "·",
};

static double share(double part, double whole) {
    return whole > 0 ? CLAMP(part / whole, 0, 1) : 0;
}

/* Adds a cell with a bar of the categories from `first` to `last`, in which `full_cycles` would
 * take the whole width. */
static void add_bar(GpnpuTable *table, const json_t *row, GpnpuCategory first, GpnpuCategory last,
                    double full_cycles) {
    g_autoptr(GString) bar = g_string_new(NULL);
    double cycles = 0;
    long drawn = 0;
    for (GpnpuCategory category = first; category <= last; category++) {
        cycles += row_number(row, gpnpu_category_name(category));
        for (; drawn < lround(BAR_WIDTH * share(cycles, full_cycles)); drawn++)
            g_string_append(bar, shades[category]);
    }
    gpnpu_table_add(table, "%s", bar->str);
}

/* A run that version 1 of the profile recorded has none of these. */
static void append_silicon(GString *text, const json_t *run) {
    g_autofree char *waits = gpnpu_text_count(row_integer(run, "bank_wait_cycles"));
    if (row_integer(run, "bank_wait_cycles"))
        terminal_line(text, "Bank conflicts   %s cycles added to transfers and accesses", waits);
    if (*row_text(run, "technology"))
        terminal_line(text, "Energy           about %.4g µJ, at %.4g mW on %.3g mm² (%s)",
                      row_number(run, "energy_uj"), row_number(run, "power_mw"),
                      row_number(run, "area_mm2"), row_text(run, "technology"));
}

/* Each line names the latest run of its kind, for --run. */
static void append_steps(GString *text, const json_t *steps) {
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *kind = json_array_get(steps, i);
        g_autofree char *count = gpnpu_text_count(row_integer(kind, "steps"));
        g_autofree char *least = gpnpu_text_count(row_integer(kind, "least_cycles"));
        g_autofree char *most = gpnpu_text_count(row_integer(kind, "most_cycles"));
        terminal_line(text, "%s steps       %s, of %s to %s cycles, such as run %" PRId64,
                      row_integer(kind, "warm") ? "Warm" : "Cold", count, least, most,
                      row_integer(kind, "run_id"));
    }
}

static void append_headline(GpnpuProfile *profile, GString *text, const json_t *run) {
    g_autoptr(json_t) all =
        database_row(profile,
                     "SELECT count(*) AS count, min(total_cycles) AS least,"
                     " max(total_cycles) AS most FROM runs WHERE program_id = ? AND machine_id = ?",
                     "ii", row_integer(run, "program_id"), row_integer(run, "machine_id"));
    g_autofree char *cycles = gpnpu_text_count(row_integer(run, "total_cycles"));
    g_autofree char *bound = gpnpu_text_count(row_integer(run, "lower_bound"));
    g_autofree char *read = gpnpu_text_count(row_integer(run, "external_read_bytes"));
    g_autofree char *written = gpnpu_text_count(row_integer(run, "external_write_bytes"));
    g_autofree char *count = gpnpu_text_count(row_integer(all, "count"));
    g_autofree char *least = gpnpu_text_count(row_integer(all, "least"));
    g_autofree char *most = gpnpu_text_count(row_integer(all, "most"));

    terminal_line(text, "Run %" PRId64 ": %s on %s", row_integer(run, "id"),
                  row_text(run, "program"), row_text(run, "machine"));
    if (row_integer(run, "window_index"))
        terminal_line(text, "Input            %s, from %.2f s", row_text(run, "input"),
                      row_number(run, "start_seconds"));
    else if (*row_text(run, "input"))
        terminal_line(text, "Input            %s", row_text(run, "input"));
    terminal_line(text, "%-16s %s (%.4g ms, %.1f runs a second)",
                  row_integer(run, "warm") ? "Warm cycles" : "Total cycles", cycles,
                  row_number(run, "latency_ms"), row_number(run, "runs_a_second"));
    if (*row_text(run, "simulated_by") && !g_str_equal(row_text(run, "simulated_by"), "fast"))
        terminal_line(text, "Engine           %s", row_text(run, "simulated_by"));
    if (row_integer(run, "cores") > 1)
        terminal_line(text, "Cores            %" PRId64 "; the cycles below are their mean",
                      row_integer(run, "cores"));
    if (row_integer(run, "inferences") > 1)
        terminal_line(text, "Throughput       %.1f inputs a second, one on each core",
                      row_number(run, "inferences") * row_number(run, "runs_a_second"));
    if (row_integer(run, "lower_bound"))
        terminal_line(text, "Lower bound      %s (%s); MAC utilisation %.1f%%", bound,
                      row_text(run, "limited_by"), row_number(run, "utilisation_percent"));
    terminal_line(text, "External bytes   %s read, %s written", read, written);
    append_silicon(text, run);
    if (json_object_get(run, "steps"))
        append_steps(text, json_object_get(run, "steps"));
    else if (row_integer(all, "count") > 1)
        terminal_line(text, "Runs like it     %s, of %s to %s cycles", count, least, most);
    if (!row_integer(run, "calibrated"))
        terminal_line(text, "Compiled without calibration: it has cycles, but no outputs.");
}

/* Saturation that does not matter to the outputs is left to the query. */
static void append_saturations(GString *text, const json_t *run) {
    if (!row_integer(run, "saturated"))
        return;
    g_string_append(text, "\nThe run saturated, so its outputs cannot be trusted. Calibrate on"
                          " inputs like this one.");
    const json_t *saturations = json_object_get(run, "saturations");
    g_autoptr(GpnpuTable) table =
        gpnpu_table_new("tensor", "region", "values", "outputs' SNR", NULL);
    for (size_t i = 0; i < MIN(json_array_size(saturations), SATURATIONS_SHOWN); i++) {
        const json_t *saturation = json_array_get(saturations, i);
        const char *region = row_text(saturation, "region");
        double noise = row_number(saturation, "noise");
        gpnpu_table_add(table, "%s", row_text(saturation, "tensor"));
        gpnpu_table_add(table, "%s", *region ? region : "(an input)");
        gpnpu_table_add_count(table, row_integer(saturation, "saturated_values"));
        if (noise > 0)
            gpnpu_table_add(table, "%.0f dB", -10 * log10(noise));
        else
            gpnpu_table_add(table, "-");
    }
    terminal_table(text, table);
}

static void append_categories(GString *text, const json_t *run) {
    double total = row_number(run, "total_cycles");
    g_autoptr(GpnpuTable) table = gpnpu_table_new("category", "cycles", "share", "", NULL);
    for (GpnpuCategory category = 0; category < GPNPU_CATEGORY_COUNT; category++) {
        const char *name = gpnpu_category_name(category);
        gpnpu_table_add(table, "%s %s", shades[category], name);
        gpnpu_table_add_count(table, row_integer(run, name));
        gpnpu_table_add(table, "%.1f%%", 100 * share(row_number(run, name), total));
        add_bar(table, run, category, category, total);
    }
    terminal_table(text, table);
}

static int compare_descending(const void *first, const void *second) {
    return (*(const int64_t *)first < *(const int64_t *)second) -
           (*(const int64_t *)first > *(const int64_t *)second);
}

static void add_region(GpnpuTable *table, const json_t *region, double total, double largest) {
    gpnpu_table_add(table, "%s", row_text(region, "region"));
    gpnpu_table_add_count(table, row_integer(region, "total"));
    gpnpu_table_add(table, "%.1f%%", 100 * share(row_number(region, "total"), total));
    gpnpu_table_add_count(table, row_integer(region, "lower_bound"));
    gpnpu_table_add(table, "%s", row_text(region, "limited_by"));
    gpnpu_table_add(table, "%.0f%%", row_number(region, "utilisation_percent"));
    if (json_is_number(json_object_get(region, "energy_uj"))) {
        gpnpu_table_add(table, "%.2f", row_number(region, "energy_uj"));
        gpnpu_table_add(table, "%.0f", row_number(region, "power_mw"));
    } else {
        gpnpu_table_add(table, "-");
        gpnpu_table_add(table, "-");
    }
    add_bar(table, region, 0, GPNPU_CATEGORY_COUNT - 1, largest);
}

/* The longest regions, in the order in which they ran. */
static void append_regions(GString *text, const json_t *run) {
    const json_t *regions = json_object_get(run, "regions");
    size_t count = json_array_size(regions);
    if (!count)
        return;
    g_autofree int64_t *sorted = g_new(int64_t, count);
    for (size_t i = 0; i < count; i++)
        sorted[i] = row_integer(json_array_get(regions, i), "total");
    qsort(sorted, count, sizeof *sorted, compare_descending);
    size_t shown = MIN(count, REGIONS_SHOWN);
    int64_t shortest = sorted[shown - 1];
    int ties = 0; /* how many regions of just that length there is room for */
    for (size_t i = 0; i < shown; i++)
        ties += sorted[i] == shortest;

    g_autoptr(GpnpuTable) table =
        gpnpu_table_new("region", "cycles", "share", "bound", "by", "MACs", "µJ", "mW", "", NULL);
    int64_t other_cycles = 0;
    for (size_t i = 0; i < count; i++) {
        const json_t *region = json_array_get(regions, i);
        int64_t cycles = row_integer(region, "total");
        if (cycles > shortest || (cycles == shortest && ties-- > 0))
            add_region(table, region, row_number(run, "total_cycles"), (double)sorted[0]);
        else
            other_cycles += cycles;
    }
    terminal_table(text, table);
    g_autofree char *other_text = gpnpu_text_count(other_cycles);
    if (count > shown)
        terminal_line(text, "and %zu more regions, of %s cycles in all", count - shown, other_text);
}

char *gpnpu_profile_report(GpnpuProfile *profile, int64_t run, GError **error) {
    GString *text = g_string_new(NULL);
    database_begin(profile, GPNPU_PROFILE_READ);
    /* A study in which everything failed has no run, but much to report. */
    bool only_failures = !run && database_integer(profile,
                                                  "SELECT EXISTS (SELECT 1 FROM studies) AND"
                                                  " NOT EXISTS (SELECT 1 FROM run_log)",
                                                  "");
    g_autoptr(json_t) overview = only_failures ? NULL : overview_of_run(profile, run);
    if (overview) {
        append_headline(profile, text, overview);
        append_saturations(text, overview);
        append_categories(text, overview);
        append_regions(text, overview);
    }
    if (only_failures || row_integer(overview, "study_id")) {
        g_autoptr(json_t) study =
            study_figures(profile, row_integer(overview, "study_id"), STUDY_LISTED_ON_TERMINAL);
        g_string_append(text, overview ? "\n" : "");
        study_append_report(text, study);
    }
    return database_end_with_text(profile, text, error);
}
