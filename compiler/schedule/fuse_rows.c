/* Joins the maps and reductions of a softmax, a normalisation or the like into one rows call. From
 * the last of them back, a call joins where only those that have joined read its result. The joint
 * call takes the place of the last, and only where the cost model finds it faster. */
#include "compiler/graph/view.h"
#include "compiler/schedule/tiling/rows.h"
#include "compiler/schedule/tiling/tiler.h"

enum { FURTHEST_STEP = 64 }; /* in statements, from the last */

typedef struct {
    Schedule *schedule;
    GHashTable *uses;
    GHashTable *concats; /* the concat of two inputs, by each of them */
} Fusion;

/* The statements, the latest first. */
typedef struct {
    int count;
    Statement *steps[ROWS_MAX_STEPS];
    const Node *concat; /* that two of them make, or NULL */
} Group;

static bool may_be_step(const Fusion *fusion, const Statement *statement) {
    const KernelCall *call = statement->kind == STATEMENT_KERNEL ? statement->kernel : NULL;
    return call && !call_is_copy(call) && rows_may_hold(call_node(call, 0)) &&
           rows_may_hold(call->output.node) && uses_let_move(fusion->uses, call);
}

static bool is_read_only_by(const Fusion *fusion, const Group *group, const Operand *made) {
    const Uses *uses = g_hash_table_lookup(fusion->uses, made->buffer);
    int readers = 0;
    for (int index = 0; index < group->count; index++)
        readers += call_span_of(group->steps[index]->kernel, made->buffer).end > 0;
    return made->buffer->role == ROLE_TENSOR && !made->buffer->borders && uses->writers == 1 &&
           readers > 0 && readers == uses->readers;
}

static bool is_other_part(const Fusion *fusion, const Group *group, const KernelCall *call) {
    return group->concat &&
           g_hash_table_lookup(fusion->concats, call->output.node) == group->concat;
}

static Group grow_group(const Fusion *fusion, Statement *first, Statement *last) {
    Group group = {1, {last}, g_hash_table_lookup(fusion->concats, last->kernel->output.node)};
    bool has_both = false;
    for (Statement *statement = last; statement-- > first && group.count < ROWS_MAX_STEPS;) {
        if (!may_be_step(fusion, statement))
            continue;
        has_both |= is_other_part(fusion, &group, statement->kernel);
        if (is_other_part(fusion, &group, statement->kernel) ||
            is_read_only_by(fusion, &group, &statement->kernel->output))
            group.steps[group.count++] = statement;
    }
    group.concat = has_both ? group.concat : NULL;
    return group;
}

/* Whether the two are the same bytes, index for index. */
static bool lie_alike(const Rows *rows, const Operand *one, const Operand *other,
                      int64_t apart_bytes) {
    const View first = rows_view(rows, one), second = rows_view(rows, other);
    return one->buffer == other->buffer && first.offset + apart_bytes == second.offset &&
           view_same_strides(&rows->shape, &first, &second);
}

static const KernelCall *step_call(const Group *group, int step) {
    return group->steps[group->count - 1 - step]->kernel;
}

/* False where a step reads another's result in some other order. */
static bool bind_inputs(KernelCall *joint, const Group *group) {
    const Rows *rows = joint->details;
    for (int step = 0; step < rows->count; step++) {
        const KernelCall *call = step_call(group, step);
        for (int leaf = 0; leaf < call->input_count; leaf++) {
            const Operand *own = &call->inputs[leaf];
            const int source = rows->steps[step].sources[leaf];
            for (int maker = 0; maker < rows->count; maker++)
                if (source == ROWS_MAX_INPUTS + maker
                        ? !lie_alike(rows, &step_call(group, maker)->output, own, 0)
                        : source < ROWS_MAX_INPUTS &&
                              own->buffer == step_call(group, maker)->output.buffer)
                    return false;
            if (source < ROWS_MAX_INPUTS) {
                joint->inputs[source].buffer = own->buffer;
                joint->inputs[source].view = rows_view(rows, own);
            }
        }
    }
    return true;
}

static bool bind_output(KernelCall *joint, const Group *group) {
    const Rows *rows = joint->details;
    const KernelCall *last = step_call(group, rows->results[0]);
    const int inner = rows->shape.rank - 1;
    joint->output.buffer = last->output.buffer;
    joint->output.view = rows_view(rows, &last->output);
    joint->result_view = last->result_view;
    if (rows->result_count == 1)
        return true;
    Operand starts = last->output;
    starts.shape.extents[starts.shape.rank - 1] = 1;
    return lie_alike(rows, &starts, &step_call(group, rows->results[1])->output,
                     rows->shape.extents[inner] * joint->output.view.strides[inner]);
}

/* NULL where they make no such call. */
static KernelCall *joint_call(const Fusion *fusion, const Group *group) {
    g_autoptr(GPtrArray) nodes = g_ptr_array_new();
    for (int step = 0; step < group->count; step++)
        g_ptr_array_extend(nodes, step_call(group, step)->nodes, NULL, NULL);
    if (group->concat)
        g_ptr_array_add(nodes, (Node *)group->concat);
    KernelCall *joint =
        rows_call(fusion->schedule->arithmetic, (Node *const *)nodes->pdata, (int)nodes->len);
    if (joint && !(bind_inputs(joint, group) && bind_output(joint, group)))
        g_clear_pointer(&joint, call_free);
    return joint;
}

/* Leaves out the earliest steps until the rest make a call. A statement that is no more has none.
 */
static void fuse_group(const Fusion *fusion, Group group) {
    KernelCall *joint = NULL;
    while (group.count > 1 && !(joint = joint_call(fusion, &group)))
        group.count--;
    if (!joint)
        return;
    int64_t gain_cycles = -call_cost(fusion->schedule, joint, 0, NULL);
    for (int step = 0; gain_cycles > -COST_NEVER && gain_cycles <= 0 && step < group.count; step++)
        gain_cycles += call_cost(fusion->schedule, step_call(&group, step), 0, NULL);
    if (gain_cycles <= 0) {
        call_free(joint);
        return;
    }
    for (int step = 1; step < group.count; step++)
        group.steps[step]->kernel = NULL;
    *group.steps[0] = statement_kernel(fusion->schedule->tiles, joint);
}

bool fuse_rows(Schedule *schedule, GError **error) {
    g_autoptr(GHashTable) uses = uses_count(schedule->tiles);
    g_autoptr(GHashTable) concats = g_hash_table_new(NULL, NULL);
    const Fusion fusion = {schedule, uses, concats};
    GRAPH_EACH_NODE (node, schedule->graph)
        for (int input = 0; node->operation == OP_CONCAT && node->input_count == ROWS_MAX_RESULTS &&
                            input < node->input_count;
             input++)
            g_hash_table_insert(concats, node->inputs[input], node);
    const GArray *statements = schedule->tiles->cores[0];
    for (guint index = statements->len; index-- > 0;) {
        if (!gpnpu_observer_progress(schedule->options.observer, "fusing", statements->len - index,
                                     statements->len, error))
            return false;
        Statement *last = statement_at(statements, index);
        if (may_be_step(&fusion, last))
            fuse_group(&fusion, grow_group(&fusion, last - MIN(index, FURTHEST_STEP), last));
    }
    return true;
}
