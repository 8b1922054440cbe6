/* Each node is attempted on its own. One that we cannot compile is noted and the walk goes on, so
 * that the user learns of all at once: its results take the shapes that the model declares, or else
 * stay unknown, and what reads an unknown is checked only for its operator and attributes. A model
 * that is wrong, or past a limit, ends the walk at once. */
#include "compiler/import/walk.h"

#include "compiler/import/order.h"

typedef struct Scope Scope;
struct Scope {
    Walk *walk;
    const Scope *outer; /* the graph around a branch */
    const Call *caller; /* whose attributes a function's nodes refer to */
    const char *prefix; /* of names inside a function */
    int64_t opset;
    GHashTable *values;       /* Value, or NULL for an unknown */
    GHashTable *initialisers; /* StoredTensor, each made a value when it is first read */
    GHashTable *declarations;
    GHashTable *wanted;
};

struct Visit {
    Scope *scope;
    const FileNode *node;
    bool inputs_known;
    bool is_explained; /* where it fails, a node inside it has said why */
    Call call;
};

/* What a function's input is bound to where the caller left it out. */
static const Value left_out;

static Value **walk_nodes(Scope *scope, const GPtrArray *nodes, const GPtrArray *results);

static Scope scope_new(Walk *walk, const char *prefix, int64_t opset) {
    Arena *arena = walk->importer.arena;
    return (Scope){.walk = walk,
                   .prefix = prefix,
                   .opset = opset,
                   .values = arena_table(arena, g_str_hash, g_str_equal),
                   .initialisers = arena_table(arena, g_str_hash, g_str_equal),
                   .declarations = arena_table(arena, g_str_hash, g_str_equal)};
}

static void declare_all(Scope *scope, const GPtrArray *declarations) {
    for (guint index = 0; index < declarations->len; index++) {
        Declaration *declaration = declarations->pdata[index];
        g_hash_table_insert(scope->declarations, (char *)declaration->port.name, declaration);
    }
}

static Value **walk_graph(Scope *scope, const FileGraph *graph, const GPtrArray *results) {
    for (guint index = 0; index < graph->initialisers->len; index++) {
        StoredTensor *tensor = graph->initialisers->pdata[index];
        g_hash_table_insert(scope->initialisers, (char *)tensor->name, tensor);
    }
    declare_all(scope, graph->inner);
    declare_all(scope, graph->outputs);
    scope->walk->names_seen += graph->initialisers->len + graph->inner->len;
    return walk_nodes(scope, graph->nodes, results);
}

static Value *look_up(const Scope *scope, const char *name) {
    Importer *importer = &scope->walk->importer;
    for (; scope; scope = scope->outer) {
        void *found;
        if (g_hash_table_lookup_extended(scope->values, name, NULL, &found))
            return found;
        const StoredTensor *tensor = g_hash_table_lookup(scope->initialisers, name);
        if (!tensor)
            continue;
        Value *value = g_hash_table_lookup(scope->walk->weights, tensor);
        if (value)
            return value;
        value = value_from_tensor(importer, tensor);
        graph_rename(importer->graph, value->planes[PLANE_VALUE], name);
        g_hash_table_insert(scope->walk->weights, (void *)tensor, value);
        return value;
    }
    IMPORT_INVALID(importer, "'%s' is needed, but is no input, weight or result of a node", name);
}

static Value **walk_subgraph(const Visit *visit, const char *name, int argument_count,
                             Value *const *arguments, int result_count) {
    const Attribute *attribute = call_attribute(&visit->call, name);
    const FileGraph *graph = attribute ? attribute->graph : NULL;
    if (!graph || (int)graph->inputs->len != argument_count ||
        (int)graph->outputs->len != result_count)
        CALL_INVALID(&visit->call, "it needs a %s with %d inputs and %d outputs", name,
                     argument_count, result_count);
    Scope scope = scope_new(visit->scope->walk, visit->scope->prefix, visit->scope->opset);
    scope.outer = visit->scope;
    scope.caller = visit->scope->caller;
    /* So that even an empty body cannot be repeated for ever. */
    scope.walk->nodes_seen++;
    scope.walk->names_seen += argument_count;
    for (int index = 0; index < argument_count; index++) {
        const Declaration *input = graph->inputs->pdata[index];
        if (!arguments[index])
            CALL_INVALID(&visit->call, "an input of its %s is missing", name);
        g_hash_table_insert(scope.values, (char *)input->port.name, arguments[index]);
    }
    return walk_graph(&scope, graph, file_output_names(visit->call.importer->arena, graph));
}

/* The inputs behind the condition are the branch's own. */
static Value **walk_branch(const Visit *visit, const char *name) {
    const Call *call = &visit->call;
    return walk_subgraph(visit, name, call->input_count - 1, call->inputs + 1, call->output_count);
}

static void set_origin(const Visit *visit) {
    Arena *arena = visit->call.importer->arena;
    const char *stem = arena_printf(arena, "%s%s", visit->scope->prefix,
                                    (const char *)visit->node->outputs->pdata[0]);
    graph_set_origin(visit->call.importer->graph, *stem ? stem : visit->call.name,
                     visit->call.name);
    g_hash_table_insert(visit->call.importer->graph->operator_kinds, g_strdup(visit->call.name),
                        g_strdup(arena_printable(arena, visit->node->type)));
}

Value **call_subgraph(const Call *call, const char *name, int argument_count,
                      Value *const *arguments, int result_count) {
    Visit *visit = call->visit;
    const Walk *walk = visit->scope->walk;
    guint refused = walk->refusals->len;
    Value **results = walk_subgraph(visit, name, argument_count, arguments, result_count);
    visit->is_explained = walk->refusals->len > refused || walk->froze_input;
    for (int index = 0; index < result_count; index++) {
        visit->is_explained |= !results[index];
        value_check_fixed(results[index]);
        results[index] = results[index] ? value_at_bound(results[index]) : NULL;
    }
    if (visit->is_explained)
        CALL_UNSUPPORTED(call, "its %s cannot be compiled", name);
    set_origin(visit);
    return results;
}

/* A condition that truly depends on the data has both branches computed, and picks. */
static void walk_if(Visit *visit) {
    Call *call = &visit->call;
    Value *condition = value_reshape(call_input(call, 0), SHAPE_SCALAR);
    if (value_is_constant(condition)) {
        call->outputs =
            walk_branch(visit, call_input_integer(call, 0) ? "then_branch" : "else_branch");
        return;
    }
    if (walk_freeze_inputs_of(visit->scope->walk, value_node(condition)))
        return;
    Value **chosen = walk_branch(visit, "then_branch");
    Value **otherwise = walk_branch(visit, "else_branch");
    set_origin(visit);
    for (int index = 0; index < call->output_count; index++) {
        if (!chosen[index] || !otherwise[index])
            continue;
        value_check_fixed(chosen[index]);
        value_check_fixed(otherwise[index]);
        if (!gpnpu_shape_equal(&chosen[index]->shape, &otherwise[index]->shape))
            CALL_UNSUPPORTED(call,
                             "its branches differ in shape, and the input chooses between them");
        call->outputs[index] = value_select(condition, chosen[index], otherwise[index]);
    }
}

static void walk_function(Visit *visit, const FileFunction *function) {
    Call *call = &visit->call;
    Arena *arena = call->importer->arena;
    if (call->input_count > (int)function->inputs->len ||
        call->output_count > (int)function->outputs->len)
        CALL_INVALID(call, "it has more inputs or outputs than its function");
    Scope scope = scope_new(visit->scope->walk, arena_printf(arena, "%s/", visit->call.name),
                            function->opset ? function->opset : visit->scope->opset);
    scope.caller = call;
    scope.walk->names_seen += function->inputs->len + function->defaults->len;
    g_ptr_array_extend(call->attributes, function->defaults, NULL, NULL);
    for (int index = 0; index < (int)function->inputs->len; index++) {
        Value *input = call_optional(call, index);
        g_hash_table_insert(scope.values, function->inputs->pdata[index],
                            input || !visit->inputs_known ? input : (Value *)&left_out);
    }
    GPtrArray *results = arena_list(arena);
    for (int index = 0; index < call->output_count; index++)
        g_ptr_array_add(results, function->outputs->pdata[index]);
    call->outputs = walk_nodes(&scope, function->nodes, results);
}

static void resolve_attributes(Visit *visit) {
    Arena *arena = visit->call.importer->arena;
    const Call *caller = visit->scope->caller;
    visit->call.attributes = arena_list(arena);
    for (guint index = 0; index < visit->node->attributes->len; index++) {
        Attribute *attribute = visit->node->attributes->pdata[index];
        if (attribute->reference && *attribute->reference) {
            const Attribute *given = caller ? call_attribute(caller, attribute->reference) : NULL;
            if (!given)
                continue;
            const char *name = attribute->name;
            attribute = arena_keep(arena, g_memdup2(given, sizeof *given), g_free);
            attribute->name = name;
        }
        g_ptr_array_add(visit->call.attributes, attribute);
    }
}

static void resolve_inputs(Visit *visit) {
    visit->inputs_known = true;
    for (int index = 0; index < visit->call.input_count; index++) {
        const char *name = visit->node->inputs->pdata[index];
        Value *input = *name ? look_up(visit->scope, name) : (Value *)&left_out;
        visit->inputs_known &= input != NULL;
        visit->call.inputs[index] = input == &left_out ? NULL : input;
    }
}

static void rewrite_operator(Visit *visit) {
    Call *call = &visit->call;
    for (guint index = 0; index < call->attributes->len; index++) {
        const Attribute *attribute = call->attributes->pdata[index];
        if (!operator_has_attribute(call->row, attribute->name))
            CALL_UNSUPPORTED(call, "the attribute '%s' is not supported", attribute->name);
    }
    if (!visit->inputs_known)
        return;
    if (!call->row->rewrite) {
        walk_if(visit);
        return;
    }
    call->outputs[0] = visit->scope->walk->model->apply(call);
    for (int index = 0; index < call->output_count; index++)
        if (call->wanted[index] && !call->outputs[index])
            CALL_UNSUPPORTED(call, "output %d is not supported", index + 1);
}

static void rewrite_node(void *argument) {
    Visit *visit = argument;
    const Walk *walk = visit->scope->walk;
    const FileNode *node = visit->node;
    Call *call = &visit->call;
    resolve_attributes(visit);
    resolve_inputs(visit);
    const FileFunction *function = g_hash_table_lookup(
        walk->model->functions,
        &(FileFunction){.name = node->type, .domain = node->domain, .overload = node->overload});
    call->row = walk->model->find_operator(node->domain, node->type);
    if (function)
        walk_function(visit, function);
    else if (call->row)
        rewrite_operator(visit);
    else if (!*node->domain)
        CALL_UNSUPPORTED(call, "the operator is not supported");
    else if (!walk->options->bind_custom)
        CALL_UNSUPPORTED(call, "the operator, of the domain '%s', needs a kernel", node->domain);
    else
        walk_bind_custom(walk->options, node, call, visit->inputs_known);
}

/* An input with the shape that the model declares for a result, or NULL if it leaves any open. */
static Value *stand_in(const Scope *scope, const char *name) {
    Importer *importer = &scope->walk->importer;
    const Declaration *declared = g_hash_table_lookup(scope->declarations, name);
    if (!declared || !declared->port.has_shape || !shape_within_limit(&declared->port.shape) ||
        gpnpu_shape_elements(&declared->port.shape) == 0 || !element_info(declared->type)->bits)
        return NULL;
    return value_new(importer, graph_input(importer->graph, name, &declared->port.shape),
                     declared->type);
}

static void note_failure(Visit *visit, GError *error) {
    Walk *walk = visit->scope->walk;
    Importer *importer = &walk->importer;
    arena_keep(importer->arena, error, (GDestroyNotify)g_error_free);
    /* A message from inside a function or branch already names its node. */
    const char *line = g_str_has_prefix(error->message, "node '")
                           ? error->message
                           : arena_printf(importer->arena, "node '%s' (%s): %s", visit->call.name,
                                          visit->node->type, error->message);
    if (error->code != GPNPU_ERROR_UNSUPPORTED)
        arena_give_up(importer->arena, (GpnpuErrorCode)error->code, "%s", line);
    Node *unknown = g_steal_pointer(&importer->unknown);
    if (unknown && (walk_follows_refusal(walk, unknown) || walk_freeze_inputs_of(walk, unknown)))
        visit->is_explained = true;
    if (!visit->is_explained)
        g_ptr_array_add(walk->refusals, (char *)arena_printable(importer->arena, line));
    for (int index = 0; index < visit->call.output_count; index++)
        visit->call.outputs[index] = NULL;
}

/* Only nodes from `first_new` on are this node's to name: an older one has its name. */
static void bind_outputs(const Visit *visit, int first_new) {
    const Scope *scope = visit->scope;
    Importer *importer = &scope->walk->importer;
    for (int index = visit->call.output_count; index-- > 0;) {
        char *name = visit->node->outputs->pdata[index];
        if (!visit->call.wanted[index] || g_hash_table_contains(scope->values, name))
            continue;
        Value *value = visit->call.outputs[index];
        if (!value)
            value = stand_in(scope, name);
        else if (value->planes[PLANE_VALUE]->index >= first_new)
            graph_rename(importer->graph, value->planes[PLANE_VALUE],
                         arena_printf(importer->arena, "%s%s", scope->prefix, name));
        g_hash_table_insert(scope->values, name, value);
    }
}

static const Declaration **declarations_of(const Scope *scope, const GPtrArray *names) {
    const Declaration **found =
        ARENA_NEW(scope->walk->importer.arena, const Declaration *, names->len);
    for (guint index = 0; index < names->len; index++)
        found[index] = g_hash_table_lookup(scope->declarations, names->pdata[index]);
    return found;
}

static void visit_node(Scope *scope, const FileNode *node) {
    Importer *importer = &scope->walk->importer;
    Arena *arena = importer->arena;
    bool *wanted = ARENA_NEW(arena, bool, node->outputs->len);
    for (guint index = 0; index < node->outputs->len; index++) {
        const char *output = node->outputs->pdata[index];
        wanted[index] = *output && g_hash_table_contains(scope->wanted, output);
    }
    const char *name = *node->name ? node->name : node->outputs->pdata[0];
    Visit visit = {
        .scope = scope,
        .node = node,
        .call = {.importer = importer,
                 .name = arena_printable(
                     arena, arena_printf(arena, "%s%s", scope->prefix, *name ? name : node->type)),
                 .opset = scope->opset,
                 .input_count = (int)node->inputs->len,
                 .output_count = (int)node->outputs->len,
                 .inputs = ARENA_NEW(arena, Value *, node->inputs->len),
                 .outputs = ARENA_NEW(arena, Value *, node->outputs->len),
                 .wanted = wanted,
                 .declared_inputs = declarations_of(scope, node->inputs),
                 .declared_outputs = declarations_of(scope, node->outputs),
                 .visit = &visit},
    };
    /* Names grow with each function that they are inside, and the walk keeps several copies. */
    importer->made_bytes +=
        8 * (int64_t)(strlen(visit.call.name) + strlen(node->outputs->pdata[0]));
    importer_reserve(importer, SHAPE(1), false);
    set_origin(&visit);
    int first_new = (int)importer->graph->nodes->len;
    GError *error = NULL;
    if (!arena_attempt(arena, rewrite_node, &visit, &error))
        note_failure(&visit, error);
    bind_outputs(&visit, first_new);
}

/* Between two nodes of the main graph. A weight that is read again later is decoded again. */
static void collect_garbage(const Scope *scope, const NodeOrder *order, guint next) {
    GPtrArray *needed = arena_list(scope->walk->importer.arena);
    GHashTableIter entries;
    void *key, *value;
    g_hash_table_iter_init(&entries, scope->values);
    while (g_hash_table_iter_next(&entries, &key, &value))
        if (order_still_needs(order, key, next))
            g_ptr_array_add(needed, value);
    g_hash_table_iter_init(&entries, scope->walk->weights);
    while (g_hash_table_iter_next(&entries, &key, &value)) {
        if (order_still_needs(order, ((const StoredTensor *)key)->name, next))
            g_ptr_array_add(needed, value);
        else
            g_hash_table_iter_replace(&entries, NULL);
    }
    importer_collect(&scope->walk->importer, needed);
}

static Value **walk_nodes(Scope *scope, const GPtrArray *nodes, const GPtrArray *results) {
    Walk *walk = scope->walk;
    Importer *importer = &walk->importer;
    NodeOrder order = order_nodes(importer->arena, nodes, results, scope->values);
    scope->wanted = order.wanted;
    walk->nodes_seen += nodes->len;
    walk->names_seen += order.names_seen;
    if (walk->nodes_seen > IMPORT_MAX_NODES || walk->names_seen > IMPORT_MAX_ENTRIES)
        IMPORT_INVALID(importer,
                       "its functions and loops expand past the limit of %d nodes or %d names",
                       IMPORT_MAX_NODES, IMPORT_MAX_ENTRIES);
    if (++walk->nesting > IMPORT_MAX_NESTING)
        IMPORT_INVALID(importer, "functions and branches nest deeper than the limit of %d",
                       IMPORT_MAX_NESTING);
    for (guint index = 0; index < order.nodes->len; index++) {
        visit_node(scope, order.nodes->pdata[index]);
        if (walk->nesting == 1 && importer_wants_collecting(importer))
            collect_garbage(scope, &order, index + 1);
    }
    walk->nesting--;
    Value **values = ARENA_NEW(importer->arena, Value *, results->len);
    for (guint index = 0; index < results->len; index++) {
        values[index] = look_up(scope, results->pdata[index]);
        if (values[index] == &left_out)
            IMPORT_INVALID(importer, "its result '%s' is an input that was left out",
                           (const char *)results->pdata[index]);
    }
    return values;
}

Value **walk_model(Walk *walk, GHashTable *inputs, const GPtrArray *results) {
    Scope scope = scope_new(walk, "", walk->model->opset);
    scope.values = inputs;
    return walk_graph(&scope, walk->model->graph, results);
}
