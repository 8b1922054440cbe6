/* Building a tile program, and going through one. */
#include "compiler/tile/program.h"

#include "isa/integer.h"

#include <string.h>

static guint shape_hash(const void *pointer) {
    const Transfer *transfer = pointer;
    uint64_t hash = (uint64_t)transfer->bytes * ISA_ENGINE_COUNT + transfer->engine;
    for (const TransferAxis *axis = transfer->axes; axis < transfer->axes + transfer->rank; axis++)
        hash = (hash * 31 + (uint64_t)axis->count) * 31 + (uint64_t)axis->far_stride;
    return (guint)hash;
}

static gboolean shape_equal(const void *first, const void *second) {
    return transfers_equal(first, second);
}

static void buffer_free(Buffer *buffer) {
    if (!buffer)
        return;
    g_bytes_unref(buffer->contents);
    g_clear_pointer(&buffer->borders, g_array_unref);
    g_free(buffer);
}

static void region_clear(Region *region) {
    g_free(region->name);
}

TileProgram *tile_program_new(const GpnpuMachine *machine) {
    TileProgram *program = g_new(TileProgram, 1);
    *program = (TileProgram){
        .machine = machine,
        .sharers = 1,
        .core_count = 1,
        .buffers = g_ptr_array_new_null_terminated(1, (GDestroyNotify)buffer_free, true),
        .regions = g_array_new(FALSE, FALSE, sizeof(Region)),
        .shapes = g_hash_table_new_full(shape_hash, shape_equal, g_free, NULL),
        .bodies = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
                                        (GDestroyNotify)body_free),
        .calls = g_ptr_array_new_with_free_func((GDestroyNotify)call_free),
        .lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
        .allocations = g_ptr_array_new_with_free_func(g_free),
    };
    g_array_set_clear_func(program->regions, (GDestroyNotify)region_clear);
    program->cores[0] = tile_program_list(program);
    return program;
}

void tile_program_free(TileProgram *program) {
    if (!program)
        return;
    g_ptr_array_unref(program->buffers);
    g_array_unref(program->regions);
    g_hash_table_unref(program->shapes);
    g_hash_table_unref(program->bodies);
    g_ptr_array_unref(program->calls);
    g_ptr_array_unref(program->lists);
    g_ptr_array_unref(program->allocations);
    g_free(program);
}

void *tile_program_copy(TileProgram *program, const void *data, size_t bytes) {
    void *copy = g_memdup2(data, bytes);
    g_ptr_array_add(program->allocations, copy);
    return copy;
}

GArray *tile_program_list(TileProgram *program) {
    GArray *statements = g_array_new(FALSE, FALSE, sizeof(Statement));
    g_ptr_array_add(program->lists, statements);
    return statements;
}

Buffer *tile_program_buffer(TileProgram *program, const char *name, Memory memory, Role role,
                            int64_t bytes) {
    Buffer *buffer = g_new(Buffer, 1);
    *buffer = (Buffer){name, memory, role, bytes, .slots = 1, .address = NO_ADDRESS};
    g_ptr_array_add(program->buffers, buffer);
    return buffer;
}

const Shape *tile_program_shape(TileProgram *program, const Transfer *transfer) {
    Shape *shape = g_hash_table_lookup(program->shapes, transfer);
    if (shape)
        return shape;
    Transfer full = *transfer;
    for (int axis = 0; axis < full.rank; axis++)
        full.axes[axis].ragged_loop = 0;
    shape = g_new(Shape, 1);
    shape->transfer = *transfer;
    if (shape_equal(&full, transfer)) {
        shape->full = shape;
        shape->burst = burst_of(program->machine, transfer);
        burst_spare_banks(program->machine, &shape->burst);
    } else {
        shape->full = tile_program_shape(program, &full);
        shape->burst = shape->full->burst;
    }
    g_hash_table_add(program->shapes, shape);
    return shape;
}

const Body *tile_program_body(TileProgram *program, Body *body) {
    g_autoptr(GBytes) key = body_key(body);
    const Body *known = g_hash_table_lookup(program->bodies, key);
    if (known) {
        body_free(body);
        return known;
    }
    g_hash_table_insert(program->bodies, g_steal_pointer(&key), body);
    return body;
}

int tile_program_region(TileProgram *program, Region region) {
    g_array_append_val(program->regions, region);
    return (int)program->regions->len - 1;
}

static void note_used(void *used, Buffer *buffer, G_GNUC_UNUSED Use use) {
    g_hash_table_add(used, buffer);
}

/* A call still describes an operand that stays in LRM, or that its strips have windows on. */
static void note_operands(GHashTable *used, const KernelCall *call) {
    for (int operand = 0; call && operand <= call->input_count; operand++) {
        g_hash_table_add(used, call_operand(call, operand)->buffer);
        g_hash_table_add(used, call_operand(call->whole, operand)->buffer);
    }
}

GHashTable *tile_program_named_buffers(const TileProgram *program) {
    GHashTable *used = g_hash_table_new(NULL, NULL);
    for (int core = 0; core < program->core_count; core++) {
        EACH_STATEMENT (statement, program->cores[core]) {
            statement_each_buffer(statement, note_used, used);
            note_operands(used, statement->kind == STATEMENT_KERNEL ? statement->kernel : NULL);
        }
    }
    return used;
}

void tile_program_drop_unused(TileProgram *program) {
    g_autoptr(GHashTable) used = tile_program_named_buffers(program);
    for (guint index = 0; index < program->regions->len; index++)
        note_operands(used, g_array_index(program->regions, Region, index).call);
    Buffer **buffers = (Buffer **)program->buffers->pdata;
    int kept = 0;
    for (guint index = 0; index < program->buffers->len; index++) {
        Buffer *buffer = g_steal_pointer(&buffers[index]);
        bool is_data = buffer->role == ROLE_CONSTANT && buffer->address != NO_ADDRESS;
        if (g_hash_table_contains(used, buffer) || is_data || buffer->role == ROLE_INPUT ||
            buffer->role == ROLE_OUTPUT || buffer->role == ROLE_RESIDENT)
            buffers[kept++] = buffer;
        else
            buffer_free(buffer);
    }
    g_ptr_array_set_size(program->buffers, kept);
}

static Statement with_references(TileProgram *program, Statement statement,
                                 const Reference *references, int count) {
    statement.reference_count = count;
    statement.references =
        tile_program_copy(program, references, (size_t)count * sizeof *references);
    return statement;
}

Statement statement_kernel(TileProgram *program, KernelCall *call) {
    g_ptr_array_add(program->calls, call);
    return (Statement){STATEMENT_KERNEL, .kernel = call};
}

Statement statement_loop(TileProgram *program, int64_t extent, int64_t step, int64_t grain) {
    Loop loop = {extent, step, grain, tile_program_list(program)};
    return (Statement){STATEMENT_LOOP, .loop = tile_program_copy(program, &loop, sizeof loop)};
}

Statement statement_copy(TileProgram *program, const Transfer *transfer, Reference near,
                         Reference far) {
    Statement copy = {STATEMENT_COPY, .shape = tile_program_shape(program, transfer)};
    return with_references(program, copy, (Reference[]){near, far}, SIDES);
}

Statement statement_call(TileProgram *program, const Body *body, const Reference *arguments) {
    return with_references(program, (Statement){STATEMENT_CALL, .body = body}, arguments,
                           body->parameter_count);
}

Statement statement_shift(TileProgram *program, const Shift *shift, Reference source) {
    Statement statement = {STATEMENT_SHIFT,
                           .shift = tile_program_copy(program, shift, sizeof *shift)};
    return with_references(program, statement, &source, 1);
}

Use statement_use(const Statement *statement, int reference) {
    if (statement->kind == STATEMENT_CALL)
        return statement->body->parameters[reference].use;
    if (statement->kind == STATEMENT_SHIFT)
        return USE_BOTH;
    bool inward = engine_is_inward(statement->shape->transfer.engine);
    return inward == (reference == NEAR) ? USE_WRITES : USE_READS;
}

static void call_each_buffer(const KernelCall *call, BufferVisit *visit, void *user) {
    for (int input = 0; input < call->input_count; input++)
        visit(user, input == 0 && call->takes ? call->takes : call->inputs[input].buffer,
              USE_READS);
    if (call->keeps)
        visit(user, call->keeps, USE_WRITES);
    if (call->stores)
        visit(user, call->output.buffer, USE_WRITES);
}

void statement_each_buffer(const Statement *statement, BufferVisit *visit, void *user) {
    if (statement->kind == STATEMENT_KERNEL)
        call_each_buffer(statement->kernel, visit, user);
    if (statement->kind == STATEMENT_LOOP)
        EACH_STATEMENT (inner, statement->loop->statements)
            statement_each_buffer(inner, visit, user);
    for (int index = 0; index < statement->reference_count; index++)
        if (statement->references[index].buffer)
            visit(user, statement->references[index].buffer, statement_use(statement, index));
}

/* Where the loops around a statement are, the outermost first. */
typedef struct {
    TileProgram *program;
    StatementVisit *visit;
    void *user;
    int depth;
    const Loop *loops[TILE_MAX_DEPTH];
    int64_t starts[TILE_MAX_DEPTH], sizes[TILE_MAX_DEPTH];
} Run;

static const Shape *present_shape(const Run *run, const Shape *shape) {
    if (shape->full == shape)
        return shape;
    Transfer transfer = shape->full->transfer;
    bool shrinks = false;
    for (int axis = 0; axis < transfer.rank; axis++) {
        int level = run->depth - (int)shape->transfer.axes[axis].ragged_loop;
        if (level == run->depth || run->sizes[level] == run->loops[level]->step)
            continue;
        transfer.axes[axis].count =
            transfer.axes[axis].count * run->sizes[level] / run->loops[level]->step;
        shrinks = true;
    }
    return shrinks ? tile_program_shape(run->program, &transfer) : shape->full;
}

static void visit_instance(const Run *run, const Statement *source) {
    Reference references[BODY_MAX_PARAMETERS];
    Statement instance = *source;
    instance.references = references;
    for (int index = 0; index < source->reference_count; index++) {
        const Reference *moving = &source->references[index];
        references[index] = reference_to(moving->buffer, moving->offset);
        for (int level = 0; moving->steps && level < run->depth; level++)
            references[index].offset +=
                run->starts[level] * moving->steps->bytes[run->depth - 1 - level];
    }
    if (source->kind == STATEMENT_COPY)
        instance.shape = present_shape(run, source->shape);
    run->visit(run->user, &instance, source);
}

static void run_statements(Run *run, const GArray *statements) {
    EACH_STATEMENT (statement, statements) {
        if (statement->kind != STATEMENT_LOOP) {
            visit_instance(run, statement);
            continue;
        }
        const Loop *loop = statement->loop;
        int level = run->depth++;
        run->loops[level] = loop;
        for (int64_t start = 0; start < loop->extent; start += loop->step) {
            run->sizes[level] = round_up(MIN(loop->step, loop->extent - start), loop->grain);
            run->starts[level] = MIN(start, loop->extent - run->sizes[level]);
            run_statements(run, loop->statements);
        }
        run->depth--;
    }
}

void statements_run(TileProgram *program, const GArray *statements, StatementVisit *visit,
                    void *user) {
    run_statements(&(Run){.program = program, .visit = visit, .user = user}, statements);
}
