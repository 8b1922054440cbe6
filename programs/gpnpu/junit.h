/* The results of lowering cases as JUnit's XML, which CI services show. */
#ifndef GPNPU_JUNIT_H
#define GPNPU_JUNIT_H

#include "outputs.h"

#include <gpnpu/lowering.h>

extern const OutputKind output_junit;

/* Appends one case's element to `cases`. */
void junit_add(GString *cases, const char *path, const GpnpuCaseResult *result);
bool junit_save(const GString *cases, guint count, guint failures, const char *path,
                GError **error);

#endif
