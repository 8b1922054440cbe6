/* Runs of sample.s on the real simulator, and a plain SQLite connection to check profiles with. */
#include "tests/traces/sample.h"

#include <gpnpu/assembly.h>
#include <sqlite3.h>

Sample *sample_run(int extra_repeats, const char *setting, bool detail) {
    g_autoptr(GError) error = NULL;
    GpnpuMachine machine = gpnpu_machine_default();
    ck_assert(!setting || gpnpu_machine_assign(&machine, setting, NULL));
    g_autofree char *source = support_source_path("tests/traces/sample.s");
    Sample *sample = g_new0(Sample, 1);
    sample->program = gpnpu_assemble_file(source, &machine, &error);
    ck_assert_no_error(error);
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(sample->program, NULL, &error);
    ck_assert_no_error(error);

    g_autoptr(GpnpuTensor) input =
        gpnpu_tensor_new(&gpnpu_program_input(sample->program, 0)->shape);
    input->data[0] = (float)extra_repeats;
    input->data[1] = -7;
    GpnpuRunOptions options = {.record_instructions = detail, .record_transfers = detail};
    sample->run =
        gpnpu_simulator_run(simulator, (const GpnpuTensor *[]){input}, 1, &options, &error);
    ck_assert_no_error(error);
    sample->record = (GpnpuRunRecord){
        .program = sample->program, .program_name = "sample.elf", .input = "x", .run = sample->run};
    return sample;
}

void sample_free(Sample *sample) {
    gpnpu_run_free(sample->run);
    gpnpu_program_free(sample->program);
    g_free(sample);
}

char *sample_path(const char *name) {
    g_autofree char *folder = support_scratch_folder();
    return g_build_filename(folder, name, NULL);
}

GpnpuProfile *sample_open(const char *path) {
    g_autoptr(GError) error = NULL;
    GpnpuProfile *profile = gpnpu_profile_open(path, GPNPU_PROFILE_APPEND, &error);
    ck_assert_no_error(error);
    return profile;
}

void sample_record(const char *path, const Sample *sample) {
    g_autoptr(GpnpuProfile) profile = sample_open(path);
    g_autoptr(GError) error = NULL;
    gpnpu_profile_add_run(profile, &sample->record, &error);
    ck_assert_no_error(error);
}

char *sample_profile(int extra_repeats, const char *setting, bool detail) {
    char *path = sample_path("profile.db");
    g_autoptr(Sample) sample = sample_run(extra_repeats, setting, detail);
    sample_record(path, sample);
    return path;
}

static int append_row(void *user, int count, char **values, G_GNUC_UNUSED char **names) {
    GString *text = user;
    for (int i = 0; i < count; i++)
        g_string_append_printf(text, "%s%s",
                               i           ? "|"
                               : text->len ? " "
                                           : "",
                               values[i] ? values[i] : "NULL");
    return 0;
}

char *sample_sql(const char *path, const char *sql) {
    sqlite3 *connection = NULL;
    ck_assert_int_eq(sqlite3_open(path, &connection), SQLITE_OK);
    sqlite3_busy_timeout(connection, 60000);
    GString *text = g_string_new(NULL);
    int status = sqlite3_exec(connection, sql, append_row, text, NULL);
    ck_assert_msg(status == SQLITE_OK, "%s: %s", sql, sqlite3_errmsg(connection));
    sqlite3_close(connection);
    return g_string_free(text, FALSE);
}

char *sample_query(GpnpuProfile *profile, const char *query, const char *parameter,
                   GpnpuQueryFormat format, GError **error) {
    g_autofree char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    bool done = gpnpu_profile_query(profile, query, (const char *[]){parameter, NULL}, format,
                                    stream, error);
    ck_assert_int_eq(fclose(stream), 0);
    return done ? g_steal_pointer(&text) : NULL;
}
