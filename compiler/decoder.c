/* An exported decoder takes the keys and values of all earlier tokens, and returns them with its
 * own appended, so its shapes grow with every step. Here it is imported once, at its longest, and
 * each append becomes a write into a cache of that size, at a position that the device counts. The
 * mask hides the rows beyond.
 *
 * That is only right if the model goes by its mask and positions, and not by its shapes. So it is
 * first imported at a short length too, and both must give the same results there. */
#include "compiler/decoder.h"

#include "compiler/graph/build.h"
#include "compiler/graph/feeds.h"
#include "compiler/graph/reference.h"
#include "compiler/graph/view.h"

#include <gpnpu/model.h>

#include <math.h>

#define PAST_PREFIX "past_key_values"
#define PRESENT_PREFIX "present"

enum { TRIAL_PAST = 2 };
static const double TRIAL_TOLERANCE = 1e-3; /* of the greatest result */

typedef enum { PART_DATA, PART_PAST, PART_MASK, PART_POSITIONS, PART_BRANCH } Part;

typedef struct {
    const ModelFile *file;
    const ImportOptions *options;
    int64_t context;
    GPtrArray *trial_inputs, *trial_outputs; /* GpnpuTensor, in the file's order */
} Decoder;

static void decoder_clear(Decoder *decoder) {
    g_clear_pointer(&decoder->trial_inputs, g_ptr_array_unref);
    g_clear_pointer(&decoder->trial_outputs, g_ptr_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Decoder, decoder_clear)

/* The last free axis behind the batch, or 0. */
static int token_axis(const GpnpuShape *declared) {
    int axis = MAX(declared->rank - 1, 0);
    while (axis > 0 && declared->extents[axis] >= 0)
        axis--;
    return axis;
}

/* A past whose shape the user gives, such as an encoder's, does not grow. */
static Part part_of(const Decoder *decoder, int input) {
    const DeclaredPort *port = model_file_input(decoder->file, input);
    if (g_str_has_prefix(port->name, PAST_PREFIX) && token_axis(&port->shape) > 0)
        return decoder->options->bindings[input].shape ? PART_DATA : PART_PAST;
    if (g_str_equal(port->name, "attention_mask") && token_axis(&port->shape) > 0)
        return PART_MASK;
    if (g_str_equal(port->name, "position_ids") || g_str_equal(port->name, "cache_position"))
        return PART_POSITIONS;
    return g_str_equal(port->name, "use_cache_branch") ? PART_BRANCH : PART_DATA;
}

static GpnpuShape shape_at(const Decoder *decoder, int input, int64_t past) {
    const GpnpuShape *given = decoder->options->bindings[input].shape;
    GpnpuShape shape = model_file_input(decoder->file, input)->shape;
    Part part = part_of(decoder, input);
    if (part == PART_DATA && given)
        return *given;
    if (part == PART_PAST || part == PART_MASK)
        shape.extents[token_axis(&shape)] = past + (part == PART_MASK);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.extents[axis] = shape.extents[axis] < 0 ? 1 : shape.extents[axis];
    return shape;
}

/* For one token after `past` others. */
static Graph *import_at(const Decoder *decoder, int64_t past, ImportOptions options,
                        GError **error) {
    int count = options.binding_count;
    g_autofree InputBinding *bindings = g_new0(InputBinding, count);
    g_autofree GpnpuShape *shapes = g_new(GpnpuShape, count);
    GpnpuTensor yes = {.data = &(float){1}};
    for (int input = 0; input < count; input++) {
        shapes[input] = shape_at(decoder, input, past);
        bindings[input].shape = &shapes[input];
        if (part_of(decoder, input) == PART_BRANCH)
            bindings[input] = (InputBinding){NULL, &shapes[input], &yes, true, true};
    }
    options.bindings = bindings;
    return import_graph(decoder->file, &options, error);
}

/* The trial. */

static int64_t trial_past(const Decoder *decoder) {
    return MIN(TRIAL_PAST, decoder->context - 1);
}

static bool run_as_exported(Decoder *decoder, GError **error) {
    ImportOptions options = *decoder->options;
    options.output_types = NULL;
    g_autoptr(Graph) graph = import_at(decoder, trial_past(decoder), options, error);
    if (!graph)
        return false;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    decoder->trial_inputs = g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_tensor_free);
    for (int input = 0; input < (int)graph->inputs->len; input++) {
        const Node *node = graph->inputs->pdata[input];
        GpnpuTensor *tensor = gpnpu_tensor_new(&node->shape);
        float whole = part_of(decoder, input) == PART_POSITIONS ? (float)trial_past(decoder) : 1;
        for (int64_t index = 0; index < node_elements(node); index++)
            tensor->data[index] =
                node->integral ? whole : (float)g_rand_double_range(random, -1, 1);
        g_ptr_array_add(decoder->trial_inputs, tensor);
    }
    decoder->trial_outputs =
        reference_run(graph, (const GpnpuTensor *const *)decoder->trial_inputs->pdata, NULL, error);
    return decoder->trial_outputs != NULL;
}

/* Turns the shape of a past into that of its cache, which has the tokens' axis first. */
static View tokens_first(GpnpuShape *shape, int axis) {
    int order[GPNPU_MAX_RANK] = {axis};
    for (int place = 1; place < shape->rank; place++)
        order[place] = place <= axis ? place - 1 : place;
    return view_transpose(shape, order);
}

static GPtrArray *trial_inputs_of(const Decoder *decoder, const Graph *graph) {
    GPtrArray *tensors = g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_tensor_free);
    for (int input = 0; input < decoder->options->binding_count; input++) {
        Part part = part_of(decoder, input);
        if (part != PART_DATA && part != PART_PAST)
            continue;
        const GpnpuTensor *given = decoder->trial_inputs->pdata[input];
        GpnpuShape shape = given->shape;
        View source =
            part == PART_PAST
                ? tokens_first(&shape, token_axis(&model_file_input(decoder->file, input)->shape))
                : view_dense(&shape);
        View dense = view_dense(&shape);
        GpnpuTensor *tensor =
            gpnpu_tensor_new(&((Node *)graph->inputs->pdata[tensors->len])->shape);
        view_copy(&shape, tensor->data, &dense, given->data, &source);
        g_ptr_array_add(tensors, tensor);
    }
    GpnpuTensor *position = gpnpu_tensor_new(SHAPE_SCALAR);
    position->data[0] = (float)trial_past(decoder);
    g_ptr_array_add(tensors, position);
    return tensors;
}

static bool are_close(const GpnpuTensor *expected, const GpnpuTensor *found) {
    double peak = 0, worst = 0;
    for (int64_t index = gpnpu_shape_elements(&found->shape); index-- > 0;) {
        peak = fmax(peak, fabsf(expected->data[index]));
        worst = fmax(worst, fabsf(found->data[index] - expected->data[index]));
    }
    return worst <= TRIAL_TOLERANCE * peak;
}

static bool check_as_stream(const Decoder *decoder, const Graph *graph, GError **error) {
    g_autoptr(GPtrArray) inputs = trial_inputs_of(decoder, graph);
    g_autoptr(GPtrArray) outputs =
        reference_run(graph, (const GpnpuTensor *const *)inputs->pdata, NULL, error);
    for (guint index = 0; outputs && index < decoder->trial_outputs->len; index++) {
        const GraphOutput *output = &g_array_index(graph->outputs, GraphOutput, index);
        const GpnpuTensor *expected = decoder->trial_outputs->pdata[index];
        const GpnpuTensor *found = outputs->pdata[index];
        if (output->feeds == NO_FEED &&
            !(gpnpu_shape_equal(&expected->shape, &found->shape) && are_close(expected, found)))
            return gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED,
                              "output '%s' depends on the length of the past itself; the model "
                              "needs an attention_mask and position_ids, and a context no longer "
                              "than any sliding window",
                              output->name);
    }
    return outputs != NULL;
}

/* The rewrite. */

typedef struct {
    Graph *graph;
    GHashTable *heirs;
    Node *position; /* within the context */
    Node *rows;     /* 0, 1, 2... for each of a cache's */
} Closing;

static GraphOutput *present_of(const Graph *graph, const Node *past) {
    g_autofree char *name = g_strconcat(PRESENT_PREFIX, past->name + strlen(PAST_PREFIX), NULL);
    for (guint index = 0; index < graph->outputs->len; index++)
        if (g_str_equal(g_array_index(graph->outputs, GraphOutput, index).name, name))
            return &g_array_index(graph->outputs, GraphOutput, index);
    return NULL;
}

static bool appends_one_token(const Node *present, const Node *past, int axis) {
    return present->operation == OP_CONCAT && present->axis == axis && present->input_count == 2 &&
           present->inputs[0] == past && present->inputs[1]->shape.extents[axis] == 1 &&
           past->user_count == 1;
}

/* Returns the input that takes the place of `past`, or NULL. */
static Node *close_cache(const Closing *closing, Node *past, int axis, GError **error) {
    Graph *graph = closing->graph;
    GraphOutput *output = present_of(graph, past);
    if (!output || !appends_one_token(output->node, past, axis)) {
        gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED,
                   "no output '" PRESENT_PREFIX "%s' just appends a token to input '%s'; if that "
                   "does not grow, give its --shape",
                   past->name + strlen(PAST_PREFIX), past->name);
        return NULL;
    }
    Node *present = output->node;
    g_autofree char *name = g_strdup(past->name);
    graph_set_origin(graph, output->name, present->source);
    graph_rename(graph, past, "past");
    GpnpuShape shape = present->shape;
    tokens_first(&shape, axis);
    Node *cache = graph_input(graph, name, &shape);
    output->node =
        graph_write_row(graph, cache, present->inputs[1], closing->rows, closing->position);
    int order[GPNPU_MAX_RANK];
    for (int place = 0; place < shape.rank; place++)
        order[place] = place == axis ? 0 : place + (place < axis);
    g_hash_table_insert(closing->heirs, present, graph_transpose(graph, output->node, order));
    output->position = 0; /* a cache; which input counts is known once all are in place */
    return cache;
}

static Node *count_up(Graph *graph, int64_t count) {
    g_autofree int32_t *numbers = g_new(int32_t, count);
    for (int32_t index = 0; index < count; index++)
        numbers[index] = index;
    return graph_integers(graph, SHAPE(count), numbers);
}

/* Adds what takes the place of an input to `inputs`, or to the heirs. */
static bool close_input(const Decoder *decoder, const Closing *closing, int index,
                        GPtrArray *inputs, GError **error) {
    Graph *graph = closing->graph;
    Node *input = graph->inputs->pdata[index];
    Part part = part_of(decoder, index);
    if (part == PART_PAST) {
        int axis = token_axis(&model_file_input(decoder->file, index)->shape);
        input = close_cache(closing, input, axis, error);
    }
    if (part == PART_DATA || part == PART_PAST) {
        g_ptr_array_add(inputs, input);
        return input != NULL;
    }
    graph_set_origin(graph, input->name, "");
    Node *heir = closing->position;
    if (part == PART_MASK)
        heir = graph_binary(graph, MAP_LESS, closing->rows,
                            graph_with_scalar(graph, MAP_ADD, heir, 1));
    g_hash_table_insert(closing->heirs, input, graph_broadcast(graph, heir, &input->shape));
    return true;
}

static bool add_feeds(Graph *graph, Node *counter, GError **error) {
    graph_set_origin(graph, "next_position", "");
    graph_add_output(graph, "next_position", graph_with_scalar(graph, MAP_ADD, counter, 1));
    graph_set_origin(graph, "node", "");
    graph_tidy(graph);
    for (guint index = 0; index < graph->outputs->len; index++) {
        GraphOutput *output = &g_array_index(graph->outputs, GraphOutput, index);
        if (output->position == NO_FEED)
            continue;
        g_autofree char *past =
            g_strconcat(PAST_PREFIX, output->name + strlen(PRESENT_PREFIX), NULL);
        output->position = (int)graph->inputs->len - 1;
        if (!graph_add_feed(graph, output->name, past, error))
            return false;
    }
    return graph_add_feed(graph, "next_position", counter->name, error);
}

static bool close_graph(const Decoder *decoder, Graph *graph, GError **error) {
    int old_count = (int)graph->nodes->len;
    graph_set_origin(graph, "position", "");
    Node *counter = graph_input(graph, "position", SHAPE_SCALAR);
    counter->integral = counter->pinned = true;
    counter->format = gpnpu_format_plain(GPNPU_I32, 1);
    g_autoptr(GHashTable) heirs = g_hash_table_new(NULL, NULL);
    Closing closing = {graph, heirs, graph_with_scalar(graph, MAP_MAX, counter, 0), NULL};
    closing.position =
        graph_with_scalar(graph, MAP_MIN, closing.position, (float)(decoder->context - 1));
    closing.rows = count_up(graph, decoder->context);
    g_autoptr(GPtrArray) inputs = g_ptr_array_new();
    for (int index = 0; index < decoder->options->binding_count; index++)
        if (!close_input(decoder, &closing, index, inputs, error))
            return false;
    g_ptr_array_add(inputs, counter);
    g_ptr_array_set_size(graph->inputs, 0);
    g_ptr_array_extend(graph->inputs, inputs, NULL, NULL);
    graph_replace_uses(graph, heirs, 0, old_count);
    return add_feeds(graph, counter, error);
}

static bool check_is_decoder(const Decoder *decoder, GError **error) {
    if (decoder->context < 2 || decoder->context > GPNPU_MAX_CONTEXT)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "a context is from 2 to %d tokens",
                          GPNPU_MAX_CONTEXT);
    for (int input = 0; input < decoder->options->binding_count; input++)
        if (part_of(decoder, input) == PART_PAST)
            return true;
    return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "a context needs inputs " PAST_PREFIX ".* with a free length; export the "
                      "decoder with its past");
}

Graph *decoder_import(const ModelFile *file, const char *path, const ImportOptions *options,
                      int64_t context, GError **error) {
    g_auto(Decoder) decoder = {file, options, .context = context};
    if (!check_is_decoder(&decoder, error)) {
        g_prefix_error(error, "%s: ", path);
        return NULL;
    }
    ImportOptions appending = *options;
    appending.appends_to_caches = true;
    appending.observer = NULL; /* the trial has given any warnings */
    g_autoptr(Graph) graph = run_as_exported(&decoder, error)
                                 ? import_at(&decoder, context - 1, appending, error)
                                 : NULL;
    if (!graph)
        return NULL;
    if (close_graph(&decoder, graph, error) && check_as_stream(&decoder, graph, error))
        return g_steal_pointer(&graph);
    g_prefix_error(error, "%s: ", path);
    return NULL;
}
