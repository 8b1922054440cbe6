/* A model from IR text, with its calibration inputs, that a test quantises and runs. */
#ifndef TESTS_QUANTISE_BENCH_H
#define TESTS_QUANTISE_BENCH_H

#include "compiler/quantised.h"
#include "tests/support/support.h"

#include <math.h>

Suite *gradient_suite(void);
Suite *weights_suite(void);
Suite *exponent_suite(void);
Suite *formats_suite(void);
Suite *ranges_suite(void);
Suite *pipeline_suite(void);
Suite *spans_suite(void);
Suite *parts_suite(void);
Suite *unseen_suite(void);

/* The first runs calibrate, and only the rest are scored. */
enum { BENCH_FIRST_FRESH = 16, BENCH_RUNS = 20 };

typedef struct {
    char *path, *ranges_path;
    GpnpuModel *model;
    GPtrArray *runs, *calibration; /* uniform within each input's `range`, or else [-1, 1] */
    GpnpuCompileOptions options;
    GpnpuObserver observer;
    GString *warnings;
    GpnpuQuantised *quantised;
} Bench;

Bench *bench_new(const char *text);
void bench_free(Bench *bench);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Bench, bench_free)

/* One input of one run, to change. */
GpnpuTensor *bench_input(const Bench *bench, int run, int input);
/* Changes every element of one input, in the runs from `first_run` on. */
typedef float Change(float value, int64_t index);
void bench_change(const Bench *bench, int first_run, int input, Change *change);
/* Scales row r of the first input by 2^-(r % 16), in every run. */
void bench_fade_rows(const Bench *bench, int64_t row_length);

void bench_quantise(Bench *bench);
/* Fails unless quantising is refused with a message that holds `part`. */
void bench_refuses(Bench *bench, const char *part);
Node *bench_node(const Bench *bench, const char *name);
/* The values of one of the model's constants, to be changed before it is quantised. */
float *bench_constant(const Bench *bench, const char *name);
int bench_count_maps(const Bench *bench, MapFunction function);
GpnpuProgram *bench_program(const Bench *bench);

typedef struct {
    double decibels, worst;
    bool saturated;
} Accuracy;

/* Of the first output on the simulator, against the model in floats, over the fresh runs. */
Accuracy bench_accuracy(const Bench *bench);
/* The same for a part of its last axis. */
Accuracy bench_accuracy_of_columns(const Bench *bench, int64_t first, int64_t end);

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

#endif
