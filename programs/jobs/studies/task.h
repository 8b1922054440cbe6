/* What an evaluation is for: its trials, and how a program's output answers one. evaluate.c does
 * all the rest, for any task. */
#ifndef GPNPU_JOBS_TASK_H
#define GPNPU_JOBS_TASK_H

#include "programs/jobs/studies/trials.h"

typedef struct Task Task;

/* Starts as zeros. */
struct Task {
    GpnpuStudy study; /* its kind, threshold, score heading and rating */
    TrialList list;
    GArray *tandem_costs; /* behind the rating, or NULL */

    int output;
    /* The numbers that it takes from that output. A long clip's are pooled over its windows. */
    int64_t value_count;
    void (*take_values)(const Task *task, const GpnpuTensor *output, double *values);
    bool gives_index; /* the one value is a class, which cannot be pooled */
    /* Fills in what `result` says of the truth and, unless `values` is NULL, of them. */
    void (*judge)(const Task *task, const Trial *trial, const double *values,
                  const double *float_values, GpnpuTrial *result);
};

/* asvspoof/detector.c */
bool detector_prepare(Task *task, const GpnpuJob *job, const GpnpuEvaluation *evaluation,
                      GError **error);
/* classifier.c */
bool classifier_prepare(Task *task, const GpnpuJob *job, const GpnpuEvaluation *evaluation,
                        GError **error);

/* The least value of a one-number output that means yes: the evaluation's own threshold, or else
 * 0.5 for a probability and 0 for a logit. */
double task_threshold(const GpnpuEvaluation *evaluation, const GpnpuPort *port);

#endif
