/* Holds what the compiler made against what a case expects, and words the difference.
 *
 * Patterns work as FileCheck's do: each CHECK looks for a line after the previous match, and a
 * CHECK-NOT must find none between the matches on either side of it. */
#include "programs/jobs/lowering/case.h"

#include <gpnpu/text.h>

#include <inttypes.h>

enum { SHOWN_LINES = 24, DIFF_CONTEXT = 2, DIFF_LOOKAHEAD = 200 };

static gboolean renumber_name(const GMatchInfo *match, GString *result, gpointer names) {
    g_autofree char *stem = g_match_info_fetch(match, 1);
    char *name = g_match_info_fetch(match, 0);
    if (!g_hash_table_contains(names, name))
        g_hash_table_insert(names, g_strdup(name),
                            g_strdup_printf("%s~%u", stem, g_hash_table_size(names) + 1));
    g_string_append(result, g_hash_table_lookup(names, name));
    g_free(name);
    return FALSE;
}

char *case_renumber(const char *text) {
    g_autoptr(GRegex) numbered = g_regex_new("([^\\s~]*)~\\d+", G_REGEX_RAW, 0, NULL);
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return g_regex_replace_eval(numbered, text, -1, 0, 0, renumber_name, names, NULL);
}

/* Plain text, in which any blanks match any blanks, with regular expressions in {{ }}. */
static GRegex *compile_pattern(const char *pattern, GError **error) {
    g_autoptr(GString) expression = g_string_new(NULL);
    while (*pattern) {
        const char *end = g_str_has_prefix(pattern, "{{") ? strstr(pattern, "}}") : NULL;
        size_t blanks = strspn(pattern, " \t");
        if (end) {
            end += strspn(end + 2, "}");
            g_string_append_printf(expression, "(?:%.*s)", (int)(end - pattern - 2), pattern + 2);
            pattern = end + 2;
        } else if (blanks) {
            g_string_append(expression, "\\s+");
            pattern += blanks;
        } else {
            g_string_append_printf(expression, "\\x%02x", (unsigned char)*pattern++);
        }
    }
    return g_regex_new(expression->str, G_REGEX_RAW, 0, error);
}

typedef struct {
    const Case *lowering;
    char **listing;
    int position; /* the first line after the last match */
    GString *failure;
} Search;

static void complain(const Search *search, const CaseLine *line, const char *problem, int shown) {
    g_string_append_printf(search->failure, "%s:%d: %s, after %s: %s\n", search->lowering->path,
                           (int)(line - search->lowering->lines) + 1, problem, line->pass,
                           line->value);
    int first = MAX(shown - DIFF_CONTEXT, 0);
    for (int i = first; search->listing[i] && i < first + SHOWN_LINES; i++)
        g_string_append_printf(search->failure, "%c %s\n", i == shown ? '>' : ' ',
                               search->listing[i]);
}

/* The first line from the search's position up to `end` that matches, or -1. */
static int find(const Search *search, const CaseLine *line, int end) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GRegex) pattern = compile_pattern(line->value, &error);
    if (!pattern)
        complain(search, line, error->message, 0);
    for (int i = search->position; pattern && i < end && search->listing[i]; i++)
        if (g_regex_match(pattern, search->listing[i], 0, NULL))
            return i;
    return -1;
}

/* Holds the CHECK-NOT lines in [line, last) against the listing up to `end`. */
static void forbid(const Search *search, const CaseLine *line, const CaseLine *last, int end) {
    for (; line < last; line++) {
        int found = line->kind == LINE_CHECK_NOT ? find(search, line, end) : -1;
        if (found >= 0)
            complain(search, line, "found what must not be there", found);
    }
}

/* Returns the line at which the next listing's directives start. */
static const CaseLine *match_section(Search *search, const CaseLine *line) {
    const CaseLine *unchecked = line;
    bool lost = !search->listing;
    do {
        if (lost || (line->kind != LINE_CHECK && line->kind != LINE_CHECK_NEXT))
            continue;
        bool next = line->kind == LINE_CHECK_NEXT;
        int found = find(search, line, next ? search->position + 1 : G_MAXINT);
        lost = found < 0;
        if (lost) {
            complain(search, line, next ? "not on the next line" : "not found", search->position);
            continue;
        }
        forbid(search, unchecked, line, found);
        unchecked = line;
        search->position = found + 1;
    } while ((++line)->text && line->kind != LINE_AFTER && line->kind != LINE_PASS);
    if (!lost)
        forbid(search, unchecked, line, G_MAXINT);
    return line;
}

/* A check must never pass for want of anything to look at. */
static void require_listings(const Case *lowering, GHashTable *listings, GString *failure) {
    for (const CaseLine *line = lowering->lines; line->text && failure->len == 0; line++) {
        bool looks = line->kind == LINE_CHECK || line->kind == LINE_CHECK_NEXT ||
                     line->kind == LINE_CHECK_NOT || line->kind == LINE_LISTING;
        if (looks && !g_hash_table_contains(listings, line->pass))
            g_string_append_printf(
                failure, "%s:%d: there is nothing to check, since %s does not run in this case\n",
                lowering->path, (int)(line - lowering->lines) + 1, line->pass);
    }
}

void case_match_patterns(const Case *lowering, GHashTable *listings, GString *failure) {
    require_listings(lowering, listings, failure);
    for (const CaseLine *line = lowering->lines; line->text;)
        line = match_section(
            &(Search){lowering, g_hash_table_lookup(listings, line->pass), 0, failure}, line);
}

static bool comes_soon(const char *text, char *const *lines) {
    for (int i = 0; lines[i] && i < DIFF_LOOKAHEAD; i++)
        if (g_str_equal(lines[i], text))
            return true;
    return false;
}

/* Each line marked ' ', '-' or '+'. An old line is gone unless it comes soon among the new. */
static GPtrArray *mark_changes(char *const *old, char *const *new) {
    GPtrArray *marked = g_ptr_array_new_with_free_func(g_free);
    while (*old || *new) {
        if (*old && !comes_soon(*old, new)) {
            g_ptr_array_add(marked, g_strconcat("- ", *old++, NULL));
            continue;
        }
        bool same = *old && g_str_equal(*old, *new);
        g_ptr_array_add(marked, g_strconcat(same ? "  " : "+ ", *new ++, NULL));
        old += same;
    }
    return marked;
}

static void append_diff(GString *text, char *const *old, char *const *new) {
    g_autoptr(GPtrArray) marked = mark_changes(old, new);
    bool skipping = false;
    for (int i = 0; i < (int)marked->len; i++) {
        bool near = false;
        for (int j = MAX(i - DIFF_CONTEXT, 0); j <= i + DIFF_CONTEXT && j < (int)marked->len; j++)
            near |= *(char *)marked->pdata[j] != ' ';
        if (near || !skipping)
            g_string_append_printf(text, "%s\n", near ? (char *)marked->pdata[i] : "  ...");
        skipping = !near;
    }
}

void case_match_listings(const Case *lowering, GHashTable *listings, GString *failure) {
    g_autoptr(GHashTable) compared = g_hash_table_new(g_str_hash, g_str_equal);
    for (const CaseLine *first = lowering->lines; first->text; first++) {
        char **listing = g_hash_table_lookup(listings, first->pass);
        if (first->kind != LINE_LISTING || !listing ||
            !g_hash_table_add(compared, (char *)first->pass))
            continue;
        g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
        for (const CaseLine *line = first; line->text; line++)
            if (line->kind == LINE_LISTING && *line->value && g_str_equal(line->pass, first->pass))
                g_strv_builder_add(builder, line->value);
        g_auto(GStrv) recorded = g_strv_builder_end(builder);
        if (g_strv_equal((const char *const *)recorded, (const char *const *)listing))
            continue;
        g_string_append_printf(failure, "%s:%d: the listing after %s has changed\n", lowering->path,
                               (int)(first - lowering->lines) + 1, first->pass);
        append_diff(failure, recorded, listing);
    }
}

static void add_movement(GpnpuTable *table, const char *name, int64_t before, int64_t now) {
    if (before == now)
        return;
    gpnpu_table_add(table, "%s", name);
    gpnpu_table_add_count(table, before);
    gpnpu_table_add_count(table, now);
    gpnpu_table_add(table, "%+" PRId64, now - before);
}

void case_match_cycles(const Case *lowering, int64_t cycles, const GArray *regions,
                       GString *failure) {
    if (lowering->cycle_budget == 0 || cycles <= lowering->cycle_budget)
        return;
    g_autoptr(GpnpuTable) table = gpnpu_table_new("region", "recorded", "now", "change", NULL);
    g_autofree bool *recorded = g_new0(bool, regions->len + 1);
    for (const CaseLine *line = lowering->lines; line->text; line++) {
        if (line->kind != LINE_REGION)
            continue;
        RegionCycles before = case_region_line(line);
        int64_t now = 0;
        for (guint i = 0; i < regions->len; i++)
            if (g_str_equal(g_array_index(regions, RegionCycles, i).name, before.name)) {
                now = g_array_index(regions, RegionCycles, i).cycles;
                recorded[i] = true;
            }
        add_movement(table, before.name, before.cycles, now);
    }
    for (guint i = 0; i < regions->len; i++) {
        const RegionCycles *region = &g_array_index(regions, RegionCycles, i);
        add_movement(table, region->name, 0, recorded[i] ? 0 : region->cycles);
    }
    g_autofree char *movements = gpnpu_table_text(table);
    g_string_append_printf(failure, "%s: %" PRId64 " cycles, over the budget of %" PRId64 "\n%s",
                           lowering->path, cycles, lowering->cycle_budget, movements);
}

static void complain_of_name(const Case *lowering, const CaseLine *line, const GArray *regions,
                             GString *failure) {
    g_string_append_printf(failure, "%s:%d: no region is called %s; there are:\n", lowering->path,
                           (int)(line - lowering->lines) + 1, case_region_line(line).name);
    for (guint i = 0; i < MIN(regions->len, SHOWN_LINES); i++)
        g_string_append_printf(failure, "  %s\n", g_array_index(regions, RegionCycles, i).name);
    if (regions->len > SHOWN_LINES)
        g_string_append(failure, "  ...\n");
}

void case_match_budgets(const Case *lowering, const GArray *regions, bool names_only,
                        GString *failure) {
    for (const CaseLine *line = lowering->lines; line->text; line++) {
        if (line->kind != LINE_BUDGET)
            continue;
        RegionCycles budget = case_region_line(line);
        int64_t cycles = case_cycles_of(regions, budget.name);
        if (cycles < 0)
            complain_of_name(lowering, line, regions, failure);
        else if (cycles > budget.cycles && !names_only)
            g_string_append_printf(
                failure, "%s:%d: %s takes %" PRId64 " cycles, over its budget of %" PRId64 "\n",
                lowering->path, (int)(line - lowering->lines) + 1, budget.name, cycles,
                budget.cycles);
    }
}
