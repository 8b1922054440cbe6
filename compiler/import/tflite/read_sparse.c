/* Puts the zeros back into a sparse tensor. Some of its axes may be cut into blocks, each of which
 * adds an axis, and the axes are gone through in a given order, as levels. A dense level has every
 * index. A sparse one lists, for each place in the level above, the indices that are stored. */
#include "compiler/import/tflite/read.h"

#include "compiler/graph/view.h"

enum { SPARSITY_ORDER, SPARSITY_BLOCK_AXES, SPARSITY_LEVELS };
enum {
    LEVEL_IS_SPARSE,
    LEVEL_EXTENT,
    LEVEL_SEGMENTS_KIND,
    LEVEL_SEGMENTS,
    LEVEL_INDICES_KIND,
    LEVEL_INDICES
};
enum { MAX_LEVELS = 2 * GPNPU_MAX_RANK };

typedef struct {
    bool is_sparse;
    int64_t extent, stride;
    StoredTensor segments, indices;
} Level;

typedef struct {
    const TfliteReader *reader;
    const StoredTensor *tensor, *values;
    int level_count;
    Level levels[MAX_LEVELS];
    size_t element_bytes;
    uint8_t *dense;
} Expansion;

static void require(const Expansion *expansion, bool condition) {
    if (!condition)
        arena_give_up(expansion->reader->arena, GPNPU_ERROR_INPUT,
                      "tensor '%s' is sparse, and its indices do not suit it",
                      expansion->tensor->name);
}

static int64_t entry(const Expansion *expansion, const StoredTensor *list, int64_t index) {
    require(expansion, index >= 0 && index < list->shape.extents[0]);
    return stored_integer(list, index);
}

static StoredTensor read_indices(FlatTable level, int kind_field) {
    int64_t kind = flat_integer(level, kind_field, ELEMENT_UINT8, 0);
    return flat_numbers(flat_table(level, kind_field + 1), 0,
                        kind == 1   ? ELEMENT_INT32
                        : kind == 2 ? ELEMENT_UINT16
                                    : ELEMENT_UINT8);
}

static void read_levels(Expansion *expansion, FlatTable sparsity) {
    StoredTensor order = flat_numbers(sparsity, SPARSITY_ORDER, ELEMENT_INT32);
    StoredTensor block_axes = flat_numbers(sparsity, SPARSITY_BLOCK_AXES, ELEMENT_INT32);
    FlatTables tables = flat_tables(sparsity, SPARSITY_LEVELS);
    GpnpuShape shape = expansion->tensor->shape;
    View view = view_dense(&shape);
    require(expansion, tables.count <= MAX_LEVELS);
    expansion->level_count = (int)tables.count;
    unsigned seen = 0;
    /* From the innermost, since a block's size decides the extent and stride of its axis. */
    for (int index = expansion->level_count - 1; index >= 0; index--) {
        FlatTable table = flat_at(tables, index, "level");
        int64_t named = entry(expansion, &order, index);
        bool is_block = named >= shape.rank;
        int64_t axis = is_block ? entry(expansion, &block_axes, named - shape.rank) : named;
        require(expansion, axis >= 0 && axis < shape.rank && !(seen >> axis & 1));
        int64_t extent =
            is_block ? flat_integer(table, LEVEL_EXTENT, ELEMENT_INT32, 0) : shape.extents[axis];
        require(expansion, extent > 0 && shape.extents[axis] % extent == 0);
        expansion->levels[index] = (Level){
            flat_integer(table, LEVEL_IS_SPARSE, ELEMENT_UINT8, 0), extent, view.strides[axis],
            read_indices(table, LEVEL_SEGMENTS_KIND), read_indices(table, LEVEL_INDICES_KIND)};
        shape.extents[axis] /= extent;
        view.strides[axis] *= extent;
        seen |= (unsigned)!is_block << axis;
    }
    require(expansion, seen + 1 == 1U << shape.rank);
}

/* `place` counts what is stored at the level above, and `target` is an element of the tensor. */
static void expand(const Expansion *expansion, int depth, int64_t place, int64_t target) {
    size_t bytes = expansion->element_bytes;
    if (depth == expansion->level_count) {
        require(expansion, place < expansion->values->shape.extents[0] / (int64_t)bytes);
        memcpy(expansion->dense + (size_t)target * bytes,
               expansion->values->bytes + (size_t)place * bytes, bytes);
        return;
    }
    const Level *level = &expansion->levels[depth];
    int64_t first =
        level->is_sparse ? entry(expansion, &level->segments, place) : place * level->extent;
    int64_t end =
        level->is_sparse ? entry(expansion, &level->segments, place + 1) : first + level->extent;
    require(expansion, end - first <= level->extent);
    for (int64_t next = first; next < end; next++) {
        int64_t index = level->is_sparse ? entry(expansion, &level->indices, next) : next - first;
        require(expansion, index >= 0 && index < level->extent);
        expand(expansion, depth + 1, next, target + index * level->stride);
    }
}

const uint8_t *tflite_densify(TfliteReader *reader, FlatTable sparsity, const StoredTensor *tensor,
                              const StoredTensor *values) {
    Expansion expansion = {reader, tensor, values,
                           .element_bytes = (size_t)element_info(tensor->type)->bits / 8};
    if (expansion.element_bytes == 0)
        return NULL;
    read_levels(&expansion, sparsity);
    expansion.dense = arena_allocate(reader->arena, stored_size(tensor));
    expand(&expansion, 0, 0, 0);
    return expansion.dense;
}
