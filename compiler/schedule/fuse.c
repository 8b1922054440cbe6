/* Joins kernel calls, so that what passes between them never goes to OCM: a product and the map
 * behind it, which becomes its epilogue, or a product and a pointwise one. The joint call takes the
 * place of the later of the two, and only where the cost model finds it faster. */
#include "compiler/graph/view.h"
#include "compiler/schedule/tiling/product.h"

typedef struct {
    Schedule *schedule;
    GHashTable *uses;
    GHashTable *producers; /* the Statement of a product, by the buffer that it writes */
} Fusion;

static const Chain *chain_of(const KernelCall *product) {
    return product->details;
}

static const Layer *last_layer(const KernelCall *product) {
    return &chain_of(product)->layers[chain_of(product)->count - 1];
}

/* The product that makes an operand for this one reader alone, or NULL. */
static Statement *producer_of(const Fusion *fusion, const Operand *operand) {
    if (!uses_are_private(fusion->uses, operand->buffer) || operand->buffer->borders)
        return NULL;
    return g_hash_table_lookup(fusion->producers, operand->buffer);
}

/* The inputs that it shares with `product` are bound already. */
static KernelCall *joint_call(const KernelCall *product, const KernelCall *later) {
    g_autoptr(GPtrArray) nodes = g_ptr_array_copy(product->nodes, NULL, NULL);
    g_ptr_array_extend(nodes, later->nodes, NULL, NULL);
    KernelCall *joint =
        product_call(product->arithmetic, (Node *const *)nodes->pdata, (int)nodes->len);
    for (int input = 0; input < product->input_count; input++) {
        joint->inputs[input].buffer = product->inputs[input].buffer;
        joint->inputs[input].view = product->inputs[input].view;
    }
    joint->result_view = later->result_view;
    return joint;
}

/* A map may see the product's result reshaped or transposed, and so must the product see its
 * operands. */
static bool bind_along_product(Operand *bound, const Operand *operand, const Operand *own_leaf,
                               const Operand *made) {
    View seen = own_leaf->view;
    for (int axis = 0; axis < own_leaf->shape.rank; axis++)
        seen.strides[axis] /= operand_element_bytes(own_leaf);
    bound->buffer = operand->buffer;
    bound->view = operand->view;
    return view_undo(&own_leaf->shape, &seen, &made->shape, &bound->view);
}

static bool is_whole_and_dense(const Operand *made) {
    View dense = view_in_bytes(view_dense(&made->shape), made->node);
    return made->view.offset == 0 && view_same_strides(&made->shape, &made->view, &dense) &&
           made->buffer->bytes == gpnpu_shape_elements(&made->shape) * operand_element_bytes(made);
}

static KernelCall *with_epilogue(const KernelCall *product, const KernelCall *map, int leaf) {
    const Operand *own = &map->inputs[leaf];
    int own_leaves = 0;
    for (int input = 0; input < map->input_count; input++)
        own_leaves += map->inputs[input].buffer == own->buffer;
    if (own_leaves > 1 || last_layer(product)->epilogue.elementwise ||
        !is_whole_and_dense(&product->output) ||
        product->input_count + map->input_count - 1 > CALL_MAX_INPUTS)
        return NULL;
    KernelCall *joint = joint_call(product, map);
    bool binds = joint->input_count == product->input_count + map->input_count - 1 &&
                 bind_along_product(&joint->output, &map->output, own, &product->output);
    for (int input = 0, side = product->input_count; binds && input < map->input_count; input++)
        if (input != leaf)
            binds = bind_along_product(&joint->inputs[side++], &map->inputs[input], own,
                                       &product->output);
    if (!binds)
        g_clear_pointer(&joint, call_free);
    return joint;
}

static bool is_pointwise(const Layer *layer) {
    return layer->constant && layer->groups == 1 &&
           layer->taps[ROWS] * layer->taps[COLUMNS] * layer->stride[ROWS] * layer->stride[COLUMNS] *
                   layer_positions(layer) ==
               1;
}

/* A chain cannot be cut by channels, so all its weights must be in OCM at once. */
static KernelCall *with_layer(const Fusion *fusion, const KernelCall *product,
                              const KernelCall *next) {
    const Layer *first = &chain_of(product)->layers[0];
    if (next->kernel != product->kernel || !first->constant || !is_pointwise(last_layer(next)) ||
        (first->groups > 1 && first->node->operation == OP_MATMUL) ||
        chain_of(product)->count + chain_of(next)->count > PRODUCT_MAX_LAYERS ||
        !operands_coincide(&product->output, &next->inputs[0]) ||
        product->input_count + next->input_count - 1 > CALL_MAX_INPUTS ||
        product->constant_bytes + next->constant_bytes > fusion->schedule->machine->ocm_size / 8)
        return NULL;
    for (int input = 1; input < next->input_count; input++)
        if (next->inputs[input].buffer == product->output.buffer)
            return NULL;
    KernelCall *joint = joint_call(product, next);
    for (int index = 1; index <= next->input_count; index++) {
        Operand *bound = call_operand(joint, product->input_count + index - 1);
        bound->buffer = call_operand(next, index)->buffer;
        bound->view = call_operand(next, index)->view;
    }
    return joint;
}

/* Takes `joint`, which may be NULL. A statement that is no more has no call. */
static bool replace_if_faster(Fusion *fusion, Statement *earlier, Statement *later,
                              KernelCall *joint) {
    Schedule *schedule = fusion->schedule;
    if (!joint)
        return false;
    int64_t together = call_cost(schedule, joint, 0, NULL);
    if (together == COST_NEVER || together >= call_cost(schedule, earlier->kernel, 0, NULL) +
                                                  call_cost(schedule, later->kernel, 0, NULL)) {
        call_free(joint);
        return false;
    }
    earlier->kernel = NULL;
    *later = statement_kernel(schedule->tiles, joint);
    return true;
}

/* The latest product goes first, as the others' results then wait least. */
static void fuse_epilogue(Fusion *fusion, Statement *map) {
    Statement *latest = NULL;
    int leaf = 0;
    for (int input = 0; call_is_map(map->kernel) && input < map->kernel->input_count; input++) {
        Statement *producer = producer_of(fusion, &map->kernel->inputs[input]);
        if (producer && (!latest || producer > latest)) {
            latest = producer;
            leaf = input;
        }
    }
    if (latest)
        replace_if_faster(fusion, latest, map, with_epilogue(latest->kernel, map->kernel, leaf));
}

static void fuse_layer(Fusion *fusion, Statement *next) {
    Statement *producer =
        call_is_product(next->kernel) ? producer_of(fusion, &next->kernel->inputs[0]) : NULL;
    if (producer)
        replace_if_faster(fusion, producer, next,
                          with_layer(fusion, producer->kernel, next->kernel));
}

static void drop_absorbed(TileProgram *tiles) {
    const GArray *statements = tiles->cores[0];
    tiles->cores[0] = tile_program_list(tiles);
    EACH_STATEMENT (statement, statements)
        if (statement->kind != STATEMENT_KERNEL || statement->kernel)
            statements_add(tiles->cores[0], *statement);
}

static bool sweep(Schedule *schedule, void (*fuse)(Fusion *, Statement *), GError **error) {
    TileProgram *tiles = schedule->tiles;
    g_autoptr(GHashTable) uses = uses_count(tiles);
    g_autoptr(GHashTable) producers = g_hash_table_new(NULL, NULL);
    Fusion fusion = {schedule, uses, producers};
    GArray *statements = tiles->cores[0];
    for (guint index = 0; index < statements->len; index++) {
        Statement *statement = statement_at(statements, index);
        if (!gpnpu_observer_progress(schedule->options.observer, "fusing", index, statements->len,
                                     error))
            return false;
        if (statement->kind != STATEMENT_KERNEL)
            continue;
        fuse(&fusion, statement);
        if (call_is_product(statement->kernel) && uses_let_move(uses, statement->kernel))
            g_hash_table_insert(producers, statement->kernel->output.buffer, statement);
    }
    drop_absorbed(tiles);
    return true;
}

bool pass_fuse(Schedule *schedule, GError **error) {
    const unsigned tuning = schedule->options.tuning;
    if ((tuning & TUNE_EPILOGUES && !sweep(schedule, fuse_epilogue, error)) ||
        (tuning & TUNE_KEEP_IN_LRM && !sweep(schedule, fuse_layer, error)) ||
        (tuning & TUNE_FUSE_ROWS && !fuse_rows(schedule, error)))
        return false;
    drop_absorbed(schedule->tiles);
    return true;
}
