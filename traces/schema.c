/* Each version's script takes the tables on from the version before, and a new profile is made by
 * all of them in turn. So an upgraded profile cannot differ from a new one. Views hold nothing, and
 * are simply made again. Whatever users have added stays as it is. */
#include "traces/schema.h"

#include "isa/support/embed.h"

#include <string.h>

ISA_EMBED(schema_version_1, "traces/schema/version-1.sql");
ISA_EMBED(schema_version_2, "traces/schema/version-2.sql");
ISA_EMBED(schema_views, "traces/schema/views.sql");

static const char *const steps[SCHEMA_VERSION] = {schema_version_1, schema_version_2};

static bool creates(const char *script, const char *kind, const char *name) {
    g_autofree char *start = g_strconcat(kind, " ", name, " ", NULL);
    return strstr(script, start) != NULL;
}

bool schema_has(const char *name) {
    bool found = creates(schema_views, "CREATE VIEW", name);
    for (int step = 0; step < SCHEMA_VERSION; step++)
        found |= creates(steps[step], "CREATE TABLE", name) || creates(steps[step], " INDEX", name);
    return found;
}

static void drop_views(GpnpuProfile *profile) {
    g_autoptr(json_t) views =
        database_rows(profile, "SELECT name FROM sqlite_schema WHERE type = 'view'", "");
    for (size_t i = 0; i < json_array_size(views); i++) {
        const char *name = row_text(json_array_get(views, i), "name");
        g_autofree char *drop = g_strconcat("DROP VIEW ", name, NULL);
        if (schema_has(name))
            database_run_script(profile, drop);
    }
}

void schema_upgrade(GpnpuProfile *profile, int version) {
    drop_views(profile);
    for (int step = version; step < SCHEMA_VERSION; step++)
        database_run_script(profile, steps[step]);
    database_run_script(profile, schema_views);
}
