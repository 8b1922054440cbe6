/* A run's result as text, as JSON and as .npy files. */
#ifndef GPNPU_RESULTS_H
#define GPNPU_RESULTS_H

#include <gpnpu/jobs.h>

#include <jansson.h>

/* The index of the first largest element. */
int64_t results_largest(const GpnpuTensor *tensor);

void results_print_text(const GpnpuProgram *program, const GpnpuResult *result);

/* With the float outputs, as "reference", where the result has them. */
void results_print_json(const GpnpuProgram *program, const GpnpuResult *result);
/* A JSON string of any bytes. */
json_t *results_json_string(const char *text);
/* Prints `value` as one line, and frees it. */
void results_print_line(json_t *value);

/* outputs_claim for the files that results_save would write for these GpnpuInputs. */
bool results_claim(const GpnpuJob *job, const GPtrArray *inputs, const char *folder,
                   GError **error);
/* Writes the outputs and captures into a folder of the run's own, within `folder`. */
bool results_save(const GpnpuProgram *program, const GpnpuResult *result, const char *folder,
                  GError **error);

#endif
