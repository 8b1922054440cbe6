/* The task of a classifier: which output holds its answer, and which class each label means.
 *
 * Most classifiers give a number for each class, and the greatest wins. Among equals the first
 * does, as with argmax. One that gives a single number gives either the class itself, or the score
 * of class 1 against class 0. */
#include "programs/jobs/reader.h"
#include "programs/jobs/studies/labels.h"
#include "programs/jobs/studies/rows.h"
#include "programs/jobs/studies/task.h"

#include <math.h>
#include <string.h>

/* As a class, for a name that several have. */
enum { AMBIGUOUS = -1 };

static int64_t port_elements(const GpnpuPort *port) {
    return gpnpu_shape_elements(&port->shape);
}

static int choose_output(const GpnpuProgram *program, const char *name, GError **error) {
    if (name)
        return reader_find_port(program->outputs, name, "output", error);
    if (program->outputs->len == 1)
        return 0;
    for (guint index = 0; index < program->outputs->len; index++)
        if (rows_says(gpnpu_program_output(program, index)->name, "logits|logit"))
            return (int)index;
    reader_find_port(program->outputs, "logits", "output", error);
    g_prefix_error(error, "name the output that has the classes, with --output: ");
    return -1;
}

static bool check_output(const GpnpuPort *port, GError **error) {
    bool is_list = port->shape.rank == 0;
    for (int axis = 0; axis < port->shape.rank; axis++)
        is_list |= port->shape.extents[axis] == port_elements(port);
    g_autofree char *shape = gpnpu_shape_text(&port->shape);
    return (is_list && port_elements(port) > 0) ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "output '%s' is %s, and so not one number for each class", port->name, shape);
}

static void take_values(const Task *task, const GpnpuTensor *output, double *values) {
    for (int64_t index = 0; index < task->value_count; index++)
        values[index] = gpnpu_tensor_get(output, index);
}

static GpnpuPrediction predict(const Task *task, const double *values, int truth) {
    if (task->gives_index)
        return (GpnpuPrediction){.predicted = (int)fmax(fmin(values[0], G_MAXINT), -1)};
    if (task->value_count == 1)
        return (GpnpuPrediction){.predicted = values[0] >= task->study.threshold};
    GpnpuPrediction prediction = {.rank = 1};
    for (int index = 0; index < task->value_count; index++) {
        if (values[index] > values[prediction.predicted])
            prediction.predicted = index;
        prediction.rank +=
            values[index] > values[truth] || (values[index] == values[truth] && index < truth);
    }
    return prediction;
}

static void judge(const Task *task, const Trial *trial, const double *values,
                  const double *float_values, GpnpuTrial *result) {
    result->label = trial->label;
    result->true_class = trial->truth;
    if (values)
        result->prediction = predict(task, values, trial->truth);
    if (float_values)
        result->float_prediction = predict(task, float_values, trial->truth);
}

/* macOS spells the accents of a folder's name otherwise than a text editor does. */
static char *normal_name(const char *name) {
    return g_utf8_validate(name, -1, NULL) ? g_utf8_normalize(name, -1, G_NORMALIZE_NFC)
                                           : g_strdup(name);
}

/* `names` has classes by their normal names, which it owns. */
static void add_name(GHashTable *names, const char *name, int class) {
    char *normal = normal_name(name);
    void *known = NULL;
    if (g_hash_table_lookup_extended(names, normal, NULL, &known) &&
        GPOINTER_TO_INT(known) != class)
        class = AMBIGUOUS;
    g_hash_table_insert(names, normal, GINT_TO_POINTER(class));
}

/* A line such as "n01440764 tench" answers to the whole, to its first word and to the rest. */
static bool read_class_names(GHashTable *names, const char *path, int64_t class_count,
                             GError **error) {
    g_autofree char *text = gpnpu_text_load(path, ROWS_MOST_BYTES, error);
    if (!text)
        return false;
    g_autoptr(GHashTable) pieces = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Rows lines = {.rest = text, .separator = '\n'};
    int count = 0;
    for (; rows_next(&lines); count++) {
        const char *name = lines.cells[0];
        g_autofree char *first_word = g_strndup(name, strcspn(name, " \t,"));
        const char *rest = name + strlen(first_word);
        add_name(names, name, count);
        add_name(pieces, first_word, count);
        add_name(pieces, rest + strspn(rest, " \t,"), count);
    }
    GHashTableIter at;
    g_hash_table_iter_init(&at, pieces);
    for (void *piece = NULL, *class = NULL; g_hash_table_iter_next(&at, &piece, &class);)
        if (!g_hash_table_contains(names, piece))
            add_name(names, piece, GPOINTER_TO_INT(class));
    return !class_count || count == class_count ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "%s: names %d classes, one a line, but the program has %d", path, count,
                      (int)class_count);
}

static bool parse_class(const char *label, int *class) {
    double number = 0;
    bool is_whole =
        rows_number(label, &number) && fabs(number) <= G_MAXINT && number == floor(number);
    *class = is_whole ? (int)number : 0;
    return is_whole;
}

/* The first trial whose label is a number, or the first whose label is not; or NULL. */
static const Trial *find_label(const TrialList *list, bool is_number) {
    int class = 0;
    for (guint i = 0; i < trial_list_length(list); i++)
        if (parse_class(trial_list_get(list, i)->label, &class) == is_number)
            return trial_list_get(list, i);
    return NULL;
}

static int compare_names(const void *first, const void *second) {
    return strcmp(*(const char *const *)first, *(const char *const *)second);
}

static bool refuse_label(const TrialList *list, const Trial *trial, const char *cause,
                         GError **error) {
    if (trial->line)
        return rows_refuse(list->origin, trial->line, error, "the class '%s' %s", trial->label,
                           cause);
    return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: the subfolder '%s' %s", list->origin,
                      trial->label, cause);
}

static bool refuse_names(const TrialList *list, const char **names, guint count,
                         int64_t class_count, GError **error) {
    enum { MOST_SHOWN = 20 };
    g_autoptr(GString) shown = g_string_new(NULL);
    for (guint i = 0; i < MIN(count, MOST_SHOWN); i++)
        g_string_append_printf(shown, "%s'%s'", i ? ", " : "", names[i]);
    return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "%s: names %u classes (%s%s), and the output has %d values; give --classes "
                      "FILE, with the program's classes in their order, one a line",
                      list->origin, count, shown->str, count > MOST_SHOWN ? ", ..." : "",
                      (int)class_count);
}

/* torchvision and Keras both number the classes of such a data set in the order of their names.
 * That is of use only where all the classes are here. */
static bool number_in_order(GHashTable *names, const Task *task, const GpnpuObserver *observer,
                            GError **error) {
    const TrialList *list = &task->list;
    if (!find_label(list, false))
        return true;
    if (find_label(list, true))
        return refuse_label(list, find_label(list, false),
                            "is no whole number, as others are; names need --classes FILE", error);
    for (guint i = 0; i < trial_list_length(list); i++)
        add_name(names, trial_list_get(list, i)->label, 0);
    guint count = 0;
    g_autofree const char **sorted = (const char **)g_hash_table_get_keys_as_array(names, &count);
    qsort((void *)sorted, count, sizeof *sorted, compare_names);
    if (count != task->value_count || count == 1)
        return refuse_names(list, sorted, count, task->value_count, error);
    for (guint class = 0; class < count; class ++)
        g_hash_table_insert(names, g_strdup(sorted[class]), GUINT_TO_POINTER(class));
    gpnpu_observer_warn(observer,
                        "the classes are numbered in the order of their names, from '%s' to '%s'; "
                        "--classes FILE gives another",
                        sorted[0], sorted[count - 1]);
    return true;
}

/* `class_count` is 0 where it is not known. */
static bool number_classes(TrialList *list, GHashTable *names, int64_t class_count,
                           GError **error) {
    for (guint i = 0; i < trial_list_length(list); i++) {
        Trial *trial = trial_list_get(list, i);
        g_autofree char *name = normal_name(trial->label);
        void *class = NULL;
        if (g_hash_table_lookup_extended(names, name, NULL, &class)) {
            trial->truth = GPOINTER_TO_INT(class);
            if (trial->truth == AMBIGUOUS)
                return refuse_label(list, trial, "could be any of several in --classes", error);
        } else if (!parse_class(trial->label, &trial->truth)) {
            return refuse_label(list, trial, "is not among those of --classes", error);
        } else if (trial->truth < 0 || (class_count && trial->truth >= class_count)) {
            g_autofree char *cause =
                g_strdup_printf("is not one of the program's, which are numbered from 0 to %d",
                                (int)class_count - 1);
            return refuse_label(list, trial, class_count ? cause : "is negative", error);
        }
    }
    return true;
}

static bool read_subfolders(TrialList *list, const GpnpuJob *job, GError **error) {
    g_autoptr(Reader) reader = reader_for_job(job, error);
    return reader && labels_from_subfolders(list, reader, error);
}

static bool read_labels(TrialList *list, const GpnpuJob *job, const GpnpuEvaluation *evaluation,
                        GError **error) {
    list->origin = evaluation->labels_path ? evaluation->labels_path : evaluation->clip_folder;
    if (!evaluation->labels_path)
        return read_subfolders(list, job, error);
    char *text = trial_list_keep(list, gpnpu_text_load(list->origin, ROWS_MOST_BYTES, error));
    return text &&
           labels_from_table(list, text, evaluation->clip_folder, evaluation->column, error);
}

bool classifier_prepare(Task *task, const GpnpuJob *job, const GpnpuEvaluation *evaluation,
                        GError **error) {
    task->output = choose_output(job->program, evaluation->output, error);
    const GpnpuPort *port =
        task->output < 0 ? NULL : gpnpu_program_output(job->program, task->output);
    if (!port || !check_output(port, error) || !read_labels(&task->list, job, evaluation, error))
        return false;
    if (evaluation->windows == GPNPU_WINDOWS_MIN)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "only a detector has a least window");
    task->value_count = port_elements(port);
    task->gives_index = task->value_count == 1 && port->whole;
    task->take_values = take_values;
    task->judge = judge;
    task->study.kind = GPNPU_STUDY_CLASSIFICATION;
    task->study.threshold = task_threshold(evaluation, port);

    int64_t class_count = task->gives_index ? 0 : MAX(task->value_count, 2);
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    bool has_names = evaluation->classes_path
                         ? read_class_names(names, evaluation->classes_path, class_count, error)
                         : number_in_order(names, task, job->observer, error);
    return has_names && number_classes(&task->list, names, class_count, error) &&
           trial_list_finish(&task->list, evaluation->clip_folder, job->observer, error);
}
