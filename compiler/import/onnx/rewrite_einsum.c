/* Einsum. Every axis gets a one-character label: a letter of the equation, or a digit where "..."
 * stands for it. The operands are then multiplied two at a time, each pair transposed into stacks
 * of matrices, and an axis is summed over once nothing further on has its label. */
#include "compiler/import/onnx/rewrite.h"

enum { MAX_OPERANDS = 8 };
/* An ellipsis of n axes takes the last n, so that those of two operands line up from the end. */
static const char ELLIPSIS_LABELS[GPNPU_MAX_RANK + 1] = "0123456789";

typedef struct {
    Value *value;
    const char *labels; /* one for each axis, all different */
} Term;

/* The labels that are in `set`, or those that are not. */
static const char *sift(Arena *arena, const char *labels, const char *set, bool inside) {
    char *kept = arena_allocate(arena, strlen(labels) + 1);
    for (char *end = kept; *labels; labels++)
        if ((strchr(set, *labels) != NULL) == inside)
            *end++ = *labels;
    return kept;
}

/* Puts the axes in `order`, and sums over those that it leaves out. */
static Value *arrange(Term term, const char *order) {
    Arena *arena = term.value->importer->arena;
    const char *all = arena_printf(arena, "%s%s", order, sift(arena, term.labels, order, false));
    int axes[GPNPU_MAX_RANK] = {0};
    for (int axis = 0; all[axis]; axis++)
        axes[axis] = (int)(strchr(term.labels, all[axis]) - term.labels);
    Value *turned = value_transpose(term.value, axes);
    GpnpuShape shape = turned->shape;
    shape.rank = (int)strlen(order);
    return value_reshape(
        value_reduce(REDUCE_SUM, turned, axis_range(shape.rank, turned->shape.rank)), &shape);
}

/* Merges the axes from `first_row` on into two, which part at `first_column`. */
static Value *as_matrices(const Value *x, int first_row, int first_column) {
    GpnpuShape shape = x->shape;
    shape.rank = first_row;
    importer_append_axis(x->importer, &shape, value_span(x, first_row, first_column));
    importer_append_axis(x->importer, &shape, value_span(x, first_column, x->shape.rank));
    return value_reshape(x, &shape);
}

static Term contract(Term left, Term right, const char *needed) {
    Importer *importer = left.value->importer;
    Arena *arena = importer->arena;
    const char *shared = sift(arena, left.labels, right.labels, true);
    const char *batch = sift(arena, shared, needed, true);
    const char *summed = sift(arena, shared, needed, false);
    const char *rows = sift(arena, sift(arena, left.labels, shared, false), needed, true);
    const char *columns = sift(arena, sift(arena, right.labels, shared, false), needed, true);
    Value *x = arrange(left, arena_printf(arena, "%s%s%s", batch, rows, summed));
    Value *y = arrange(right, arena_printf(arena, "%s%s%s", batch, summed, columns));

    int batch_end = (int)strlen(batch);
    int rows_end = batch_end + (int)strlen(rows);
    int summed_end = batch_end + (int)strlen(summed);
    Value *product =
        value_matmul(as_matrices(x, batch_end, rows_end), as_matrices(y, batch_end, summed_end));
    GpnpuShape shape = product->shape;
    shape.rank = batch_end;
    importer_append_axes(importer, &shape, &x->shape, batch_end, rows_end);
    importer_append_axes(importer, &shape, &y->shape, summed_end, y->shape.rank);
    return (Term){value_reshape(product, &shape),
                  arena_printf(arena, "%s%s%s", batch, rows, columns)};
}

/* The labels of one term of the equation, whose ellipsis, if any, stands for `unnamed` axes. */
static const char *read_labels(const Call *call, const char *text, int unnamed) {
    Arena *arena = call->importer->arena;
    const char *dots = strstr(text, "...");
    const char *labels =
        dots ? arena_printf(arena, "%.*s%s%s", (int)(dots - text), text,
                            ELLIPSIS_LABELS + GPNPU_MAX_RANK - MAX(unnamed, 0), dots + 3)
             : text;
    for (const char *label = labels; *label; label++)
        if (!g_ascii_isalnum(*label))
            CALL_UNSUPPORTED(call, "the term '%s' is not one letter for each axis", text);
    return labels;
}

/* With no arrow, the result has the ellipsis, and then the letters that occur once, sorted. */
static const char *implied_result(Arena *arena, const char *labels) {
    char *result = arena_allocate(arena, strlen(labels) + 1);
    char *end = result;
    for (int label = '0'; label <= 'z'; label++) {
        const char *first = strchr(labels, label);
        if (first && (g_ascii_isdigit(label) || !strchr(first + 1, label)))
            *end++ = (char)label;
    }
    return result;
}

static char **split(Arena *arena, const char *text, const char *separator, int most) {
    return arena_keep(arena, g_strsplit(text, separator, most), (GDestroyNotify)g_strfreev);
}

/* Axes with the same label become one, which steps along them all. */
static Term take_diagonals(const Call *call, Term term) {
    const GpnpuShape *whole = &term.value->shape;
    char *labels = arena_allocate(call->importer->arena, (size_t)whole->rank + 1);
    GpnpuShape shape = {0};
    View view = {0};
    for (int axis = 0; axis < whole->rank; axis++) {
        if (!strchr(labels, term.labels[axis])) {
            labels[shape.rank] = term.labels[axis];
            shape.extents[shape.rank++] = whole->extents[axis];
        }
        ptrdiff_t place = strchr(labels, term.labels[axis]) - labels;
        if (shape.extents[place] != whole->extents[axis])
            CALL_INVALID(call, "the axes called '%c' differ in extent", term.labels[axis]);
        view.strides[place] += value_span(term.value, axis + 1, whole->rank);
    }
    return (Term){value_view(term.value, &shape, &view), labels};
}

/* Fills in a term for each input, and returns the labels of the result. */
static const char *read_equation(const Call *call, Term *terms) {
    Arena *arena = call->importer->arena;
    const Attribute *equation = call_attribute(call, "equation");
    if (!equation || !equation->text)
        CALL_INVALID(call, "its equation is missing");
    char **sides = split(arena, sift(arena, equation->text, " ", false), "->", 2);
    /* The term of a scalar is empty, and splitting an empty text would give no term. */
    char **texts = split(arena, arena_printf(arena, "%s,", sides[0] ? sides[0] : ""), ",", 0);
    if ((int)g_strv_length(texts) - 1 != call->input_count || call->input_count < 1)
        CALL_INVALID(call, "its equation needs a term for each input");
    const char *all = "";
    int most_unnamed = 0;
    for (int index = 0; index < call->input_count; index++) {
        Value *x = call_input(call, index);
        int unnamed = x->shape.rank - (int)strlen(sift(arena, texts[index], ".", false));
        terms[index] = (Term){x, read_labels(call, texts[index], unnamed)};
        if ((int)strlen(terms[index].labels) != x->shape.rank)
            CALL_INVALID(call, "the term '%s' does not suit a tensor of %s", texts[index],
                         importer_shape_text(call->importer, &x->shape));
        most_unnamed = MAX(most_unnamed, unnamed);
        all = arena_printf(arena, "%s%s", all, terms[index].labels);
        terms[index] = take_diagonals(call, terms[index]);
    }
    const char *result = sides[0] && sides[1] ? read_labels(call, sides[1], most_unnamed)
                                              : implied_result(arena, all);
    if (*sift(arena, result, all, false))
        CALL_INVALID(call, "its result has an axis that no input has");
    for (const char *label = result; *label; label++)
        if (strchr(label + 1, *label))
            CALL_INVALID(call, "its result has an axis twice");
    return result;
}

Value *rewrite_einsum(Call *call) {
    if (call->input_count > MAX_OPERANDS)
        CALL_UNSUPPORTED(call, "it has more than %d inputs", MAX_OPERANDS);
    Term terms[MAX_OPERANDS] = {0};
    const char *result = read_equation(call, terms);
    for (int next = 1; next < call->input_count; next++) {
        const char *needed = result;
        for (int later = next + 1; later < call->input_count; later++)
            needed = arena_printf(call->importer->arena, "%s%s", needed, terms[later].labels);
        terms[0] = contract(terms[0], terms[next], needed);
    }
    return arrange(terms[0], result);
}
