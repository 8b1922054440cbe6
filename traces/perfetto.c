/* A run as a trace in the JSON format that Perfetto and chrome://tracing open. Each core is a
 * process, whose threads are the pipeline and the four DMA engines, with counters for the memory in
 * use. Events on one thread never overlap, as Perfetto demands. Times are the simulated machine's,
 * in the format's microseconds. */
#include "traces/overview.h"

#include <math.h>

enum { PIPELINE_THREAD = 1, FIRST_ENGINE_THREAD = 2 };

typedef struct {
    GString *text;
    double microseconds_a_cycle;
    int64_t track;        /* of the last slice. They come track by track, in order of time. */
    double track_free_us; /* where that slice ends, as a reader works it out */
} Trace;

static int64_t track_of(int64_t core, int thread) {
    return core * 10 + thread;
}

/* Takes `event`. Perfetto keeps process and thread 0 for the idle task, so both count from 1. */
static void add_event(Trace *trace, int64_t core, int thread, json_t *event) {
    json_object_set_new(event, "pid", json_integer(core + 1));
    json_object_set_new(event, "tid", json_integer(track_of(core, thread)));
    g_autofree char *line = json_dumps(event, JSON_COMPACT);
    bool is_first = trace->text->str[trace->text->len - 1] == '[';
    g_string_append_printf(trace->text, "%s\n%s", is_first ? "" : ",", line);
    json_decref(event);
}

static void add_name(Trace *trace, int64_t core, int thread, const char *what, const char *name) {
    add_event(trace, core, thread,
              json_pack("{ss ss s{ss}}", "ph", "M", "name", what, "args", "name", name));
}

static void add_names(Trace *trace, int64_t core, bool warm) {
    static const char *const engines[GPNPU_DMA_COUNT] = {
        "DMA load (OCM to LRM)", "DMA store (LRM to OCM)", "DMA read (external to OCM)",
        "DMA write (OCM to external)"};
    g_autofree char *name = g_strdup_printf("core %d%s", (int)core, warm ? ", warm" : "");
    add_name(trace, core, PIPELINE_THREAD, "process_name", name);
    add_name(trace, core, PIPELINE_THREAD, "thread_name", "pipeline");
    for (int engine = 0; engine < GPNPU_DMA_COUNT; engine++)
        add_name(trace, core, FIRST_ENGINE_THREAD + engine, "thread_name", engines[engine]);
}

/* Perfetto holds whole nanoseconds. Rounding both ends here keeps neighbours from overlapping. */
static double nanoseconds_of(const Trace *trace, const json_t *row, const char *column) {
    return round(1000 * row_number(row, column) * trace->microseconds_a_cycle);
}

/* Perfetto multiplies by 1000 and truncates, so a quotient that is a hair short would start a slice
 * a nanosecond early, inside the one before it. */
static double microseconds(double nanoseconds) {
    double quotient = nanoseconds / 1000;
    return quotient * 1000 < nanoseconds ? nextafter(quotient, INFINITY) : quotient;
}

/* A reader adds the start and the length in floating point, and the sum may be a hair beyond the
 * next start. That start then moves by as much. */
static void add_slice(Trace *trace, int thread, const char *category, json_t *row) {
    double start_ns = nanoseconds_of(trace, row, "start_cycle");
    double start_us = microseconds(start_ns);
    double length_us = microseconds(nanoseconds_of(trace, row, "end_cycle") - start_ns);
    int64_t core = row_integer(row, "core");
    if (trace->track == track_of(core, thread))
        start_us = fmax(start_us, trace->track_free_us);
    trace->track = track_of(core, thread);
    trace->track_free_us = start_us + length_us;
    add_event(trace, core, thread,
              json_pack("{ss ss ss sf sf sO}", "ph", "X", "cat", category, "name",
                        row_text(row, "region"), "ts", start_us, "dur", length_us, "args", row));
}

static void add_counter(Trace *trace, const json_t *span, const char *name, const char *column) {
    add_event(trace, row_integer(span, "core"), PIPELINE_THREAD,
              json_pack("{ss ss sf s{sI}}", "ph", "C", "name", name, "ts",
                        microseconds(nanoseconds_of(trace, span, "start_cycle")), "args", "bytes",
                        (json_int_t)row_integer(span, column)));
}

static void add_regions(GpnpuProfile *profile, Trace *trace, int64_t run) {
    sqlite3_stmt *spans = database_prepare(
        profile,
        "SELECT s.region, core, s.start_cycle, s.end_cycle, compute, mac, data_array, data_ocm,"
        " data_external, peak_lrm_bytes, peak_ocm_bytes FROM region_spans s"
        " JOIN region_cycles USING (run_id, core, region_index)"
        " JOIN region_memory USING (run_id, region_index) WHERE run_id = ?"
        " ORDER BY core, s.start_cycle, s.end_cycle",
        "i", run);
    while (database_step(profile, spans)) {
        g_autoptr(json_t) span = database_current_row(spans);
        add_slice(trace, PIPELINE_THREAD, "region", span);
        add_counter(trace, span, "OCM in use", "peak_ocm_bytes");
        add_counter(trace, span, "LRM in use", "peak_lrm_bytes");
    }
}

static void add_transfers(GpnpuProfile *profile, Trace *trace, int64_t run, GpnpuDmaEngine engine) {
    sqlite3_stmt *transfers = database_prepare(
        profile,
        "SELECT region, core, address, bytes, issue_cycle, start_cycle, end_cycle, wait_cycles"
        " FROM transfers WHERE run_id = ? AND engine = ? ORDER BY core, start_cycle, end_cycle",
        "is", run, gpnpu_dma_engine_name(engine));
    while (database_step(profile, transfers)) {
        g_autoptr(json_t) transfer = database_current_row(transfers);
        add_slice(trace, FIRST_ENGINE_THREAD + (int)engine, "dma", transfer);
    }
}

bool gpnpu_profile_write_perfetto(GpnpuProfile *profile, int64_t run, const char *path,
                                  GError **error) {
    database_begin(profile, GPNPU_PROFILE_READ);
    g_autoptr(json_t) overview = overview_of_run(profile, run);
    int64_t id = row_integer(overview, "id");
    Trace trace = {
        .text = g_string_new("{\"displayTimeUnit\":\"ns\",\"traceEvents\":["),
        .microseconds_a_cycle = 1000 * row_number(overview, "latency_ms") /
                                MAX(row_number(overview, "total_cycles"), 1),
    };
    sqlite3_stmt *cores = database_prepare(
        profile, "SELECT DISTINCT core FROM region_cycles WHERE run_id = ? ORDER BY core", "i", id);
    while (database_step(profile, cores))
        add_names(&trace, sqlite3_column_int(cores, 0), row_integer(overview, "warm"));
    add_regions(profile, &trace, id);
    for (GpnpuDmaEngine engine = 0; engine < GPNPU_DMA_COUNT; engine++)
        add_transfers(profile, &trace, id, engine);
    return database_end_with_file(profile, g_string_append(trace.text, "\n]}\n"), path, error);
}
