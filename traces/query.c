/* Runs a named query, or the user's own SQL, with the parameters that the user typed.
 *
 * A named query is a file of traces/queries/, whose first line is a comment with the question that
 * it answers. A parameter that it wraps in coalesce() has a default; any other must be given. */
#include "isa/support/embed.h"
#include "traces/query_output.h"

#include <errno.h>
#include <gpnpu/text.h>
#include <string.h>

ISA_EMBED(query_hottest_regions, "traces/queries/hottest-regions.sql");
ISA_EMBED(query_headroom, "traces/queries/headroom.sql");
ISA_EMBED(query_utilisation, "traces/queries/utilisation.sql");
ISA_EMBED(query_widths, "traces/queries/widths.sql");
ISA_EMBED(query_stalls, "traces/queries/stalls.sql");
ISA_EMBED(query_nodes, "traces/queries/nodes.sql");
ISA_EMBED(query_hottest_instructions, "traces/queries/hottest-instructions.sql");
ISA_EMBED(query_dma_waits, "traces/queries/dma-waits.sql");
ISA_EMBED(query_dma_efficiency, "traces/queries/dma-efficiency.sql");
ISA_EMBED(query_energy, "traces/queries/energy.sql");
ISA_EMBED(query_power, "traces/queries/power.sql");
ISA_EMBED(query_banks, "traces/queries/banks.sql");
ISA_EMBED(query_memory, "traces/queries/memory.sql");
ISA_EMBED(query_operators, "traces/queries/operators.sql");
ISA_EMBED(query_plans, "traces/queries/plans.sql");
ISA_EMBED(query_overhead, "traces/queries/overhead.sql");
ISA_EMBED(query_formats, "traces/queries/formats.sql");
ISA_EMBED(query_saturation, "traces/queries/saturation.sql");
ISA_EMBED(query_cores, "traces/queries/cores.sql");
ISA_EMBED(query_programs, "traces/queries/programs.sql");
ISA_EMBED(query_mistakes, "traces/queries/mistakes.sql");
ISA_EMBED(query_misclassified, "traces/queries/misclassified.sql");
ISA_EMBED(query_flipped, "traces/queries/flipped.sql");
ISA_EMBED(query_saturated_runs, "traces/queries/saturated-runs.sql");
ISA_EMBED(query_drift, "traces/queries/drift.sql");
ISA_EMBED(query_failures, "traces/queries/failures.sql");
ISA_EMBED(query_smallest_machine, "traces/queries/smallest-machine.sql");

static const struct {
    const char *name, *sql;
} named_queries[] = {
    {"hottest-regions", query_hottest_regions},
    {"operators", query_operators},
    {"plans", query_plans},
    {"headroom", query_headroom},
    {"utilisation", query_utilisation},
    {"widths", query_widths},
    {"stalls", query_stalls},
    {"nodes", query_nodes},
    {"hottest-instructions", query_hottest_instructions},
    {"dma-waits", query_dma_waits},
    {"dma-efficiency", query_dma_efficiency},
    {"energy", query_energy},
    {"power", query_power},
    {"banks", query_banks},
    {"memory", query_memory},
    {"overhead", query_overhead},
    {"formats", query_formats},
    {"saturation", query_saturation},
    {"saturated-runs", query_saturated_runs},
    {"cores", query_cores},
    {"programs", query_programs},
    {"mistakes", query_mistakes},
    {"misclassified", query_misclassified},
    {"flipped", query_flipped},
    {"drift", query_drift},
    {"failures", query_failures},
    {"smallest-machine", query_smallest_machine},
};

char *gpnpu_profile_query_list(void) {
    g_autoptr(GpnpuTable) table = gpnpu_table_new("query", "question", NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(named_queries); i++) {
        const char *question = named_queries[i].sql + strlen("-- ");
        gpnpu_table_add(table, "%s", named_queries[i].name);
        gpnpu_table_add(table, "%.*s", (int)strcspn(question, "\n"), question);
    }
    return gpnpu_table_text(table);
}

static const char *find_sql(GpnpuProfile *profile, const char *name_or_sql) {
    g_autofree char *name = g_strdelimit(g_ascii_strdown(name_or_sql, -1), "_", '-');
    for (size_t i = 0; i < G_N_ELEMENTS(named_queries); i++)
        if (g_str_equal(named_queries[i].name, name))
            return named_queries[i].sql;
    if (!strpbrk(name, " \t\n("))
        database_fail(profile, "'%s' is neither a named query nor SQL", name_or_sql);
    return name_or_sql;
}

static sqlite3_stmt *prepare_reading(GpnpuProfile *profile, const char *sql) {
    g_autoptr(sqlite3_stmt) statement = NULL;
    g_autoptr(sqlite3_stmt) second = NULL;
    const char *rest = NULL;
    if (profile->failure ||
        !database_check(profile,
                        sqlite3_prepare_v2(profile->connection, sql, -1, &statement, &rest)) ||
        !database_check(profile, sqlite3_prepare_v2(profile->connection, rest, -1, &second, NULL)))
        return NULL;
    if (!statement || second)
        database_fail(profile, "a query is exactly one statement");
    else if (!sqlite3_stmt_readonly(statement) || !sqlite3_column_count(statement))
        database_fail(profile, "a query may only read");
    return profile->failure ? NULL : g_steal_pointer(&statement);
}

/* An address such as 0x00010000, or a name such as 007 or inf, must stay the text that it is. */
static bool parse_decimal(const char *text, double *number) {
    char *end = NULL;
    *number = g_ascii_strtod(text, &end);
    bool is_padded = text[0] == '0' && g_ascii_isdigit(text[1]);
    return end != text && !*end && !text[strspn(text, "0123456789+-.eE")] && !is_padded;
}

static void bind_parameter(GpnpuProfile *profile, sqlite3_stmt *statement, const char *assignment) {
    int name_length = (int)strcspn(assignment, "=");
    g_autofree char *name = g_strdup_printf(":%.*s", name_length, assignment);
    int index = sqlite3_bind_parameter_index(statement, name);
    if (!index || !assignment[name_length]) {
        database_fail(profile, "'%s' does not set a parameter of the query as NAME=VALUE",
                      assignment);
        return;
    }
    const char *value = assignment + name_length + 1;
    double number = 0;
    gint64 integer = 0;
    bool is_number = parse_decimal(value, &number);
    if (is_number && g_ascii_string_to_signed(value, 10, G_MININT64, G_MAXINT64, &integer, NULL))
        sqlite3_bind_int64(statement, index, integer);
    else if (is_number)
        sqlite3_bind_double(statement, index, number);
    else if (g_str_has_suffix(name, "_ms"))
        database_fail(profile, "%s must be a plain number of milliseconds", assignment);
    else
        sqlite3_bind_text(statement, index, value, -1, SQLITE_STATIC);
}

/* What the last of `parameters` that sets `name` sets it to, or NULL. */
static const char *find_value(const char *const *parameters, const char *name) {
    const char *value = NULL;
    for (; parameters && *parameters; parameters++)
        if (g_str_has_prefix(*parameters, name) && (*parameters)[strlen(name)] == '=')
            value = *parameters + strlen(name) + 1;
    return value;
}

static void bind_parameters(GpnpuProfile *profile, sqlite3_stmt *statement,
                            const char *const *parameters) {
    for (size_t i = 0; parameters && parameters[i]; i++)
        bind_parameter(profile, statement, parameters[i]);
    for (int index = 1; index <= sqlite3_bind_parameter_count(statement); index++) {
        const char *name = sqlite3_bind_parameter_name(statement, index);
        name = name ? name + 1 : "?";
        g_autofree char *with_default = g_strdup_printf("coalesce(:%s,", name);
        if (!strstr(sqlite3_sql(statement), with_default) && !find_value(parameters, name))
            database_fail(profile, "the query needs %s=VALUE", name);
    }
}

/* A named query would find no rows for a run or study that is not there, which reads as good news.
 */
static void check_ids(GpnpuProfile *profile, const char *const *parameters) {
    static const struct {
        const char *name, *sql;
    } ids[] = {{"run", "SELECT count(*) FROM run_log WHERE id = ?"},
               {"study", "SELECT count(*) FROM studies WHERE id = ?"}};
    for (size_t i = 0; i < G_N_ELEMENTS(ids); i++) {
        const char *value = find_value(parameters, ids[i].name);
        if (value && !database_integer(profile, ids[i].sql, "s", value))
            database_fail(profile, "holds no %s %s", ids[i].name, value);
    }
}

bool gpnpu_profile_query(GpnpuProfile *profile, const char *name_or_sql,
                         const char *const *parameters, GpnpuQueryFormat format, FILE *stream,
                         GError **error) {
    database_begin(profile, GPNPU_PROFILE_READ);
    const char *sql = find_sql(profile, name_or_sql);
    g_autoptr(sqlite3_stmt) statement = prepare_reading(profile, sql);
    g_autoptr(GString) rest = g_string_new(NULL);
    if (statement) {
        bind_parameters(profile, statement, parameters);
        if (sql != name_or_sql)
            check_ids(profile, parameters);
        query_output_write(profile, statement, format, rest, stream);
        sqlite3_reset(statement);
    }
    if (!database_end(profile, error))
        return false;
    (void)fputs(rest->str, stream);
    return (fflush(stream) == 0 && !ferror(stream)) ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "cannot write the rows: %s", g_strerror(errno));
}
