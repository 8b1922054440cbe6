/* Reads a tensor's type, shape, quantisation and numbers. The field numbers are those of TFLite's
 * schema.fbs. */
#include "compiler/import/tflite/read.h"

enum {
    TENSOR_SHAPE,
    TENSOR_TYPE,
    TENSOR_BUFFER,
    TENSOR_NAME,
    TENSOR_QUANTISATION,
    TENSOR_IS_VARIABLE,
    TENSOR_SPARSITY,
    TENSOR_SIGNATURE,
    TENSOR_EXTERNAL_BUFFER = 10,
};
enum { BUFFER_DATA, BUFFER_OFFSET, BUFFER_SIZE };
enum {
    QUANTISATION_SCALES = 2,
    QUANTISATION_ZERO_POINTS,
    QUANTISATION_DETAILS_KIND,
    QUANTISATION_DETAILS,
    QUANTISATION_AXIS,
};
enum { DETAILS_NONE = 0, DETAILS_BLOCKS = 2 };
enum { BLOCKS_SCALES, BLOCKS_ZERO_POINTS, BLOCKS_SIZE };

void tflite_count(TfliteReader *reader, int64_t entries, int64_t bytes) {
    reader->entry_count += entries;
    reader->loaded_bytes += bytes;
    if (reader->entry_count > IMPORT_MAX_ENTRIES)
        arena_give_up(reader->arena, GPNPU_ERROR_INPUT,
                      "more than the limit of %d names, attributes and tensors",
                      IMPORT_MAX_ENTRIES);
    if (reader->loaded_bytes > IMPORT_MAX_CONSTANT_BYTES + 2 * reader->codes.file->size)
        arena_give_up(reader->arena, GPNPU_ERROR_INPUT,
                      "its weights and names pass the limit of %d MB, and twice its size",
                      IMPORT_MAX_CONSTANT_BYTES >> 20);
}

const char *tflite_read_text(TfliteReader *reader, FlatTable table, int field) {
    StoredTensor text = flat_numbers(table, field, ELEMENT_UINT8);
    tflite_count(reader, 1, text.shape.extents[0]);
    return file_text(reader->arena, text.bytes, text.shape.extents[0]);
}

const char *tflite_tensor_name(TfliteReader *reader, FlatTable tensor) {
    return tflite_read_text(reader, tensor, TENSOR_NAME);
}

bool tflite_is_variable(FlatTable tensor) {
    return flat_integer(tensor, TENSOR_IS_VARIABLE, ELEMENT_UINT8, 0);
}

G_NORETURN static void reject(const TfliteReader *reader, GpnpuErrorCode code, const char *name,
                              const char *cause) {
    arena_give_up(reader->arena, code, "tensor '%s' %s", name, cause);
}

static ElementType read_type(FlatTable tensor) {
    static const ElementType types[] = {
        ELEMENT_FLOAT,  ELEMENT_FLOAT16,    ELEMENT_INT32,  ELEMENT_UINT8,     ELEMENT_INT64,
        ELEMENT_STRING, ELEMENT_BOOL,       ELEMENT_INT16,  ELEMENT_COMPLEX64, ELEMENT_INT8,
        ELEMENT_DOUBLE, ELEMENT_COMPLEX128, ELEMENT_UINT64, ELEMENT_UNDEFINED, ELEMENT_UNDEFINED,
        ELEMENT_UINT32, ELEMENT_UINT16,     ELEMENT_INT4,   ELEMENT_BFLOAT16,  ELEMENT_UNDEFINED,
        ELEMENT_UINT4};
    int64_t code = flat_integer(tensor, TENSOR_TYPE, ELEMENT_UINT8, 0);
    return code < (int64_t)G_N_ELEMENTS(types) ? types[code] : ELEMENT_UNDEFINED;
}

static GpnpuShape read_shape(const TfliteReader *reader, FlatTable tensor, int field,
                             const char *name) {
    StoredTensor extents = flat_numbers(tensor, field, ELEMENT_INT32);
    if (extents.shape.extents[0] > GPNPU_MAX_RANK)
        reject(reader, GPNPU_ERROR_INPUT, name,
               arena_printf(reader->arena, "has more than the limit of %d axes", GPNPU_MAX_RANK));
    GpnpuShape shape = {.rank = (int)extents.shape.extents[0]};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.extents[axis] = MAX(stored_integer(&extents, axis), -1);
    return shape;
}

/* A large model keeps its weights behind the FlatBuffer, and an offset of 1 is a placeholder. */
static StoredTensor read_buffer(const TfliteReader *reader, FlatTable tensor) {
    int64_t index = flat_integer(tensor, TENSOR_BUFFER, ELEMENT_UINT32, 0);
    FlatTable buffer =
        index ? flat_at(reader->buffers, index, "buffer") : (FlatTable){tensor.file, 0};
    StoredTensor data = flat_numbers(buffer, BUFFER_DATA, ELEMENT_UINT8);
    int64_t offset = flat_integer(buffer, BUFFER_OFFSET, ELEMENT_UINT64, 0);
    if (offset > 1) {
        data.shape.extents[0] = flat_integer(buffer, BUFFER_SIZE, ELEMENT_UINT64, 0);
        data.bytes = flat_span(tensor.file, offset, data.shape.extents[0]);
    }
    return data;
}

StoredTensor *tflite_read_constant(TfliteReader *reader, FlatTable tensor, const char *name) {
    if (flat_integer(tensor, TENSOR_EXTERNAL_BUFFER, ELEMENT_UINT32, 0))
        reject(reader, GPNPU_ERROR_UNSUPPORTED, name,
               "lies in another file, which is not supported");
    StoredTensor data = read_buffer(reader, tensor);
    StoredTensor constant = {name, read_type(tensor),
                             read_shape(reader, tensor, TENSOR_SHAPE, name), NULL};
    FlatTable sparsity = flat_table(tensor, TENSOR_SPARSITY);
    bool fits = shape_within_limit(&constant.shape);
    if (data.shape.extents[0] == 0 && !sparsity.position &&
        !(fits && gpnpu_shape_elements(&constant.shape) == 0))
        return NULL;
    if (!fits)
        reject(reader, GPNPU_ERROR_INPUT, name,
               arena_printf(reader->arena,
                            "has a negative extent, or passes the limit of %d elements",
                            IMPORT_MAX_ELEMENTS));
    tflite_count(reader, 0, (int64_t)stored_size(&constant));
    if (sparsity.position)
        constant.bytes = tflite_densify(reader, sparsity, &constant, &data);
    else if ((int64_t)stored_size(&constant) > data.shape.extents[0])
        reject(reader, GPNPU_ERROR_INPUT, name, "does not hold as many numbers as its shape says");
    else if (element_info(constant.type)->bits)
        constant.bytes = data.bytes;
    return arena_keep(reader->arena, g_memdup2(&constant, sizeof constant), g_free);
}

static const StoredTensor *read_list(TfliteReader *reader, FlatTable table, int field,
                                     ElementType type) {
    StoredTensor list = flat_numbers(table, field, type);
    tflite_count(reader, 0, (int64_t)stored_size(&list));
    return list.shape.extents[0] ? arena_keep(reader->arena, g_memdup2(&list, sizeof list), g_free)
                                 : NULL;
}

/* The scales of blocks are a tensor of their own. Those of a row are for blocks along the row. */
static void read_blocks(TfliteReader *reader, FlatTables tensors, FlatTable blocks,
                        Declaration *declaration) {
    Quantisation *quantisation = &declaration->quantisation;
    int64_t scales = flat_integer(blocks, BLOCKS_SCALES, ELEMENT_INT32, 0);
    int64_t zero_points = flat_integer(blocks, BLOCKS_ZERO_POINTS, ELEMENT_INT32, 0);
    const char *name = declaration->port.name;
    quantisation->scales = tflite_read_constant(reader, flat_at(tensors, scales, "tensor"), name);
    if (zero_points >= 0)
        quantisation->zero_points =
            tflite_read_constant(reader, flat_at(tensors, zero_points, "tensor"), name);
    quantisation->block = flat_integer(blocks, BLOCKS_SIZE, ELEMENT_INT32, 0);
    quantisation->axis = -1;
    if (!quantisation->scales || quantisation->block < 1)
        reject(reader, GPNPU_ERROR_INPUT, name, "lacks the scales or the size of its blocks");
}

static void read_quantisation(TfliteReader *reader, FlatTables tensors, FlatTable table,
                              Declaration *declaration) {
    int64_t details = flat_integer(table, QUANTISATION_DETAILS_KIND, ELEMENT_UINT8, DETAILS_NONE);
    if (details == DETAILS_BLOCKS) {
        read_blocks(reader, tensors, flat_table(table, QUANTISATION_DETAILS), declaration);
        return;
    }
    if (details != DETAILS_NONE)
        reject(reader, GPNPU_ERROR_UNSUPPORTED, declaration->port.name,
               "is quantised in a way that is not supported");
    const StoredTensor *scales = read_list(reader, table, QUANTISATION_SCALES, ELEMENT_FLOAT);
    /* Converters write one scale of 0 for integers that mean themselves. */
    if (!scales || (scales->shape.extents[0] == 1 && stored_real(scales, 0) == 0))
        return;
    declaration->quantisation = (Quantisation){
        .scales = scales,
        .zero_points = read_list(reader, table, QUANTISATION_ZERO_POINTS, ELEMENT_INT64),
        .axis = flat_integer(table, QUANTISATION_AXIS, ELEMENT_INT32, 0)};
}

Declaration *tflite_read_declaration(TfliteReader *reader, FlatTables tensors, FlatTable tensor,
                                     const char *name) {
    Declaration *declaration = ARENA_NEW(reader->arena, Declaration, 1);
    GpnpuShape shape = read_shape(reader, tensor, TENSOR_SHAPE, name);
    GpnpuShape signature = read_shape(reader, tensor, TENSOR_SIGNATURE, name);
    bool may_be_free = signature.rank == shape.rank && !tflite_is_variable(tensor);
    declaration->port = (DeclaredPort){name, true, may_be_free ? signature : shape};
    declaration->type = read_type(tensor);
    if (element_info(declaration->type)->integral && declaration->type != ELEMENT_BOOL)
        read_quantisation(reader, tensors, flat_table(tensor, TENSOR_QUANTISATION), declaration);
    return declaration;
}
