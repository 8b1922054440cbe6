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

typedef struct {
    char *path, *ranges_path;
    GpnpuModel *model;
    GPtrArray *runs; /* four, uniform within each input's `range` or else [-1, 1] */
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
/* Scales row r of the first input by 2^-(r % 16), in every run. */
void bench_fade_rows(const Bench *bench, int64_t row_length);

void bench_quantise(Bench *bench);
/* Fails unless quantising is refused with a message that holds `part`. */
void bench_refuses(Bench *bench, const char *part);
Node *bench_node(const Bench *bench, const char *name);
int bench_count_maps(const Bench *bench, MapFunction function);
GpnpuProgram *bench_program(const Bench *bench);

typedef struct {
    double decibels, worst;
} Accuracy;

/* Of the first output on the simulator, against the model in floats, over `runs`. */
Accuracy bench_accuracy(const Bench *bench);

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

#endif
