/* The import from end to end: give the inputs their shapes, walk the nodes, check the result. Where
 * the walk finds that an input has to be frozen, it all starts again with that input a constant. */
#include "compiler/import/elementwise.h"
#include "compiler/import/walk.h"

#include <gpnpu/program.h>

#include <math.h>

enum { MAX_LISTED_REFUSALS = 200, MAX_ATTEMPTS = 32 };

typedef struct {
    Walk walk;
    GHashTable *free_axes; /* the extent that some input gives each named axis */
} Attempt;

static const Declaration *find_declaration(const GPtrArray *declarations, const char *name) {
    for (guint index = 0; index < declarations->len; index++) {
        const Declaration *declaration = declarations->pdata[index];
        if (g_str_equal(declaration->port.name, name))
            return declaration;
    }
    return NULL;
}

/* The model's inputs, or the tensors where a slice starts. An inner one takes any shape. */
static GPtrArray *declare_inputs(Walk *walk) {
    const char *const *from = walk->options->from;
    if (!from)
        return walk->model->inputs;
    GPtrArray *inputs = arena_list(walk->importer.arena);
    for (; *from; from++) {
        const Declaration *outer = find_declaration(walk->model->inputs, *from);
        const Declaration *inner = find_declaration(walk->model->graph->inner, *from);
        Declaration *input = ARENA_NEW(walk->importer.arena, Declaration, 1);
        *input =
            outer ? *outer
                  : (Declaration){.port.name = *from, .type = inner ? inner->type : ELEMENT_FLOAT};
        g_ptr_array_add(inputs, input);
    }
    return inputs;
}

static void match_bindings(Walk *walk, const GPtrArray *inputs) {
    g_ptr_array_set_size(walk->bindings, (int)inputs->len);
    for (int index = 0; index < walk->options->binding_count; index++) {
        InputBinding *binding = &walk->options->bindings[index];
        guint position = (guint)index;
        if (binding->name && !g_ptr_array_find((GPtrArray *)inputs,
                                               find_declaration(inputs, binding->name), &position))
            IMPORT_INVALID(&walk->importer, "it has no input '%s'", binding->name);
        if (position >= inputs->len)
            IMPORT_INVALID(&walk->importer, "it takes %u inputs, but was given %d", inputs->len,
                           walk->options->binding_count);
        walk->bindings->pdata[position] = binding;
    }
}

static bool fits_declaration(const DeclaredPort *port, const GpnpuShape *shape) {
    if (!port->has_shape)
        return true;
    bool fits = port->shape.rank == shape->rank;
    for (int axis = 0; fits && axis < shape->rank; axis++)
        fits = port->shape.extents[axis] < 0 || port->shape.extents[axis] == shape->extents[axis];
    return fits;
}

/* What the caller says of an input's shape, or NULL. An example cannot overrule fixed axes. */
static const GpnpuShape *bound_shape(Importer *importer, const DeclaredPort *port,
                                     const InputBinding *binding) {
    if (!binding || (!binding->shape && !binding->example))
        return NULL;
    const GpnpuShape *shape = binding->shape ? binding->shape : &binding->example->shape;
    if (fits_declaration(port, shape))
        return shape;
    if (binding->shape)
        IMPORT_INVALID(importer,
                       "input '%s' is declared as %s, with -1 for a free axis, so it cannot be %s",
                       port->name, importer_shape_text(importer, &port->shape),
                       importer_shape_text(importer, shape));
    return NULL;
}

static void learn_free_axes(Attempt *attempt, const Declaration *input,
                            const InputBinding *binding) {
    const GpnpuShape *shape = bound_shape(&attempt->walk.importer, &input->port, binding);
    for (int axis = 0; shape && axis < shape->rank; axis++)
        if (input->axis_names[axis] && *input->axis_names[axis])
            g_hash_table_insert(attempt->free_axes, (char *)input->axis_names[axis],
                                (void *)&shape->extents[axis]);
    static const int64_t one_batch = 1;
    const char *batch = input->axis_names[0];
    if (batch && *batch && input->port.shape.rank > 1 &&
        !g_hash_table_contains(attempt->free_axes, batch))
        g_hash_table_insert(attempt->free_axes, (char *)batch, (void *)&one_batch);
}

static GpnpuShape input_shape(Attempt *attempt, const Declaration *input,
                              const InputBinding *binding) {
    Importer *importer = &attempt->walk.importer;
    const GpnpuShape *bound = bound_shape(importer, &input->port, binding);
    if (bound)
        return *bound;
    if (!input->port.has_shape)
        IMPORT_INVALID(importer, "input '%s' has no shape: give one with --shape",
                       input->port.name);
    GpnpuShape shape = input->port.shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.extents[axis] >= 0)
            continue;
        const char *name = input->axis_names[axis] ? input->axis_names[axis] : "";
        const int64_t *known = g_hash_table_lookup(attempt->free_axes, name);
        if (!known && (axis > 0 || shape.rank == 1))
            IMPORT_INVALID(importer, "axis %d of input '%s' is free: give its extent with --shape",
                           axis, input->port.name);
        shape.extents[axis] = known ? *known : 1;
    }
    return shape;
}

static Value *frozen_input(Attempt *attempt, const Declaration *input, const GpnpuShape *shape,
                           const InputBinding *binding) {
    Importer *importer = &attempt->walk.importer;
    const GpnpuTensor *example = binding->example;
    int64_t elements = gpnpu_shape_elements(shape);
    if (!example || gpnpu_shape_elements(&example->shape) != elements)
        IMPORT_INVALID(importer, "input '%s' must be frozen, but has no example of %s",
                       input->port.name, importer_shape_text(importer, shape));
    const char *numbers = arena_keep(importer->arena, gpnpu_frozen_text(example), g_free);
    if (!binding->is_constant)
        g_ptr_array_add(
            importer->warnings,
            arena_printf(importer->arena,
                         "input '%s' must be known when compiling, so it is fixed at %s",
                         input->port.name, numbers));
    int64_t *integers = importer_scratch(importer, elements, sizeof(int64_t));
    for (int64_t index = 0; index < elements; index++)
        integers[index] = value_saturate(gpnpu_tensor_get(example, index));
    Value *value = element_info(input->type)->integral
                       ? value_from_integers(importer, shape, integers)
                       : value_from_reals(importer, shape, example->data);
    value->type = input->type;
    return value;
}

/* Leaves the input unknown, so that the walk can still list the nodes that it refuses. */
static Value *refuse_input(Attempt *attempt, const char *name, const char *cause) {
    Arena *arena = attempt->walk.importer.arena;
    g_ptr_array_add(attempt->walk.refusals,
                    arena_printf(arena, "input '%s' %s", arena_printable(arena, name), cause));
    graph_input(attempt->walk.importer.graph, name, SHAPE(1));
    return NULL;
}

static Value *add_input(Attempt *attempt, const Declaration *input, const InputBinding *binding) {
    Importer *importer = &attempt->walk.importer;
    const ElementInfo *info = element_info(input->type);
    const char *name = input->port.name;
    if (input->type == ELEMENT_UNDEFINED)
        return refuse_input(attempt, name, "is not a plain tensor");
    if (info->bits == 0 || input->type == ELEMENT_BFLOAT16)
        return refuse_input(
            attempt, name,
            arena_printf(importer->arena, "is of type %s, which is not supported", info->name));
    GpnpuShape shape = input_shape(attempt, input, binding);
    if (!shape_within_limit(&shape))
        IMPORT_INVALID(importer, "input '%s', of %s, passes the limit of %d elements", name,
                       importer_shape_text(importer, &shape), IMPORT_MAX_ELEMENTS);
    if (gpnpu_shape_elements(&shape) == 0)
        return refuse_input(attempt, name, "has no elements");
    graph_set_origin(importer->graph, name, "");
    Node *node = graph_input(importer->graph, name, &shape);
    node->integral = info->integral;
    if (info->integral && info->bits <= 16) {
        node->format = value_exact_format(input->type);
        node->pinned = true;
    }
    if (!binding || !binding->frozen)
        return value_new(importer, node, input->type);
    return frozen_input(attempt, input, &shape, binding);
}

static GHashTable *add_inputs(Attempt *attempt) {
    Walk *walk = &attempt->walk;
    const GPtrArray *inputs = declare_inputs(walk);
    match_bindings(walk, inputs);
    for (guint index = 0; index < inputs->len; index++)
        learn_free_axes(attempt, inputs->pdata[index], walk->bindings->pdata[index]);
    GHashTable *values = arena_table(walk->importer.arena, g_str_hash, g_str_equal);
    for (guint index = 0; index < inputs->len; index++) {
        const Declaration *input = inputs->pdata[index];
        if (!*input->port.name || g_hash_table_contains(values, input->port.name))
            IMPORT_INVALID(&walk->importer, "input %u lacks a name of its own", index + 1);
        g_hash_table_insert(values, (char *)input->port.name,
                            add_input(attempt, input, walk->bindings->pdata[index]));
    }
    return values;
}

static GPtrArray *output_names(Walk *walk) {
    Arena *arena = walk->importer.arena;
    const char *const *to = walk->options->to;
    GPtrArray *names = to ? arena_list(arena) : file_output_names(arena, walk->model->graph);
    for (; to && *to; to++)
        g_ptr_array_add(names, (char *)*to);
    if (names->len == 0)
        IMPORT_INVALID(&walk->importer, "it has no outputs");
    return names;
}

static bool all_allowed(const float *numbers, int64_t count, bool may_be_infinite) {
    for (int64_t index = 0; numbers && index < count; index++)
        if (may_be_infinite ? isnan(numbers[index]) : !isfinite(numbers[index]))
            return false;
    return true;
}

/* Only what the device would compute with counts: an infinite bound of a Clip is gone by now. An
 * infinity that is only ever added or selected is a mask, which the passes take apart. */
static void check_finite(Importer *importer) {
    const Graph *graph = importer->graph;
    bool *is_no_mask = ARENA_NEW(importer->arena, bool, graph->nodes->len);
    for (guint index = 0; index < graph->outputs->len; index++)
        is_no_mask[g_array_index(graph->outputs, GraphOutput, index).node->index] = true;
    for (int index = (int)graph->nodes->len; index-- > 0;) {
        const Node *node = graph_node(graph, index);
        bool may_mask = node_is_map(node, MAP_ADD) || node_is_map(node, MAP_SUB) ||
                        node_is_map(node, MAP_SELECT) ||
                        (node->operation == OP_VIEW && !is_no_mask[index]);
        for (int input = 0; input < node->input_count; input++)
            is_no_mask[node->inputs[input]->index] |= !may_mask;
        if (node->operation == OP_CONSTANT &&
            !all_allowed(node->data, node_elements(node), !is_no_mask[index]))
            IMPORT_INVALID(importer, "node '%s': its weights or constants hold NaN or infinity",
                           node->source);
        if (node_is_product(node) &&
            !all_allowed(node->product.bias, product_channels(node), false))
            IMPORT_INVALID(importer, "node '%s': its bias holds NaN or infinity", node->source);
    }
}

static void add_length(Importer *importer, int output, const Value *value) {
    if (value->length && !value->outline)
        graph_add_length(importer->graph, output, value->length_axis,
                         value_node(value->length->count));
}

static void attempt_import(void *argument) {
    Attempt *attempt = argument;
    Walk *walk = &attempt->walk;
    Importer *importer = &walk->importer;
    if (walk->model->warning)
        g_ptr_array_add(importer->warnings, (char *)walk->model->warning);
    GPtrArray *names = output_names(walk);
    Value **outputs = walk_model(walk, add_inputs(attempt), names);
    if (walk->froze_input || walk->refusals->len > 0)
        return;
    for (guint index = 0; index < names->len; index++) {
        const char *name = names->pdata[index];
        if (value_elements(outputs[index]) == 0)
            IMPORT_UNSUPPORTED(importer, "output '%s' has no elements", name);
        graph_set_origin(importer->graph, name, outputs[index]->planes[PLANE_VALUE]->source);
        graph_add_output(importer->graph, name, value_node(value_settle(outputs[index])));
        if (walk->options->output_types)
            g_array_append_val(walk->options->output_types, outputs[index]->type);
    }
    for (guint index = 0; index < names->len; index++)
        add_length(importer, (int)index, outputs[index]);
    graph_set_origin(importer->graph, "node", "");
    graph_tidy(importer->graph);
    check_finite(importer);
}

static void list_refusals(const Walk *walk, GError **error) {
    g_autoptr(GString) text = g_string_new("");
    const GPtrArray *refusals = walk->refusals;
    for (guint index = 0; index < MIN(refusals->len, MAX_LISTED_REFUSALS); index++)
        g_string_append_printf(text, "%s%s: %s", index ? "\n" : "", walk->model->name,
                               (const char *)refusals->pdata[index]);
    if (refusals->len > MAX_LISTED_REFUSALS)
        g_string_append_printf(text, "\n%s: and %u more nodes", walk->model->name,
                               refusals->len - MAX_LISTED_REFUSALS);
    gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED, "%s", text->str);
}

/* Returns NULL with no error where it froze an input, and has to be called again. */
static Graph *import_once(const ModelFile *model, const ImportOptions *options, GError **error) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Graph) graph = graph_new();
    g_autoptr(GPtrArray) lists = g_ptr_array_new_with_free_func(g_free);
    Attempt attempt = {.walk = {.importer = {.arena = arena,
                                             .appends_to_caches = options->appends_to_caches,
                                             .graph = graph,
                                             .lists = lists,
                                             .file_bytes = model->bytes,
                                             .warnings = arena_list(arena)},
                                .model = model,
                                .options = options,
                                .bindings = arena_list(arena),
                                .refusals = arena_list(arena),
                                .weights = arena_table(arena, NULL, NULL)},
                       .free_axes = arena_table(arena, g_str_hash, g_str_equal)};
    g_autoptr(GError) failure = NULL;
    bool finished = arena_attempt(arena, attempt_import, &attempt, &failure);
    if (attempt.walk.froze_input)
        return NULL;
    if (!finished)
        g_ptr_array_add(attempt.walk.refusals, failure->message);
    if (!finished && attempt.walk.refusals->len == 1) {
        g_propagate_prefixed_error(error, g_steal_pointer(&failure), "%s: ", model->name);
        return NULL;
    }
    if (attempt.walk.refusals->len > 0) {
        list_refusals(&attempt.walk, error);
        return NULL;
    }
    const GPtrArray *warnings = attempt.walk.importer.warnings;
    for (guint index = 0; index < warnings->len; index++)
        gpnpu_observer_warn(options->observer, "%s: %s", model->name,
                            arena_printable(arena, warnings->pdata[index]));
    return g_steal_pointer(&graph);
}

Graph *import_graph(const ModelFile *model, const ImportOptions *options, GError **error) {
    static const ImportOptions defaults = {0};
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        GError *failure = NULL;
        Graph *graph = import_once(model, options ? options : &defaults, &failure);
        if (failure)
            g_propagate_error(error, failure);
        if (graph || failure)
            return graph;
    }
    gpnpu_fail(error, GPNPU_ERROR_INPUT,
               "%s: it needs inputs frozen more often than the limit of %d", model->name,
               MAX_ATTEMPTS);
    return NULL;
}
