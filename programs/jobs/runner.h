/* The loop that running, validating and evaluating share. */
#ifndef GPNPU_JOBS_RUNNER_H
#define GPNPU_JOBS_RUNNER_H

#include "programs/jobs/cursor.h"

/* One run on its way through. */
typedef struct {
    int64_t position;
    GpnpuInput *input;
    GError *error; /* once it is set, the remaining steps are left out */
    Reading reading;
    GpnpuRun run; /* a view of the simulation, with this input's outputs only */
    double host_seconds;
    GPtrArray *reference; /* the float outputs, in the program's order */
    /* The Steps' own, freed with g_free. All the runs of an input share the first. */
    void *extra, *findings;
    GpnpuWindow window;
    int64_t row;        /* or -1 */
    bool ends_input;    /* no other row or window follows */
    bool is_own_stream; /* its input is a clip, which no state may enter or leave */
    bool follows;       /* it takes its state, and a stream its warmth, from the run before */
} Attempt;

typedef struct {
    const char *stage;
    int64_t total;
    bool rows, windows; /* as in a Cursor: an input may then give several attempts */
    /* Sets the next input's position, input and any extra, or returns false after the last. On the
     * caller's thread, like `deliver`. */
    bool (*next)(void *user, Attempt *attempt);
    /* After a good run, on its worker's thread; it may set the attempt's error. May be NULL. */
    void (*examine)(void *user, const Reader *reader, Attempt *attempt);
    /* `record` is NULL where the attempt failed. */
    bool (*deliver)(void *user, const Attempt *attempt, const GpnpuRunRecord *record,
                    GError **error);
    void *user;
} Steps;

bool runner_run(const GpnpuJob *job, const Steps *steps, GError **error);

/* Tells the observer, the steps and the job's caller how one attempt went. */
bool runner_deliver(const GpnpuJob *job, const Steps *steps, Reader *reader,
                    const char *program_hash, const Attempt *attempt, GError **error);

/* Steps for a plain list of inputs, which record each run in the job's profile. Their `user` begins
 * with a RunnerList. */
typedef struct {
    const GpnpuJob *job;
    const GPtrArray *inputs;
    guint taken;
} RunnerList;

bool runner_list_next(void *user, Attempt *attempt);
bool runner_list_deliver(void *user, const Attempt *attempt, const GpnpuRunRecord *record,
                         GError **error);

/* Replaces each input that is fed back with a copy of the output that feeds it. */
void runner_feed_back(const Reader *reader, GpnpuTensor *const *outputs, GPtrArray *inputs);

/* Fails for a program that was compiled without calibration, which nothing may score with. */
bool runner_check_calibrated(const GpnpuJob *job, GError **error);

/* What the records of all the job's runs share. */
GpnpuRunRecord runner_record(const GpnpuJob *job);

/* For messages. */
const char *runner_program_name(const GpnpuJob *job);

/* How many inputs one simulation of `program` takes. */
int runner_batch_size(const GpnpuProgram *program);

/* `run` with only the outputs of the input at `index` in its batch. It owns nothing. */
GpnpuRun runner_view(const GpnpuProgram *program, const GpnpuRun *run, int index);

double runner_seconds_since(int64_t monotonic_microseconds);

#endif
