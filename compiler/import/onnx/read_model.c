/* Reads a ModelProto, with one function for each kind of message. The field numbers are those of
 * onnx.proto. Only graphs nest without end, so read_graph counts the depth. */
#include "compiler/import/onnx/read.h"

#include <inttypes.h>

enum { MODEL_GRAPH = 7, MODEL_OPSET = 8, MODEL_FUNCTION = 25 };
enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum {
    GRAPH_NODE = 1,
    GRAPH_INITIALISER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_VALUE_INFO = 13,
    GRAPH_SPARSE_INITIALISER = 15,
};
enum {
    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_TYPE = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7,
    NODE_OVERLOAD = 8,
};
enum {
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_REAL = 2,
    ATTRIBUTE_INTEGER = 3,
    ATTRIBUTE_TEXT = 4,
    ATTRIBUTE_TENSOR = 5,
    ATTRIBUTE_GRAPH = 6,
    ATTRIBUTE_REALS = 7,
    ATTRIBUTE_INTEGERS = 8,
    ATTRIBUTE_TEXTS = 9,
    ATTRIBUTE_REFERENCE = 21,
};
enum {
    FUNCTION_NAME = 1,
    FUNCTION_INPUT = 4,
    FUNCTION_OUTPUT = 5,
    FUNCTION_NODE = 7,
    FUNCTION_OPSET = 9,
    FUNCTION_DOMAIN = 10,
    FUNCTION_DEFAULT = 11,
    FUNCTION_OVERLOAD = 13,
};
enum { VALUE_NAME = 1, VALUE_TYPE = 2 };
enum { TYPE_TENSOR = 1, TENSOR_TYPE_ELEMENT = 1, TENSOR_TYPE_SHAPE = 2 };
enum { SHAPE_AXIS = 1, AXIS_EXTENT = 1, AXIS_NAME = 2 };

static FileGraph *read_graph(OnnxReader *reader, Wire message);

/* Two bytes of a file can ask for a whole structure, so the file's size does not bound memory. */
static void count_entry(OnnxReader *reader) {
    if (++reader->entry_count > IMPORT_MAX_ENTRIES)
        arena_give_up(reader->arena, GPNPU_ERROR_INPUT,
                      "more than the limit of %d names, attributes and tensors",
                      IMPORT_MAX_ENTRIES);
}

static void add_entry(OnnxReader *reader, GPtrArray *list, const void *entry) {
    count_entry(reader);
    g_ptr_array_add(list, (void *)entry);
}

static const char *read_domain(const WireField *field) {
    const char *domain = onnx_read_text(field);
    return g_str_equal(domain, "ai.onnx") ? "" : domain;
}

static void read_opset(Wire message, int64_t *standard_opset) {
    const char *domain = "";
    int64_t version = 0;
    for (WireField field; wire_next_field(&message, &field);) {
        if (field.number == OPSET_DOMAIN)
            domain = read_domain(&field);
        else if (field.number == OPSET_VERSION)
            version = wire_integer(&field);
    }
    if (!*domain)
        *standard_opset = version;
}

static float real_from_bits(uint64_t bits) {
    uint32_t word = (uint32_t)bits;
    float real;
    memcpy(&real, &word, sizeof real);
    return real;
}

static void read_numbers(OnnxReader *reader, WireField *field, WireKind kind, GArray **list) {
    if (!*list)
        *list = arena_array(reader->arena, kind == WIRE_VARINT ? sizeof(int64_t) : sizeof(float));
    for (uint64_t bits; wire_next_number(field, kind, &bits);) {
        count_entry(reader);
        float real = real_from_bits(bits);
        g_array_append_vals(*list, kind == WIRE_VARINT ? (void *)&bits : (void *)&real, 1);
    }
}

static Attribute *read_attribute(OnnxReader *reader, Wire message) {
    Attribute *attribute = ARENA_NEW(reader->arena, Attribute, 1);
    attribute->name = "";
    Wire inner;
    if (onnx_find_message(reader, message, ATTRIBUTE_GRAPH, &inner))
        attribute->graph = read_graph(reader, inner);
    if (onnx_find_message(reader, message, ATTRIBUTE_TENSOR, &inner))
        attribute->tensor = onnx_read_tensor(reader, inner);
    for (WireField field; wire_next_field(&message, &field);) {
        switch (field.number) {
        case ATTRIBUTE_NAME: attribute->name = onnx_read_text(&field); break;
        case ATTRIBUTE_REFERENCE: attribute->reference = onnx_read_text(&field); break;
        case ATTRIBUTE_TEXT: attribute->text = onnx_read_text(&field); break;
        case ATTRIBUTE_REALS: read_numbers(reader, &field, WIRE_FIXED32, &attribute->reals); break;
        case ATTRIBUTE_INTEGERS:
            read_numbers(reader, &field, WIRE_VARINT, &attribute->integers);
            break;
        case ATTRIBUTE_INTEGER:
            attribute->integer = wire_integer(&field);
            attribute->real = (float)attribute->integer;
            break;
        case ATTRIBUTE_REAL:
            for (uint64_t bits; wire_next_number(&field, WIRE_FIXED32, &bits);)
                attribute->real = real_from_bits(bits);
            break;
        case ATTRIBUTE_TEXTS:
            if (!attribute->texts)
                attribute->texts = arena_list(reader->arena);
            add_entry(reader, attribute->texts, onnx_read_text(&field));
            break;
        default: break;
        }
    }
    return attribute;
}

static void add_attribute(OnnxReader *reader, GPtrArray *list, const WireField *field) {
    if (list->len == IMPORT_MAX_ATTRIBUTES)
        arena_give_up(reader->arena, GPNPU_ERROR_INPUT,
                      "a node has more than the limit of %d attributes", IMPORT_MAX_ATTRIBUTES);
    add_entry(reader, list, read_attribute(reader, wire_span(field)));
}

static FileNode *read_node(OnnxReader *reader, Wire message) {
    FileNode *node = file_node_new(reader->arena, &reader->node_count);
    for (WireField field; wire_next_field(&message, &field);) {
        switch (field.number) {
        case NODE_INPUT: add_entry(reader, node->inputs, onnx_read_text(&field)); break;
        case NODE_OUTPUT: add_entry(reader, node->outputs, onnx_read_text(&field)); break;
        case NODE_NAME: node->name = onnx_read_text(&field); break;
        case NODE_TYPE: node->type = onnx_read_text(&field); break;
        case NODE_DOMAIN: node->domain = read_domain(&field); break;
        case NODE_OVERLOAD: node->overload = onnx_read_text(&field); break;
        case NODE_ATTRIBUTE: add_attribute(reader, node->attributes, &field); break;
        default: break;
        }
    }
    return node;
}

static void read_axis(Wire message, Declaration *declaration) {
    GpnpuShape *shape = &declaration->port.shape;
    if (shape->rank == GPNPU_MAX_RANK)
        arena_give_up(message.arena, GPNPU_ERROR_INPUT, "'%s' has more than the limit of %d axes",
                      declaration->port.name, GPNPU_MAX_RANK);
    int64_t extent = -1;
    for (WireField field; wire_next_field(&message, &field);) {
        if (field.number == AXIS_EXTENT)
            extent = wire_integer(&field);
        else if (field.number == AXIS_NAME)
            declaration->axis_names[shape->rank] = onnx_read_text(&field);
    }
    shape->extents[shape->rank++] = MAX(extent, -1);
}

static void read_tensor_type(Wire message, Declaration *declaration) {
    for (WireField field; wire_next_field(&message, &field);) {
        if (field.number == TENSOR_TYPE_ELEMENT)
            declaration->type = (ElementType)wire_integer(&field);
        if (field.number != TENSOR_TYPE_SHAPE)
            continue;
        declaration->port.has_shape = true;
        Wire shape = wire_span(&field);
        for (WireField axis; wire_next_field(&shape, &axis);)
            if (axis.number == SHAPE_AXIS)
                read_axis(wire_span(&axis), declaration);
    }
}

static Declaration *read_declaration(OnnxReader *reader, Wire message) {
    Declaration *declaration = ARENA_NEW(reader->arena, Declaration, 1);
    declaration->port.name = "";
    for (WireField field; wire_next_field(&message, &field);) {
        if (field.number == VALUE_NAME)
            declaration->port.name = onnx_read_text(&field);
        if (field.number != VALUE_TYPE)
            continue;
        Wire type = wire_span(&field);
        for (WireField kind; wire_next_field(&type, &kind);)
            if (kind.number == TYPE_TENSOR)
                read_tensor_type(wire_span(&kind), declaration);
    }
    return declaration;
}

static FileGraph *read_graph(OnnxReader *reader, Wire message) {
    Arena *arena = reader->arena;
    if (++reader->nesting > IMPORT_MAX_NESTING)
        arena_give_up(arena, GPNPU_ERROR_INPUT, "its graphs nest deeper than the limit of %d",
                      IMPORT_MAX_NESTING);
    FileGraph *graph = file_graph_new(arena);
    for (WireField field; wire_next_field(&message, &field);) {
        switch (field.number) {
        case GRAPH_NODE:
            add_entry(reader, graph->nodes, read_node(reader, wire_span(&field)));
            break;
        case GRAPH_INITIALISER:
            add_entry(reader, graph->initialisers, onnx_read_tensor(reader, wire_span(&field)));
            break;
        case GRAPH_INPUT:
            add_entry(reader, graph->inputs, read_declaration(reader, wire_span(&field)));
            break;
        case GRAPH_OUTPUT:
            add_entry(reader, graph->outputs, read_declaration(reader, wire_span(&field)));
            break;
        case GRAPH_VALUE_INFO:
            add_entry(reader, graph->inner, read_declaration(reader, wire_span(&field)));
            break;
        case GRAPH_SPARSE_INITIALISER:
            arena_give_up(arena, GPNPU_ERROR_UNSUPPORTED, "sparse weights are not supported");
        default: break;
        }
    }
    reader->nesting--;
    return graph;
}

static FileFunction *read_function(OnnxReader *reader, Wire message) {
    Arena *arena = reader->arena;
    count_entry(reader);
    FileFunction *function = ARENA_NEW(arena, FileFunction, 1);
    *function = (FileFunction){
        "", "", "", 0, arena_list(arena), arena_list(arena), arena_list(arena), arena_list(arena)};
    for (WireField field; wire_next_field(&message, &field);) {
        switch (field.number) {
        case FUNCTION_NAME: function->name = onnx_read_text(&field); break;
        case FUNCTION_DOMAIN: function->domain = read_domain(&field); break;
        case FUNCTION_OVERLOAD: function->overload = onnx_read_text(&field); break;
        case FUNCTION_OPSET: read_opset(wire_span(&field), &function->opset); break;
        case FUNCTION_INPUT: add_entry(reader, function->inputs, onnx_read_text(&field)); break;
        case FUNCTION_OUTPUT: add_entry(reader, function->outputs, onnx_read_text(&field)); break;
        case FUNCTION_NODE:
            add_entry(reader, function->nodes, read_node(reader, wire_span(&field)));
            break;
        case FUNCTION_DEFAULT: add_attribute(reader, function->defaults, &field); break;
        default: break;
        }
    }
    return function;
}

/* Older files list every weight as an input too. */
static GPtrArray *true_inputs(Arena *arena, const FileGraph *graph) {
    GHashTable *weights = arena_table(arena, g_str_hash, g_str_equal);
    for (guint index = 0; index < graph->initialisers->len; index++) {
        const StoredTensor *tensor = graph->initialisers->pdata[index];
        g_hash_table_add(weights, (char *)tensor->name);
    }
    GPtrArray *inputs = arena_list(arena);
    for (guint index = 0; index < graph->inputs->len; index++) {
        Declaration *input = graph->inputs->pdata[index];
        if (!g_hash_table_contains(weights, input->port.name))
            g_ptr_array_add(inputs, input);
    }
    return inputs;
}

void onnx_read_model(ModelFile *model, GBytes *bytes, const char *path) {
    Arena *arena = model->arena;
    OnnxReader reader = {.arena = arena, .path = path, .external_files = model->external_files};
    Wire message = wire_open(arena, bytes);
    Wire graph;
    if (onnx_find_message(&reader, message, MODEL_GRAPH, &graph))
        model->graph = read_graph(&reader, graph);
    for (WireField field; wire_next_field(&message, &field);) {
        if (field.number == MODEL_OPSET)
            read_opset(wire_span(&field), &model->opset);
        else if (field.number == MODEL_FUNCTION)
            g_hash_table_add(model->functions, read_function(&reader, wire_span(&field)));
    }
    if (!model->graph)
        arena_give_up(arena, GPNPU_ERROR_INPUT, "not an ONNX model: it holds no graph");
    model->inputs = true_inputs(arena, model->graph);
    model->find_operator = onnx_find_operator;
    model->apply = onnx_apply;
    if (model->opset > ONNX_NEWEST_OPSET)
        model->warning =
            arena_printf(arena, "opset %" PRId64 " is read as opset %d, the newest known",
                         model->opset, ONNX_NEWEST_OPSET);
}
