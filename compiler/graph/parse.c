/* Reads the IR's text form: see docs/ir.md.
 *
 * Each line makes one node, just as it is written, so that a test can hand any graph to a pass. The
 * readers here only work out a shape where the line leaves it out; the verifier judges the rest. */
#include "compiler/graph/text.h"

#include "compiler/graph/build.h"
#include "compiler/graph/feeds.h"
#include "compiler/graph/functions.h"
#include "compiler/graph/statement.h"
#include "compiler/graph/suppression.h"
#include "compiler/graph/view.h"
#include "isa/width_reason.h"

#include <math.h>

typedef struct {
    Graph *graph;
    int64_t constant_elements, most_constant_elements;
    GHashTable *folded; /* the nodes that `canonicalise` will make constants of */

    /* The line in hand. */
    Statement *line;
    const char *kind;
    bool has_shape;
    GpnpuShape shape;
    guint32 seed;
    int input_count;
    Node **inputs;
} Parser;

static char *unescape(Parser *parser, const char *word) {
    char *text = g_uri_unescape_string(word, NULL);
    if (!text)
        statement_fail(parser->line, "'%.40s' has a %% that starts no escape", word);
    return text ? text : g_strdup("");
}

static bool charge_constants(Parser *parser, int64_t count) {
    parser->constant_elements += count;
    if (parser->constant_elements > parser->most_constant_elements)
        statement_fail(parser->line, "the constants have more than %d elements",
                       (int)parser->most_constant_elements);
    return !parser->line->problem;
}

static float *read_values(Parser *parser, const char *text, int64_t count) {
    if (!text || !charge_constants(parser, count))
        return NULL;
    return statement_parse_values(parser->line, text, count, parser->seed++);
}

/* An earlier name or, failing that, a number. */
static Node *read_operand(Parser *parser, const char *word) {
    g_autofree char *name = unescape(parser, word);
    Node *node = graph_find(parser->graph, name);
    if (node && node_elements(node) == 0)
        return statement_fail(parser->line, "%.40s has no elements", word);
    if (node)
        return node;
    char *end;
    float value = (float)g_ascii_strtod(word, &end);
    if (*end || end == word || isnan(value))
        return statement_fail(parser->line, "'%.40s' has not been defined", word);
    return graph_fill(parser->graph, SHAPE_SCALAR, value);
}

static bool read_operands(Parser *parser, int least, int most) {
    GPtrArray *words = parser->line->words;
    parser->input_count = (int)words->len;
    if (parser->input_count < least || parser->input_count > most) {
        statement_fail(parser->line, "%s needs %d operand%s", parser->kind, least,
                       least == 1 ? "" : "s");
        return false;
    }
    parser->inputs = g_renew(Node *, parser->inputs, words->len);
    for (guint i = 0; i < words->len; i++)
        parser->inputs[i] = read_operand(parser, words->pdata[i]);
    return !parser->line->problem;
}

static bool need_shape(Parser *parser) {
    if (!parser->has_shape)
        statement_fail(parser->line, "%s needs a shape, as in 'x: 2x3 = %s ...'", parser->kind,
                       parser->kind);
    return parser->has_shape;
}

static Node *add(Parser *parser, Operation operation, const GpnpuShape *shape) {
    return graph_add(parser->graph, operation, shape, parser->input_count, parser->inputs);
}

static Node *add_view(Parser *parser, const GpnpuShape *shape, const View *view) {
    int depth = 1;
    for (const Node *input = parser->inputs[0]; input->operation == OP_VIEW; input = *input->inputs)
        depth++;
    if (depth > GRAPH_TEXT_MAX_VIEW_DEPTH)
        return statement_fail(parser->line, "views nest more than %d deep",
                              GRAPH_TEXT_MAX_VIEW_DEPTH);
    Node *node = add(parser, OP_VIEW, shape);
    node->view = *view;
    return node;
}

static int read_axis(Parser *parser) {
    int64_t rank = parser->inputs[0]->shape.rank, axis = rank - 1;
    statement_integers(parser->line, "axis", &axis, 1);
    if (axis >= 0 && axis < rank)
        return (int)axis;
    statement_fail(parser->line, "its operand has no such axis");
    return 0;
}

static Node *parse_input(Parser *parser) {
    if (!read_operands(parser, 0, 0) || !need_shape(parser))
        return NULL;
    Node *node = add(parser, OP_INPUT, &parser->shape);
    node->integral = statement_flag(parser->line, "whole");
    return node;
}

static Node *parse_constant(Parser *parser) {
    const char *text = statement_next_word(parser->line);
    if (!read_operands(parser, 0, 0) || !need_shape(parser))
        return NULL;
    int64_t count = gpnpu_shape_elements(&parser->shape);
    bool whole = statement_flag(parser->line, "whole");
    float *values = read_values(parser, text, count);
    for (int64_t i = 0; values && whole && i < count; i++)
        values[i] = rintf(values[i]);
    if (!values)
        return NULL;
    Node *node = graph_constant_take(parser->graph, &parser->shape, values);
    node->rest = read_values(parser, statement_take(parser->line, "rest"), count);
    statement_integers(parser->line, "block", &node->block, 1);
    return node;
}

static Node *parse_view(Parser *parser) {
    if (!read_operands(parser, 1, 1) || !need_shape(parser))
        return NULL;
    View view = view_dense(&parser->shape);
    statement_integers(parser->line, "offset", &view.offset, 1);
    statement_integers(parser->line, "strides", view.strides, parser->shape.rank);
    return add_view(parser, &parser->shape, &view);
}

static Node *parse_reshape(Parser *parser) {
    if (!read_operands(parser, 1, 1) || !need_shape(parser))
        return NULL;
    if (gpnpu_shape_elements(&parser->shape) != node_elements(parser->inputs[0]))
        return statement_fail(parser->line, "a reshape keeps the number of elements");
    View view = view_dense(&parser->shape);
    return add_view(parser, &parser->shape, &view);
}

static Node *parse_transpose(Parser *parser) {
    if (!read_operands(parser, 1, 1))
        return NULL;
    GpnpuShape shape = parser->inputs[0]->shape;
    int64_t given[GPNPU_MAX_RANK] = {0};
    for (int axis = 0; axis < shape.rank; axis++)
        given[axis] = shape.rank - 1 - axis;
    statement_integers(parser->line, "order", given, shape.rank);
    int order[GPNPU_MAX_RANK] = {0};
    unsigned taken = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (given[axis] < 0 || given[axis] >= shape.rank || taken >> given[axis] & 1)
            return statement_fail(parser->line, "order names each axis once");
        order[axis] = (int)given[axis];
        taken |= 1U << order[axis];
    }
    View view = view_transpose(&shape, order);
    return add_view(parser, &shape, &view);
}

static Node *parse_slice(Parser *parser) {
    if (!read_operands(parser, 1, 1))
        return NULL;
    GpnpuShape shape = parser->inputs[0]->shape;
    int axis = read_axis(parser);
    int64_t extent = shape.extents[axis], step = 1;
    statement_integers(parser->line, "step", &step, 1);
    int64_t start = step < 0 ? extent - 1 : 0;
    statement_integers(parser->line, "start", &start, 1);
    if (step == 0 || ABS(step) > extent || start < 0 || start >= extent)
        return statement_fail(parser->line, "the slice's start or step does not fit the axis");
    int64_t most = (step < 0 ? start : extent - 1 - start) / ABS(step) + 1, count = most;
    statement_integers(parser->line, "count", &count, 1);
    if (count > most)
        return statement_fail(parser->line, "the slice runs past the end of the axis");
    View view = view_slice(&shape, axis, start, count, step);
    return add_view(parser, &shape, &view);
}

static Node *parse_concat(Parser *parser) {
    if (!read_operands(parser, 1, GRAPH_MAX_NODES))
        return NULL;
    GpnpuShape shape = parser->inputs[0]->shape;
    int axis = read_axis(parser);
    for (int i = 1; i < parser->input_count; i++)
        shape.extents[axis] += parser->inputs[i]->shape.extents[axis];
    Node *node = add(parser, OP_CONCAT, &shape);
    node->axis = axis;
    return node;
}

static Node *parse_pad(Parser *parser) {
    if (!read_operands(parser, 1, 1))
        return NULL;
    Node *node = add(parser, OP_PAD, &parser->inputs[0]->shape);
    int64_t after[GPNPU_MAX_RANK] = {0};
    statement_integers(parser->line, "before", node->padding.before, node->shape.rank);
    statement_integers(parser->line, "after", after, node->shape.rank);
    statement_float(parser->line, "value", &node->padding.value);
    for (int axis = 0; axis < node->shape.rank; axis++)
        node->shape.extents[axis] += node->padding.before[axis] + after[axis];
    return node;
}

static Node *parse_map(Parser *parser, MapFunction function) {
    if (!read_operands(parser, map_arity(function), map_arity(function)))
        return NULL;
    GpnpuShape shape = parser->shape;
    for (int i = 0; i < parser->input_count; i++)
        if (!shape_broadcast(&shape, &parser->inputs[i]->shape, &shape))
            return statement_fail(parser->line, "the shapes do not broadcast");
    g_autofree char *text = gpnpu_shape_text(&shape);
    statement_parse_shape(parser->line, text, &shape); /* for its limits */
    for (int i = 0; i < parser->input_count; i++) {
        Node *input = parser->inputs[i];
        bool copied = node_is_constant(input) && !gpnpu_shape_equal(&input->shape, &shape);
        if (!charge_constants(parser, copied ? node_elements(input) : 0))
            return NULL;
        parser->inputs[i] = graph_broadcast(parser->graph, input, &shape);
    }
    Node *node = add(parser, OP_MAP, &shape);
    node->function = function;
    return node;
}

static Node *parse_reduce(Parser *parser, Reduction reduction) {
    if (!read_operands(parser, 1, 1))
        return NULL;
    GpnpuShape shape = parser->inputs[0]->shape;
    shape.rank = MAX(shape.rank - 1, 0);
    Node *node = add(parser, OP_REDUCE, parser->has_shape ? &parser->shape : &shape);
    node->reduction = reduction;
    return node;
}

static Node *parse_product(Parser *parser) {
    if (!read_operands(parser, 2, 2))
        return NULL;
    Statement *line = parser->line;
    Operation operation = strcmp(parser->kind, "conv") == 0 ? OP_CONV : OP_MATMUL;
    Product product = product_plain();
    statement_integers(line, "stride", product.stride, 2);
    statement_integers(line, "dilation", product.dilation, 2);
    statement_integers(line, "groups", &product.groups, 1);
    statement_integers(line, "pool", product.pool, 2);
    bool squares = g_hash_table_contains(line->attributes, "squares");
    product.combination = squares ? COMBINE_SQUARES : COMBINE_MAX;
    statement_integers(line, squares ? "squares" : "max", &product.members, 1);
    statement_float(line, "low", &product.low);
    statement_float(line, "high", &product.high);
    const char *problem = product_check(operation, parser->inputs[0], parser->inputs[1], &product);
    if (problem)
        return statement_fail(line, "%s", problem);

    GpnpuShape shape = product_shape(parser->inputs[0], parser->inputs[1], &product);
    int64_t channels = shape.extents[shape.rank - 1];
    product.bias = read_values(parser, statement_take(line, "bias"), channels * product.members);
    product.gain = read_values(parser, statement_take(line, "gain"), channels);
    product.offset = read_values(parser, statement_take(line, "offset"), channels);
    Node *node = add(parser, operation, &shape);
    node->product = product;
    return node;
}

static Node *parse_gather(Parser *parser) {
    if (!read_operands(parser, 2, 2))
        return NULL;
    GpnpuShape shape = parser->inputs[1]->shape;
    if (shape.rank < GPNPU_MAX_RANK)
        shape.extents[shape.rank++] = parser->inputs[0]->shape.extents[1];
    return add(parser, OP_GATHER, &shape);
}

static Node *parse_suppress(Parser *parser) {
    if (!read_operands(parser, SUPPRESS_INPUTS, SUPPRESS_INPUTS))
        return NULL;
    const int64_t *extents = parser->inputs[SUPPRESS_SCORES]->shape.extents;
    Suppression suppression = {extents[1], .floor = -INFINITY};
    statement_integers(parser->line, "most", &suppression.most, 1);
    statement_float(parser->line, "overlap", &suppression.overlap);
    statement_float(parser->line, "floor", &suppression.floor);
    Node *node = add(parser, OP_SUPPRESS,
                     SHAPE(extents[0] * extents[2] * CLAMP(suppression.most, 0, extents[1]) + 1));
    node->suppression = suppression;
    return node;
}

static Node *parse_recurrent(Parser *parser, Cell cell) {
    int count = cell == CELL_RNN ? 3 : 4;
    if (!read_operands(parser, count, count))
        return NULL;
    Recurrence recurrence = {cell, statement_flag(parser->line, "reverse"),
                             statement_flag(parser->line, "keeps_cell")};
    GpnpuShape shape = parser->inputs[0]->shape;
    shape.extents[0] += recurrence.keeps_cell;
    shape.extents[2] /= cell_gates(cell);
    Node *node = add(parser, OP_RECURRENT, &shape);
    node->recurrence = recurrence;
    return node;
}

static Node *parse_quantise(Parser *parser) {
    return read_operands(parser, 1, 1) ? add(parser, OP_QUANTISE, &parser->inputs[0]->shape) : NULL;
}

static Node *parse_operation(Parser *parser) {
    static const struct {
        const char *kind;
        Node *(*parse)(Parser *parser);
    } readers[] = {{"input", parse_input},         {"constant", parse_constant},
                   {"view", parse_view},           {"reshape", parse_reshape},
                   {"transpose", parse_transpose}, {"slice", parse_slice},
                   {"concat", parse_concat},       {"pad", parse_pad},
                   {"conv", parse_product},        {"matmul", parse_product},
                   {"gather", parse_gather},       {"quantise", parse_quantise},
                   {"suppress", parse_suppress}};
    for (size_t i = 0; i < G_N_ELEMENTS(readers); i++)
        if (strcmp(parser->kind, readers[i].kind) == 0)
            return readers[i].parse(parser);
    for (MapFunction function = 0; function < MAP_COUNT; function++)
        if (strcmp(parser->kind, map_name(function)) == 0)
            return parse_map(parser, function);
    for (Reduction reduction = 0; reduction < REDUCE_COUNT; reduction++)
        if (strcmp(parser->kind, reduction_name(reduction)) == 0)
            return parse_reduce(parser, reduction);
    for (Cell cell = CELL_RNN; cell <= CELL_LSTM; cell++)
        if (strcmp(parser->kind, cell_name(cell)) == 0)
            return parse_recurrent(parser, cell);
    return statement_fail(parser->line, "there is no operation '%.40s'", parser->kind);
}

static void read_format(Statement *line, Node *node) {
    double range[2] = {0};
    statement_numbers(line, "range", range, 2);
    if (range[0] > range[1] || fmax(-range[0], range[1]) > G_MAXFLOAT)
        statement_fail(line, "a range is two finite numbers, the lower first");
    node->range[0] = (float)range[0];
    node->range[1] = (float)range[1];
    node->pinned = statement_flag(line, "pinned") || node->operation == OP_QUANTISE;

    GpnpuType type;
    if (!statement_type(line, "format", &type))
        return;
    node->format = gpnpu_format_plain(type, 0);
    int64_t zero = 0, bounds[2] = {node->format.low, node->format.high};
    statement_numbers(line, "scale", &node->format.scale, 1);
    statement_integers(line, "zero", &zero, 1);
    statement_integers(line, "bounds", bounds, 2);
    if (MIN(zero, MIN(bounds[0], bounds[1])) < node->format.low ||
        MAX(zero, MAX(bounds[0], bounds[1])) > node->format.high)
        statement_fail(line, "zero and bounds must fit the format's type");
    node->format.zero_point = (int32_t)zero;
    node->format.low = (int32_t)bounds[0];
    node->format.high = (int32_t)bounds[1];
}

/* "COUNT*GAIN,COUNT*GAIN...", which must fill their axis. */
static void read_parts(Statement *line, Node *node) {
    int64_t axis = node->shape.rank - 1, covered = 0;
    statement_integers(line, "part_axis", &axis, 1);
    const char *text = statement_take(line, "parts");
    g_autoptr(GArray) parts = g_array_new(false, true, sizeof(GpnpuPart));
    for (char *end = (char *)text; end && covered >= 0 && (parts->len == 0 || *end++ == ',');) {
        GpnpuPart part = {.count = g_ascii_strtoll(end, &end, 10)};
        part.gain = *end == '*' ? g_ascii_strtod(end + 1, &end) : 0;
        bool valid = part.count > 0 && part.count <= GRAPH_MAX_ELEMENTS && part.gain > 0 &&
                     isfinite(part.gain) && (*end == ',' || !*end);
        covered = valid ? covered + part.count : -1;
        g_array_append_val(parts, part);
    }
    if (text && (axis < 0 || axis >= node->shape.rank || covered != node->shape.extents[axis])) {
        statement_fail(line, "parts are COUNT*GAIN between commas, and fill their axis");
    } else if (text) {
        node->part_axis = (int)axis;
        node->part_count = (int)parts->len;
        node->parts = g_array_steal(parts, NULL);
    }
}

static void read_width_reason(Statement *line, Node *node) {
    const char *word = statement_take(line, "width_reason");
    if (word && !g_strv_contains(WIDTH_REASON_WORDS, word))
        statement_fail(line, "'%s' is no width_reason", word);
    for (GpnpuWidthReason reason = 0; reason < GPNPU_WIDTH_REASON_COUNT; reason++)
        if (g_strcmp0(word, WIDTH_REASON_WORDS[reason]) == 0)
            node->width_reason = reason;
}

static void read_findings(Statement *line, Node *node) {
    double sensitivity[2] = {0};
    statement_numbers(line, "sensitivity", sensitivity, 2);
    if (!(MIN(sensitivity[0], sensitivity[1]) >= 0 && isfinite(sensitivity[0] + sensitivity[1])))
        statement_fail(line, "sensitivity is two finite numbers, neither negative");
    node->sensitivity = sensitivity[0];
    node->coherence = sensitivity[1];
    statement_numbers(line, "tolerance", &node->tolerance, 1);
    if (!(node->tolerance >= 0 && isfinite(node->tolerance)))
        statement_fail(line, "tolerance is a finite number, and not negative");
    node->mantissas = statement_flag(line, "mantissas");
    if (g_hash_table_contains(line->attributes, "integral"))
        node->integral = statement_flag(line, "integral");
    read_width_reason(line, node);
    read_parts(line, node);
}

static void read_weights(Parser *parser, Node *node) {
    Statement *line = parser->line;
    QuantisedWeights *weights = &node->weights;
    if ((!node_is_product(node) && node->operation != OP_RECURRENT) ||
        !statement_type(line, "weights", &weights->type))
        return;
    if (weights->type != GPNPU_I8 && weights->type != GPNPU_I16)
        statement_fail(line, "weights is i8 or i16");
    if (node->inputs[1]->operation != OP_CONSTANT)
        statement_fail(line, "only constant weights can be quantised");
    int64_t count = node_elements(node->inputs[1]), rows = node_weight_rows(node);
    const char *text = statement_take(line, "weight_values");
    g_autofree float *values = read_values(parser, text ? text : "", count);
    if (!values)
        return;
    GpnpuFormat widest = gpnpu_format_plain(weights->type, 1);
    weights->values = g_new(int16_t, count);
    for (int64_t i = 0; i < count; i++) {
        weights->values[i] = (int16_t)gpnpu_format_encode(&widest, values[i]);
        if ((float)weights->values[i] != values[i])
            statement_fail(line, "weight_values are whole numbers that fit the weights' type");
    }
    weights->scales = g_new0(double, rows);
    statement_numbers(line, "weight_scales", weights->scales, rows);
    for (int64_t row = 0; row < rows; row++)
        if (!(weights->scales[row] > 0 && isfinite(weights->scales[row])))
            statement_fail(line, "weight_scales needs a positive number for each row");
}

static bool is_known(const Parser *parser, const Node *node) {
    return node_is_constant(node) || g_hash_table_contains(parser->folded, node);
}

/* One short line can ask for a constant of any size, so what folding will make counts too. */
static void charge_folding(Parser *parser, Node *node) {
    if ((node_is_product(node) || node->operation == OP_RECURRENT) &&
        node->inputs[1]->operation == OP_VIEW && is_known(parser, node->inputs[1]))
        charge_constants(parser, node_elements(node->inputs[1]));
    bool folds = node->input_count > 0 && node->operation != OP_QUANTISE;
    for (int i = 0; i < node->input_count; i++)
        folds &= is_known(parser, node->inputs[i]);
    if (!folds)
        return;
    g_hash_table_add(parser->folded, node);
    bool repeats =
        node->operation == OP_VIEW && node_elements(node) > node_elements(node_base(node));
    charge_constants(parser, repeats ? 0 : node_elements(node));
}

static void finish_node(Parser *parser, Node *node) {
    g_autoptr(GError) error = NULL;
    read_format(parser->line, node);
    if (parser->line->problem || !node_verify(node, &error)) {
        statement_fail(parser->line, "%s", error ? error->message : "");
        return;
    }
    g_autofree char *shape = gpnpu_shape_text(&node->shape);
    if (parser->has_shape && !gpnpu_shape_equal(&parser->shape, &node->shape))
        statement_fail(parser->line, "the shape comes out as %s", shape);
    node->integral = node_is_integral(node);
    charge_folding(parser, node);
    read_weights(parser, node);
    read_findings(parser->line, node);
    const char *source = statement_take(parser->line, "source");
    g_free(node->source);
    node->source = source ? unescape(parser, source) : g_strdup(node->name);
}

/* NAME[: SHAPE] = KIND OPERAND... KEY=VALUE... */
static void parse_definition(Parser *parser, const char *first) {
    Statement *line = parser->line;
    parser->shape = (GpnpuShape){0};
    parser->has_shape = g_str_has_suffix(first, ":");
    g_autofree char *word = g_strndup(first, strlen(first) - parser->has_shape);
    g_autofree char *name = unescape(parser, word);
    if (parser->has_shape)
        statement_parse_shape(line, statement_next_word(line), &parser->shape);
    if (!*name || strcmp(statement_next_word(line), "=") != 0)
        statement_fail(line, "expected 'NAME = OPERATION ...' or 'output NAME'");
    if (graph_find(parser->graph, name))
        statement_fail(line, "%.40s is defined twice", word);
    parser->kind = statement_next_word(line);
    int64_t seed = g_str_hash(name);
    statement_integers(line, "seed", &seed, 1);
    parser->seed = (guint32)seed;
    Node *node = line->problem ? NULL : parse_operation(parser);
    if (node) {
        graph_rename(parser->graph, node, name);
        finish_node(parser, node);
    }
}

static void parse_feed(Parser *parser, const char *output) {
    const char *word = statement_take(parser->line, "feeds");
    g_autofree char *input = word ? unescape(parser, word) : NULL;
    g_autoptr(GError) error = NULL;
    if (input && !graph_add_feed(parser->graph, output, input, &error))
        statement_fail(parser->line, "%s", error->message);
}

static void parse_position(Parser *parser, GraphOutput *output) {
    const char *word = statement_take(parser->line, "position");
    g_autofree char *name = word ? unescape(parser, word) : NULL;
    guint index = 0;
    if (!name)
        return;
    const Node *input = graph_find(parser->graph, name);
    if (output->feeds != NO_FEED && output->node->shape.rank > 0 &&
        g_ptr_array_find(parser->graph->inputs, input, &index) && node_elements(input) == 1)
        output->position = (int)index;
    else
        statement_fail(parser->line, "a position is an input of one number, and goes with a feed");
}

/* output NAME [= NODE] [feeds=INPUT [position=INPUT]] */
static void parse_output(Parser *parser) {
    const char *word = statement_next_word(parser->line), *tensor = word;
    if (parser->line->words->len == 2 && strcmp(statement_next_word(parser->line), "=") == 0)
        tensor = statement_next_word(parser->line);
    if (parser->line->words->len)
        statement_fail(parser->line, "expected 'output NAME' or 'output NAME = TENSOR'");
    g_autofree char *name = unescape(parser, word);
    g_autofree char *tensor_name = unescape(parser, tensor);
    Node *node = graph_find(parser->graph, tensor_name);
    if (!node) {
        statement_fail(parser->line, "'%.40s' has not been defined", tensor);
        return;
    }
    GArray *outputs = parser->graph->outputs;
    graph_add_output(parser->graph, name, node);
    GraphOutput *output = &g_array_index(outputs, GraphOutput, outputs->len - 1);
    statement_float(parser->line, "mask", &output->mask);
    int64_t place[2] = {0};
    output->is_length = g_hash_table_contains(parser->line->attributes, "length_of");
    statement_integers(parser->line, "length_of", place, 2);
    output->length_of = (int)CLAMP(place[0], -1, INT32_MAX);
    output->length_axis = (int)CLAMP(place[1], -1, INT32_MAX);
    parse_feed(parser, name);
    parse_position(parser, output);
}

static void parse_line(Parser *parser) {
    Statement *line = parser->line;
    const char *first = statement_next_word(line);
    if (strcmp(first, "output") == 0 && line->words->len && strcmp(line->words->pdata[0], "=") != 0)
        parse_output(parser);
    else if (*first || g_hash_table_size(line->attributes))
        parse_definition(parser, first);
    statement_finish(line);
    if (parser->graph->nodes->len > GRAPH_MAX_NODES)
        statement_fail(line, "the graph has more than %d nodes", GRAPH_MAX_NODES);
}

static bool parse_lines(Parser *parser, char *text, int number, const char *file_name,
                        GError **error) {
    for (; text; number++) {
        g_auto(Statement) line;
        statement_init(&line, strsep(&text, "\n"));
        parser->line = &line;
        parse_line(parser);
        parser->line = NULL;
        if (line.problem) {
            g_autofree char *problem = g_strescape(line.problem, NULL);
            return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s:%d: %s", file_name, number, problem);
        }
    }
    return parser->graph->outputs->len > 0 ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: the graph has no 'output' line", file_name);
}

static Graph *parse_text(char *text, int first_line, int factor, const char *file_name,
                         GError **error) {
    g_autoptr(Graph) graph = graph_new();
    graph_set_origin(graph, "operand", NULL);
    g_autoptr(GHashTable) folded = g_hash_table_new(NULL, NULL);
    Parser parser = {.graph = graph,
                     .folded = folded,
                     .most_constant_elements = (int64_t)GRAPH_TEXT_MAX_CONSTANT_ELEMENTS * factor};
    bool parsed = parse_lines(&parser, text, first_line, file_name, error);
    g_free(parser.inputs);
    if (!parsed)
        return NULL;
    graph_set_origin(graph, NULL, NULL);
    graph_tidy(graph);
    return g_steal_pointer(&graph);
}

Graph *graph_parse(const char *bytes, size_t length, const char *file_name, GError **error) {
    if (length > GRAPH_TEXT_MAX_BYTES) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: not a text of at most %d MB", file_name,
                   GRAPH_TEXT_MAX_BYTES >> 20);
        return NULL;
    }
    g_autofree char *text = gpnpu_text_decode(bytes, length, file_name, error);
    return text ? parse_text(text, 1, 1, file_name, error) : NULL;
}

Graph *graph_parse_saved(char *text, int first_line, const char *file_name, GError **error) {
    return parse_text(text, first_line, GRAPH_TEXT_SAVED_FACTOR, file_name, error);
}
