/* A run's result as text and as JSON. */
#ifndef GPNPU_RESULTS_H
#define GPNPU_RESULTS_H

#include <gpnpu/jobs.h>

#include <jansson.h>

/* The index of the first largest element. */
int64_t results_largest(const GpnpuTensor *tensor);

/* An integer is given in full. */
void results_append_value(GString *text, const GpnpuTensor *tensor, int64_t index);
/* The input's name, with the window's time where there are several. The caller frees it. */
char *results_name(const GpnpuResult *result);

void results_print_text(const GpnpuProgram *program, const GpnpuResult *result);

/* With the float outputs, as "reference", where the result has them. The windows of a clip share
 * one line. */
bool results_print_json(const GpnpuProgram *program, const GpnpuResult *result, GError **error);
/* A JSON string of any bytes. */
json_t *results_json_string(const char *text);
/* Prints `value` as one line, and frees it. */
void results_print_line(json_t *value);

#endif
