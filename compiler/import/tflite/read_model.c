/* Reads a TFLite model as the named tensors, nodes and attributes of file.h. The field numbers are
 * those of schema.fbs, and an operator's row lays out its options.
 *
 * Variables are the one thing that does not carry over, since a tensor there never changes. So each
 * assignment makes a tensor of its own, and a read is of the latest. */
#include "compiler/import/tflite/read.h"

#include "compiler/import/tflite/rewrite.h"

#include <inttypes.h>

enum { MODEL_VERSION, MODEL_CODES, MODEL_SUBGRAPHS, MODEL_BUFFERS = 4 };
enum { CODE_OLD_NUMBER, CODE_CUSTOM_NAME, CODE_NUMBER = 3 };
enum { SUBGRAPH_TENSORS, SUBGRAPH_INPUTS, SUBGRAPH_OUTPUTS, SUBGRAPH_OPERATORS };
enum {
    OPERATOR_CODE,
    OPERATOR_INPUTS,
    OPERATOR_OUTPUTS,
    OPERATOR_OPTIONS = 4,
    OPERATOR_CUSTOM_OPTIONS,
    OPERATOR_NEWER_OPTIONS = 12
};
enum { HANDLE_CONTAINER, HANDLE_NAME };
enum { SCHEMA_VERSION = 3, IDENTIFIER_POSITION = 4 };

typedef struct {
    const char *name;
    const char *latest; /* the name of its value, or "" while it has none */
    bool is_fresh;      /* that value is the run's own, not an initial one */
    bool was_inherited; /* the run has read one that it did not make */
} Variable;

/* What a subgraph shares with those that initialise its variables. */
typedef struct {
    TfliteReader *reader;
    FileGraph *graph;
    GHashTable *names;     /* those in use */
    GHashTable *variables; /* Variable, by name; NULL in a branch or a loop */
} Scope;

typedef struct {
    Scope *scope;
    FlatTable table;
    FlatTables tensors;
    Declaration **latest; /* for each tensor, once it is mentioned */
    Variable **handles;   /* for each tensor, the variable that it stands for, or NULL */
} Subgraph;

static FileGraph *read_graph(TfliteReader *reader, int64_t index);
static void read_operators(Subgraph *subgraph);

static const char *unique_name(Scope *scope, const char *wanted) {
    const char *name = wanted;
    for (guint number = g_hash_table_size(scope->names); g_hash_table_contains(scope->names, name);
         number++) {
        tflite_count(scope->reader, 1, (int64_t)strlen(wanted));
        name = arena_printf(scope->reader->arena, "%s_%u", wanted, number);
    }
    g_hash_table_add(scope->names, (char *)name);
    return name;
}

static Declaration *declare(Subgraph *subgraph, int64_t index) {
    TfliteReader *reader = subgraph->scope->reader;
    FlatTable tensor = flat_at(subgraph->tensors, index, "tensor");
    const char *name = tflite_tensor_name(reader, tensor);
    name = unique_name(subgraph->scope,
                       *name ? name : arena_printf(reader->arena, "tensor_%" PRId64, index));
    subgraph->latest[index] = tflite_read_declaration(reader, subgraph->tensors, tensor, name);
    g_ptr_array_add(subgraph->scope->graph->inner, subgraph->latest[index]);
    return subgraph->latest[index];
}

static FileNode *add_node(Scope *scope, const char *type) {
    FileNode *node = file_node_new(scope->reader->arena, &scope->reader->node_count);
    node->type = type;
    g_ptr_array_add(scope->graph->nodes, node);
    return node;
}

/* Reads a tensor when it is first mentioned. A variable one starts as a read of nothing. */
static Declaration *mention(Subgraph *subgraph, int64_t index) {
    Scope *scope = subgraph->scope;
    FlatTable tensor = flat_at(subgraph->tensors, index, "tensor");
    tflite_count(scope->reader, 1, 0);
    if (subgraph->latest[index])
        return subgraph->latest[index];
    Declaration *declaration = declare(subgraph, index);
    StoredTensor *constant = tflite_read_constant(scope->reader, tensor, declaration->port.name);
    if (constant)
        g_ptr_array_add(scope->graph->initialisers, constant);
    else if (tflite_is_variable(tensor))
        g_ptr_array_add(add_node(scope, "READ_VARIABLE")->outputs, (char *)declaration->port.name);
    return declaration;
}

static void list_ports(Subgraph *subgraph, int field, GPtrArray *declarations) {
    StoredTensor indices = flat_numbers(subgraph->table, field, ELEMENT_INT32);
    for (int64_t place = 0; place < indices.shape.extents[0]; place++)
        g_ptr_array_add(declarations, mention(subgraph, stored_integer(&indices, place)));
}

static GPtrArray *operand_names(Subgraph *subgraph, FlatTable step, int field) {
    GPtrArray *names = arena_list(subgraph->scope->reader->arena);
    StoredTensor indices = flat_numbers(step, field, ELEMENT_INT32);
    tflite_count(subgraph->scope->reader, indices.shape.extents[0], 0);
    for (int64_t place = 0; place < indices.shape.extents[0]; place++) {
        int64_t index = stored_integer(&indices, place);
        g_ptr_array_add(names, index == -1 ? "" : (char *)mention(subgraph, index)->port.name);
    }
    return names;
}

static GArray *read_integers(TfliteReader *reader, FlatTable options, int field) {
    StoredTensor stored = flat_numbers(options, field, ELEMENT_INT32);
    tflite_count(reader, stored.shape.extents[0], 0);
    GArray *integers = arena_array(reader->arena, sizeof(int64_t));
    for (int64_t index = 0; index < stored.shape.extents[0]; index++)
        g_array_append_vals(integers, &(int64_t){stored_integer(&stored, index)}, 1);
    return integers;
}

/* `word` describes the field as rewrite.h says. */
static Attribute *read_option(TfliteReader *reader, FlatTable options, int field,
                              const char *word) {
    tflite_count(reader, 1, 0);
    Attribute *attribute = ARENA_NEW(reader->arena, Attribute, 1);
    size_t length = strcspn(word, ": ");
    attribute->name = arena_printf(reader->arena, "%.*s", (int)length, word);
    switch (word[length] == ':' ? word[length + 1] : 0) {
    case 'b': attribute->integer = flat_integer(options, field, ELEMENT_INT8, 0); break;
    case '1': attribute->integer = flat_integer(options, field, ELEMENT_INT32, 1); break;
    case 'f': attribute->real = flat_real(options, field); break;
    case 'l': attribute->integers = read_integers(reader, options, field); break;
    case 'g':
        attribute->graph = read_graph(reader, flat_integer(options, field, ELEMENT_INT32, 0));
        break;
    default: attribute->integer = flat_integer(options, field, ELEMENT_INT32, 0);
    }
    return attribute;
}

static void read_options(TfliteReader *reader, FlatTable options, const Operator *row,
                         FileNode *node) {
    const char *word = row->attributes;
    for (int field = 0; *word; field++) {
        if (*word != '-')
            g_ptr_array_add(node->attributes, read_option(reader, options, field, word));
        word += strcspn(word, " ");
        word += *word == ' ';
    }
}

/* The number once had only a byte, and old files leave the wider field out. */
static const char *read_type(TfliteReader *reader, FlatTable step) {
    FlatTable code = flat_at(reader->codes, flat_integer(step, OPERATOR_CODE, ELEMENT_UINT32, 0),
                             "operator code");
    int64_t number = MAX(flat_integer(code, CODE_OLD_NUMBER, ELEMENT_INT8, 0),
                         flat_integer(code, CODE_NUMBER, ELEMENT_INT32, 0));
    const char *name = tflite_builtin_name(number);
    if (!name)
        return arena_printf(reader->arena, "built-in operator %" PRId64, number);
    if (!g_str_equal(name, "CUSTOM"))
        return name;
    return arena_printf(reader->arena, "custom %s",
                        tflite_read_text(reader, code, CODE_CUSTOM_NAME));
}

static Subgraph enter(Scope *scope, int64_t index) {
    TfliteReader *reader = scope->reader;
    if (++reader->nesting > IMPORT_MAX_NESTING)
        arena_give_up(reader->arena, GPNPU_ERROR_INPUT,
                      "its graphs nest deeper than the limit of %d", IMPORT_MAX_NESTING);
    FlatTable table = flat_at(reader->subgraphs, index, "subgraph");
    FlatTables tensors = flat_tables(table, SUBGRAPH_TENSORS);
    tflite_count(reader, tensors.count + 1, 0);
    return (Subgraph){scope, table, tensors, ARENA_NEW(reader->arena, Declaration *, tensors.count),
                      ARENA_NEW(reader->arena, Variable *, tensors.count)};
}

/* Where the handle that is an operator's first input or output is kept. */
static Variable **handle_of(Subgraph *subgraph, FlatTable step, int field) {
    StoredTensor indices = flat_numbers(step, field, ELEMENT_INT32);
    int64_t index = indices.shape.extents[0] ? stored_integer(&indices, 0) : -1;
    flat_at(subgraph->tensors, index, "tensor");
    return &subgraph->handles[index];
}

G_NORETURN static void refuse_variable(const Scope *scope) {
    arena_give_up(scope->reader->arena, GPNPU_ERROR_UNSUPPORTED,
                  "variables are supported only in the main subgraph, by their VAR_HANDLE");
}

static Variable *variable_of(Subgraph *subgraph, FlatTable step) {
    Variable *variable = *handle_of(subgraph, step, OPERATOR_INPUTS);
    if (!variable)
        refuse_variable(subgraph->scope);
    return variable;
}

static Variable *find_variable(Scope *scope, FlatTable options) {
    TfliteReader *reader = scope->reader;
    if (!scope->variables)
        refuse_variable(scope);
    const char *container = tflite_read_text(reader, options, HANDLE_CONTAINER);
    char *name = arena_printf(reader->arena, "%s%s%s", container, *container ? "/" : "",
                              tflite_read_text(reader, options, HANDLE_NAME));
    Variable *variable = g_hash_table_lookup(scope->variables, name);
    if (!variable) {
        variable = ARENA_NEW(reader->arena, Variable, 1);
        *variable = (Variable){.name = name, .latest = ""};
        g_hash_table_insert(scope->variables, name, variable);
    }
    return variable;
}

static void assign_variable(Subgraph *subgraph, FlatTable step) {
    TfliteReader *reader = subgraph->scope->reader;
    Variable *variable = variable_of(subgraph, step);
    GPtrArray *inputs = operand_names(subgraph, step, OPERATOR_INPUTS);
    variable->latest = inputs->pdata[inputs->len - 1];
    variable->is_fresh = reader->nesting == 1;
    if (variable->is_fresh && variable->was_inherited)
        reader->carried_variable = variable->name;
}

/* A recurrent operator updates its variable inputs. Their new values become further outputs. */
static void add_state_outputs(Subgraph *subgraph, FlatTable step, FileNode *node) {
    StoredTensor indices = flat_numbers(step, OPERATOR_INPUTS, ELEMENT_INT32);
    for (int64_t place = 0; place < indices.shape.extents[0]; place++) {
        int64_t index = stored_integer(&indices, place);
        if (index >= 0 && tflite_is_variable(flat_at(subgraph->tensors, index, "tensor")))
            g_ptr_array_add(node->outputs, (char *)declare(subgraph, index)->port.name);
    }
}

static void read_node(Subgraph *subgraph, FlatTable step, const char *type, FlatTable options) {
    Scope *scope = subgraph->scope;
    GPtrArray *inputs = operand_names(subgraph, step, OPERATOR_INPUTS);
    GPtrArray *outputs = operand_names(subgraph, step, OPERATOR_OUTPUTS);
    FileNode *node = add_node(scope, type);
    node->inputs = inputs;
    node->outputs = outputs;
    const Operator *row = tflite_find_operator("", type);
    if (row && g_str_has_prefix(type, "custom ")) {
        StoredTensor bytes = flat_numbers(step, OPERATOR_CUSTOM_OPTIONS, ELEMENT_UINT8);
        tflite_read_custom_options(scope->reader, &bytes, row, node);
    } else if (row) {
        read_options(scope->reader, options, row, node);
    }
    if (g_str_equal(type, "READ_VARIABLE")) {
        Variable *variable = variable_of(subgraph, step);
        inputs->pdata[0] = (char *)variable->latest;
        variable->was_inherited |= !variable->is_fresh;
    } else if (tflite_keeps_state(type)) {
        add_state_outputs(subgraph, step, node);
    }
}

static void read_operator(Subgraph *subgraph, FlatTable step) {
    Scope *scope = subgraph->scope;
    TfliteReader *reader = scope->reader;
    const char *type = read_type(reader, step);
    FlatTable options = flat_table(step, OPERATOR_OPTIONS);
    if (!options.position)
        options = flat_table(step, OPERATOR_NEWER_OPTIONS);
    if (g_str_equal(type, "VAR_HANDLE")) {
        *handle_of(subgraph, step, OPERATOR_OUTPUTS) = find_variable(scope, options);
    } else if (g_str_equal(type, "ASSIGN_VARIABLE")) {
        assign_variable(subgraph, step);
    } else if (g_str_equal(type, "CALL_ONCE")) {
        Subgraph initialiser = enter(scope, flat_integer(options, 0, ELEMENT_INT32, 0));
        read_operators(&initialiser);
    } else {
        read_node(subgraph, step, type, options);
    }
}

static void read_operators(Subgraph *subgraph) {
    TfliteReader *reader = subgraph->scope->reader;
    FlatTables operators = flat_tables(subgraph->table, SUBGRAPH_OPERATORS);
    tflite_count(reader, operators.count, 0);
    for (int64_t index = 0; index < operators.count; index++)
        read_operator(subgraph, flat_at(operators, index, "operator"));
    reader->nesting--;
}

/* A subgraph is read anew for each node that names it, so the result is a tree. */
static FileGraph *read_graph(TfliteReader *reader, int64_t index) {
    Arena *arena = reader->arena;
    Scope scope = {reader, file_graph_new(arena), arena_table(arena, g_str_hash, g_str_equal),
                   reader->nesting == 0 ? arena_table(arena, g_str_hash, g_str_equal) : NULL};
    Subgraph subgraph = enter(&scope, index);
    /* Names need not be unique, and these have the first claim to theirs. */
    list_ports(&subgraph, SUBGRAPH_INPUTS, scope.graph->inputs);
    list_ports(&subgraph, SUBGRAPH_OUTPUTS, arena_list(arena));
    read_operators(&subgraph);
    list_ports(&subgraph, SUBGRAPH_OUTPUTS, scope.graph->outputs);
    return scope.graph;
}

bool tflite_is_model(GBytes *bytes) {
    const char *identifier = g_bytes_get_region(bytes, 1, IDENTIFIER_POSITION, strlen("TFL3"));
    return identifier && memcmp(identifier, "TFL3", strlen("TFL3")) == 0;
}

void tflite_read_model(ModelFile *model, GBytes *bytes) {
    Arena *arena = model->arena;
    if (!tflite_is_model(bytes))
        arena_give_up(arena, GPNPU_ERROR_INPUT, "not a TFLite model: it lacks the mark TFL3");
    FlatFile file = {arena, g_bytes_get_data(bytes, NULL), (int64_t)g_bytes_get_size(bytes)};
    FlatTable root = flat_root(&file);
    int64_t version = flat_integer(root, MODEL_VERSION, ELEMENT_UINT32, 0);
    if (version != SCHEMA_VERSION)
        arena_give_up(arena, GPNPU_ERROR_UNSUPPORTED,
                      "it has version %" PRId64 " of TFLite's schema, not version %d", version,
                      SCHEMA_VERSION);
    TfliteReader reader = {.arena = arena,
                           .codes = flat_tables(root, MODEL_CODES),
                           .subgraphs = flat_tables(root, MODEL_SUBGRAPHS),
                           .buffers = flat_tables(root, MODEL_BUFFERS)};
    model->graph = read_graph(&reader, 0);
    model->inputs = model->graph->inputs;
    model->find_operator = tflite_find_operator;
    model->apply = tflite_apply;
    if (reader.carried_variable)
        model->warning = arena_printf(arena,
                                      "it keeps state in variables such as '%s', but every run "
                                      "starts from their initial values",
                                      reader.carried_variable);
}
