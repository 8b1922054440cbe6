/* Reads the directives of a lowering case, and writes them back when they are refreshed.
 *
 * Every directive is a comment of the IR text, so a case is also a model that `gpnpu compile`
 * takes. A comment that looks like a directive but is none is refused: a misspelt check would
 * otherwise pass for ever. */
#include "programs/jobs/lowering/case.h"

#include <inttypes.h>
#include <math.h>

enum { DEFAULT_DECIBELS = 30, BUDGET_SLACK_PERCENT = 3 };

static const char *const directives[LINE_KIND_COUNT] = {
    [LINE_OPTIONS] = "OPTIONS",     [LINE_MODEL] = "MODEL",   [LINE_FLOAT] = "FLOAT",
    [LINE_INPUTS] = "INPUTS",       [LINE_ERROR] = "ERROR",   [LINE_SNR] = "SNR",
    [LINE_AFTER] = "AFTER",         [LINE_CHECK] = "CHECK",   [LINE_CHECK_NEXT] = "CHECK-NEXT",
    [LINE_CHECK_NOT] = "CHECK-NOT", [LINE_LISTING] = "IR",    [LINE_CYCLES] = "CYCLES",
    [LINE_REGION] = "REGION",       [LINE_BUDGET] = "BUDGET", [LINE_PASS] = "PASS"};

void case_free(Case *lowering) {
    if (!lowering)
        return;
    g_free(lowering->path);
    g_strfreev(lowering->texts);
    g_free(lowering->lines);
    g_free(lowering->disabled);
    g_free(lowering->enabled);
    g_free(lowering->pins);
    g_free(lowering->plans);
    g_free(lowering->shapes);
    g_free(lowering->calibration);
    g_free(lowering->inputs);
    g_ptr_array_unref(lowering->strings);
    g_ptr_array_unref(lowering->passes);
    g_free(lowering);
}

static const char *skip_blanks(const char *text) {
    return text + strspn(text, " \t");
}

/* Text that is pasted from a web page has blanks that only look like spaces. One of them in a
 * directive would turn it into a comment. A plain comment may hold them. */
static bool check_blanks(const char *text, GError **error) {
    const char *odd_blank =
        "^([^#]*|[\\p{Zs}\\t]*#(?=[\\p{Zs}\\t]*[A-Z_-]{2,}\\p{Zs}*:).*)(?! )\\p{Zs}";
    return g_str_is_ascii(text) || !g_regex_match_simple(odd_blank, text, 0, 0) ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "has a no-break space, or another such; type a plain one in '%s'", text);
}

static bool classify(CaseLine *line, GError **error) {
    if (!check_blanks(line->text, error))
        return false;
    const char *start = skip_blanks(line->text);
    if (*start != '#')
        return true;
    const char *word = skip_blanks(start + 1);
    size_t length = strspn(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_");
    if (length < 2 || word[length] != ':')
        return true;
    line->value = skip_blanks(word + length + 1);
    for (line->kind = LINE_OPTIONS; line->kind < LINE_KIND_COUNT; line->kind++)
        if (strlen(directives[line->kind]) == length &&
            strncmp(directives[line->kind], word, length) == 0)
            return *line->value || line->kind == LINE_LISTING || line->kind == LINE_CYCLES ||
                   gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: needs a value",
                              directives[line->kind]);
    return gpnpu_fail(error, GPNPU_ERROR_INPUT, "there is no directive %.*s:", (int)MIN(length, 40),
                      word);
}

static bool read_number(const CaseLine *line, double *number, GError **error) {
    char *end;
    *number = g_ascii_strtod(line->value, &end);
    return (*end == '\0' && *number >= 0 && *number < 1e15) ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: needs a plain number", directives[line->kind]);
}

static bool apply_line(Case *lowering, const CaseLine *line, GError **error) {
    double number = INFINITY;
    switch (line->kind) {
    case LINE_OPTIONS: return case_read_options(lowering, line->value, error);
    case LINE_INPUTS: return case_read_inputs(lowering, line->value, error);
    case LINE_BUDGET:
        return g_regex_match_simple("^\\d+[ \\t]+\\S", line->value, G_REGEX_RAW, 0) ||
               gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "BUDGET: needs a plain number and a region's name");
    case LINE_FLOAT: lowering->float_model = line->value; break;
    case LINE_PASS: lowering->tile_pass = line->value; break;
    case LINE_MODEL: lowering->model = line->value; break;
    case LINE_ERROR: lowering->error_text = line->value; break;
    case LINE_SNR:
        if (!g_str_equal(line->value, "exact") && !read_number(line, &number, error))
            return false;
        lowering->least_decibels = number;
        lowering->states_decibels = true;
        break;
    case LINE_CYCLES:
        if (!read_number(line, &number, error))
            return false;
        /* A budget that has not been filled in yet is one that nothing meets. */
        lowering->cycle_budget = MAX((int64_t)number, 1);
        break;
    case LINE_AFTER:
    case LINE_CHECK:
    case LINE_CHECK_NEXT:
    case LINE_CHECK_NOT:
    case LINE_LISTING: g_ptr_array_add(lowering->passes, (char *)line->pass); break;
    default: break;
    }
    return true;
}

/* A switch of the back end has the listing of the pass that it steers, which is the next. */
static const char *listed_as(const char *name) {
    g_autoptr(GArray) passes = gpnpu_compiler_passes();
    for (guint i = 0; i + 1 < passes->len; i++) {
        const GpnpuPass *pass = &g_array_index(passes, GpnpuPass, i);
        if (pass->back_end && pass->optimises && g_str_equal(pass->name, name))
            name = pass[1].name;
    }
    return name;
}

static bool needs_run(const Case *lowering) {
    bool has_budget = lowering->cycle_budget > 0;
    for (int i = 0; i < lowering->line_count; i++)
        has_budget |= lowering->lines[i].kind == LINE_BUDGET;
    return has_budget || lowering->inputs || lowering->float_model || lowering->states_decibels;
}

static bool read_lines(Case *lowering, GError **error) {
    const char *pass = "quantise";
    for (int i = 0; i < lowering->line_count; i++) {
        CaseLine *line = &lowering->lines[i];
        line->text = g_strchomp(lowering->texts[i]);
        bool valid = classify(line, error);
        if (valid && (line->kind == LINE_AFTER || line->kind == LINE_PASS))
            pass = listed_as(line->value);
        line->pass = pass;
        if (!valid || !apply_line(lowering, line, error)) {
            g_prefix_error(error, "%s:%d: ", lowering->path, i + 1);
            return false;
        }
    }
    if (lowering->tile_pass && needs_run(lowering))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "%s: a tile program is not run, so it has no inputs, SNR or cycles",
                          lowering->path);
    g_ptr_array_add(lowering->passes, NULL);
    lowering->options.dump_after = (const char *const *)lowering->passes->pdata;
    return true;
}

Case *case_parse(const char *text, const char *path, GError **error) {
    g_autofree char *trimmed = g_strchomp(g_strdup(text));
    g_autoptr(Case) lowering = g_new0(Case, 1);
    lowering->path = g_strdup(path);
    lowering->texts = g_strsplit(trimmed, "\n", -1);
    lowering->line_count = (int)g_strv_length(lowering->texts);
    lowering->lines = g_new0(CaseLine, lowering->line_count + 1);
    lowering->passes = g_ptr_array_new();
    lowering->strings = g_ptr_array_new_with_free_func(g_free);
    lowering->machine = gpnpu_machine_default();
    lowering->least_decibels = DEFAULT_DECIBELS;
    return read_lines(lowering, error) ? g_steal_pointer(&lowering) : NULL;
}

InputRange case_input_range(const Case *lowering, const char *name) {
    InputRange range = {-1, 1, false};
    size_t length = strlen(name);
    for (int i = 0; i < lowering->line_count; i++) {
        const char *text = skip_blanks(lowering->lines[i].text);
        if (strncmp(text, name, length) != 0 || text[length] != ':')
            continue;
        g_autofree char *definition = g_strndup(text, strcspn(text, "#"));
        char *bounds = strstr(definition, "range=");
        range.whole = strstr(definition, "whole=yes") != NULL;
        if (bounds) {
            range.low = g_ascii_strtod(bounds + strlen("range="), &bounds);
            range.high = g_ascii_strtod(bounds + (*bounds == ','), NULL);
        }
    }
    return range;
}

RegionCycles case_region_line(const CaseLine *line) {
    char *name;
    guint64 cycles = g_ascii_strtoull(line->value, &name, 10);
    return (RegionCycles){name + strspn(name, " \t"), (int64_t)MIN(cycles, G_MAXINT64)};
}

int64_t case_cycles_of(const GArray *regions, const char *pattern) {
    int64_t cycles = -1;
    for (guint i = 0; i < regions->len; i++) {
        const RegionCycles *region = &g_array_index(regions, RegionCycles, i);
        if (g_pattern_match_simple(pattern, region->name))
            cycles = MAX(cycles, 0) + region->cycles;
    }
    return cycles;
}

static int64_t with_slack(int64_t cycles) {
    return cycles + (cycles * BUDGET_SLACK_PERCENT + 99) / 100;
}

static void write_cycles(GString *text, int64_t cycles, const GArray *regions) {
    g_string_append_printf(text, "# CYCLES: %" PRId64 "\n", with_slack(cycles));
    for (guint i = 0; i < regions->len; i++) {
        const RegionCycles *region = &g_array_index(regions, RegionCycles, i);
        g_string_append_printf(text, "# REGION: %" PRId64 " %s\n", region->cycles, region->name);
    }
}

char *case_refreshed(const Case *lowering, GHashTable *listings, int64_t cycles,
                     const GArray *regions) {
    GString *text = g_string_new(NULL);
    g_autoptr(GHashTable) written = g_hash_table_new(g_str_hash, g_str_equal);
    for (const CaseLine *line = lowering->lines; line->text; line++) {
        char **listing = g_hash_table_lookup(listings, line->pass);
        if (line->kind == LINE_LISTING && listing) {
            bool is_first = g_hash_table_add(written, (char *)line->pass);
            for (; is_first && *listing; listing++)
                g_string_append_printf(text, "# IR: %s\n", *listing);
        } else if (line->kind == LINE_CYCLES && regions) {
            write_cycles(text, cycles, regions);
        } else if (line->kind == LINE_BUDGET && regions) {
            const char *pattern = case_region_line(line).name;
            g_string_append_printf(text, "# BUDGET: %" PRId64 " %s\n",
                                   with_slack(case_cycles_of(regions, pattern)), pattern);
        } else if (line->kind != LINE_REGION || !regions) {
            g_string_append_printf(text, "%s\n", line->text);
        }
    }
    return g_string_free(text, FALSE);
}
