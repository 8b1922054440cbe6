/* What each pass takes for granted, since the passes before it see to that. A program that someone
 * has written by hand must be held to it first. */
#include "compiler/schedule/passes.h"

/* How far the passes have brought a program. */
typedef enum { UNBEGUN, LOWERED, INTERLEAVED, PLACED, KEPT, PARTITIONED, TILED } Stage;

static Stage stage_before(const SchedulePass *pass) {
    static const struct {
        const char *pass;
        Stage stage;
    } stages[] = {{"lower", UNBEGUN},     {"fuse", LOWERED}, {"interleave", LOWERED},
                  {"place", INTERLEAVED}, {"keep", PLACED},  {"partition", KEPT},
                  {"tile", PARTITIONED}};
    for (size_t index = 0; index < G_N_ELEMENTS(stages); index++)
        if (g_str_equal(stages[index].pass, pass->name))
            return stages[index].stage;
    return TILED;
}

/* Each of these gives what is wrong, or NULL. */

static const char *operand_fault(const Operand *operand, bool is_output, Stage stage) {
    const Buffer *buffer = operand->buffer;
    if (buffer->memory == MEMORY_LRM || buffer->role == ROLE_TRANSIENT || buffer->role == ROLE_SPAN)
        return "an operand that is in LRM, or is no tensor";
    if (stage < PLACED && (buffer->memory == MEMORY_OCM || buffer->address != NO_ADDRESS))
        return "an operand that is placed already";
    if (stage >= PLACED && (buffer->memory == MEMORY_UNPLACED ||
                            (buffer->memory == MEMORY_OCM && buffer->address == NO_ADDRESS)))
        return "an operand that is not placed";
    for (int axis = 0; is_output && axis < operand->shape.rank; axis++)
        if (operand->view.strides[axis] == 0 && operand->shape.extents[axis] > 1)
            return "an output that overlaps itself";
    return NULL;
}

static bool is_kept_image(const GpnpuMachine *machine, const KernelCall *call,
                          const Buffer *image) {
    const Distribution *over = &image->distribution;
    if (call != call->whole || !call_is_product(call) || call_node(call, 0)->operation != OP_CONV ||
        image->memory != MEMORY_LRM || image->role != ROLE_TENSOR || image->address == NO_ADDRESS)
        return false;
    for (int axis = 0; axis < PE_AXES; axis++) {
        const int64_t extent = axis == UNITS && image == call->takes
                                   ? call->inputs[0].shape.extents[1 + axis]
                                   : call->output.shape.extents[1 + axis];
        if (over->pes[axis] < 1 || extent % over->pes[axis] || over->share[axis] < 1 ||
            over->share[axis] > image->bytes || over->pitch_bytes[axis] < 1 ||
            over->pitch_bytes[axis] > image->bytes)
            return false;
    }
    for (int axis = 0; axis < IMAGE_AXES; axis++)
        if (MIN(over->before[axis], over->after[axis]) < 0 ||
            MAX(over->before[axis], over->after[axis]) > image->bytes)
            return false;
    return over->pes[ROWS] <= machine->pe_rows && over->pes[COLUMNS] <= machine->pe_cols &&
           over->pes[ROWS] * over->pes[COLUMNS] * over->pes[UNITS] <= gpnpu_machine_pes(machine);
}

static const char *call_fault(const GpnpuMachine *machine, const KernelCall *call, Stage stage) {
    if (stage == TILED)
        return "a kernel call";
    if (stage < INTERLEAVED && call != call->whole)
        return "a part of a call";
    if (stage < KEPT && (call->takes || call->keeps))
        return "an image that is kept in LRM";
    if ((call->takes && !is_kept_image(machine, call, call->takes)) ||
        (call->keeps && !is_kept_image(machine, call, call->keeps)))
        return "a kept image that does not suit its layer";
    const char *fault = NULL;
    for (int index = 0; !fault && index <= call->input_count; index++)
        fault = operand_fault(call_operand(call, index), index == call->input_count, stage);
    return fault;
}

static const char *statement_fault(const TileProgram *program, const Statement *statement,
                                   Stage stage) {
    switch (statement->kind) {
    case STATEMENT_KERNEL: return call_fault(program->machine, statement->kernel, stage);
    case STATEMENT_WARM: return NULL;
    case STATEMENT_COPY:
    case STATEMENT_REGION:
    case STATEMENT_BARRIER: return stage < PARTITIONED ? "a copy, a region or a barrier" : NULL;
    default: return stage < TILED ? "statements that are tiled already" : NULL;
    }
}

static const char *program_fault(const TileProgram *program, Stage stage) {
    if (stage == UNBEGUN && (program->buffers->len > 0 || program->cores[0]->len > 0))
        return "a program: it starts from the model alone";
    if (program->asynchronous)
        return "a program that is pipelined already";
    if (stage < PARTITIONED && program->core_count > 1)
        return "several cores";
    const char *fault = NULL;
    for (int core = 0; core < program->core_count; core++)
        EACH_STATEMENT (statement, program->cores[core])
            fault = fault ? fault : statement_fault(program, statement, stage);
    return fault;
}

bool pass_admits(const SchedulePass *pass, const TileProgram *program, GError **error) {
    const char *fault = program_fault(program, stage_before(pass));
    return !fault ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "the pass %s cannot take %s", pass->name, fault);
}
