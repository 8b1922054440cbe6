/* For each position of the pool, a batch runs its dot products and keeps the greatest; then it
 * combines their members and requantises them straight into LRM. So nothing is requantised that a
 * maximum would throw away. */
#include "compiler/kernels/product/batch.h"

int64_t input_distance(const Writer *writer, int axis, int64_t pixels) {
    return patch_distance(writer->problem, writer->layer, writer->spread, writer->block, axis,
                          pixels * writer->layer->stride[axis]);
}

static void seek(Writer *writer, int base, int64_t offset, int64_t bytes) {
    if (!writer->bus_known || writer->bus_offset != offset)
        builder_seek(writer->builder, base, offset);
    writer->bus_known = true;
    writer->bus_offset = offset + bytes;
}

/* Where a dot product's operands start, from the `input` and `weights` registers. */
typedef struct {
    int64_t input, weights;
    GpnpuType input_type;
} Operands;

static IsaInstruction mac_of(Writer *writer, const Run *run, const Operands *operands) {
    GpnpuType weight_type = writer->layer->epilogue.weight_type;
    int64_t input = operands->input + run->input_offset;
    int64_t weights = operands->weights + run->weight_offset;
    IsaInstruction mac = {.a = isa_lrm(operands->input_type, writer->input, (int32_t)input),
                          .b = isa_bus(weight_type),
                          .count = (int32_t)run->length};
    if (writer->spread == SPREAD_CHANNELS) {
        seek(writer, writer->input, input, run->length * gpnpu_type_bytes(operands->input_type));
        mac.a = isa_lrm(weight_type, writer->weights, (int32_t)weights);
        mac.b = isa_bus(operands->input_type);
    } else if (writer->spread == SPREAD_BOTH) {
        mac.b = isa_v(writer->held + (int)(weights / WORD_BYTES));
        mac.b.type = (uint8_t)weight_type;
    }
    return mac;
}

/* Weights that are not constant lie as the tensor has them, in rows of all the layer's taps. */
static void emit_variable_dot(Writer *writer, int sum, const Dot *dot, const Operands *operands) {
    const Layer *layer = writer->layer;
    const Block *block = writer->block;
    int bytes = gpnpu_type_bytes(layer->epilogue.weight_type);
    for (guint index = 0; index < dot->runs->len; index++) {
        Run run = g_array_index(dot->runs, Run, index);
        while (run.length > 0) {
            int64_t first = run.weight_offset / bytes, tap = first / block->depth;
            int64_t whole_tap =
                tap / block->taps[COLUMNS] * layer->taps[COLUMNS] + tap % block->taps[COLUMNS];
            Run part = run;
            if (block->resumes || block->suspends)
                part.length = MIN(run.length, block->depth - first % block->depth);
            seek(writer, writer->weights,
                 operands->weights + (whole_tap * layer->depth + first % block->depth) * bytes,
                 part.length * bytes);
            IsaInstruction mac = mac_of(writer, &part, operands);
            mac.opcode = first > 0 || block->resumes ? ISA_VMAC : ISA_VDOT;
            mac.d = isa_v(sum);
            builder_emit(writer->builder, mac);
            run = (Run){run.input_offset + part.length * layer->input_bytes,
                        run.weight_offset + part.length * bytes, run.length - part.length};
        }
    }
}

static void emit_dot(Writer *writer, int sum, const Dot *dot, const Operands *operands) {
    if (!writer->layer->constant) {
        emit_variable_dot(writer, sum, dot, operands);
        return;
    }
    for (guint index = 0; index < dot->runs->len; index++) {
        IsaInstruction mac = mac_of(writer, &g_array_index(dot->runs, Run, index), operands);
        mac.opcode = index > 0 || writer->block->resumes ? ISA_VMAC : ISA_VDOT;
        mac.d = isa_v(sum);
        builder_emit(writer->builder, mac);
    }
}

/* Sum s of output o is in register `first` + o * layer_sums + s. */
static void emit_dots(Writer *writer, const Batch *batch, int first, int64_t pixel_offset) {
    const Layer *layer = writer->layer;
    int64_t group_pitch = patch_pitches(layer, writer->block).group;
    for (int64_t output = 0; output < batch->groups * batch->channels; output++) {
        int64_t weights = writer->spread == SPREAD_PIXELS
                              ? output * writer->problem->weights.channel
                              : layer_record_count(layer) * (int64_t)sizeof(IsaRequantiser);
        for (int member = 0; member < layer->epilogue.members; member++) {
            const Dot *dot = &batch->dots->members[member];
            for (int digit = 0; digit < layer->epilogue.digits; digit++) {
                Operands operands = {pixel_offset + output / batch->channels * group_pitch +
                                         digit * layer->input_bytes / layer->epilogue.digits,
                                     weights, epilogue_digit_type(&layer->epilogue, digit)};
                emit_dot(writer, first++, dot, &operands);
            }
            weights += dot->bytes;
        }
    }
}

void move_registers(Writer *writer, IsaOpcode opcode, int first, int count, int base) {
    const int widest = 4;
    for (int done = 0; done < count; done += widest) {
        IsaOperand memory = isa_lrm(GPNPU_I32, base, done * WORD_BYTES);
        IsaInstruction move = opcode == ISA_VLOAD
                                  ? (IsaInstruction){.d = isa_v(first + done), .b = memory}
                                  : (IsaInstruction){.d = memory, .a = isa_v(first + done)};
        move.opcode = opcode;
        move.count = MIN(count - done, widest);
        builder_emit(writer->builder, move);
    }
}

static void combine(Writer *writer, IsaOpcode opcode, int target, int source) {
    builder_operate(writer->builder, opcode, isa_v(target), isa_v(target), isa_v(source));
}

/* Joins the sums of an input's digits in the first of them, less DIGITS_DROPPED_BITS. */
static void join_digits(Writer *writer, int sum) {
    const Epilogue *epilogue = &writer->layer->epilogue;
    for (int digit = 1; digit < epilogue->digits; digit++) {
        int shift = epilogue_digit_shift(epilogue, digit), shifted = shift > 0 ? sum + digit : sum;
        builder_operate(writer->builder, shift > 0 ? ISA_VSLL : ISA_VSRA, isa_v(shifted),
                        isa_v(shifted), isa_immediate(ABS(shift)));
        combine(writer, ISA_VADD, sum, sum + digit);
    }
}

/* Leaves each member's whole sum in the first of its registers, and the greatest so far in best. */
static void keep_greatest(Writer *writer, int first, int count) {
    for (int sum = first; sum < first + count; sum += writer->layer->epilogue.digits) {
        join_digits(writer, sum);
        if (first != writer->best)
            combine(writer, ISA_VMAX, writer->best + sum - first, sum);
    }
}

void batch_emit_sums(Writer *writer, const Batch *batch) {
    const Layer *layer = writer->layer;
    int count = (int)(batch->groups * batch->channels) * layer_sums(layer);
    int64_t positions = layer_positions(layer);
    for (int64_t position = 0; position < positions; position++) {
        int first = position == 0 ? writer->best : writer->fresh;
        if (writer->block->resumes)
            move_registers(writer, ISA_VLOAD, first, count, writer->sums);
        emit_dots(writer, batch, first,
                  input_distance(writer, ROWS, position / layer->pool[COLUMNS]) +
                      input_distance(writer, COLUMNS, position % layer->pool[COLUMNS]));
        /* The restart for the next position hides behind the maxima of this one. */
        if (writer->spread == SPREAD_PIXELS && position + 1 < positions)
            builder_seek(writer->builder, writer->weights, 0);
        if (writer->block->suspends)
            move_registers(writer, ISA_VSTORE, first, count, writer->sums);
        else
            keep_greatest(writer, first, count);
        if (writer->block->resumes || writer->block->suspends)
            builder_add(writer->builder, writer->sums, writer->sums, (int64_t)count * WORD_BYTES);
    }
}

static IsaOperand record_operand(const Writer *writer, int record) {
    if (writer->spread == SPREAD_PIXELS)
        return isa_bus(GPNPU_I32);
    return isa_v(writer->held + record * REQUANTISER_WORDS);
}

static void requantise(Writer *writer, IsaOpcode opcode, IsaOperand target, int sum, int record,
                       Watch watch) {
    builder_emit_watched(
        writer->builder,
        (IsaInstruction){
            .opcode = opcode, .d = target, .a = isa_v(sum), .b = record_operand(writer, record)},
        watch);
}

/* Leaves each output's members as one, in the first of its registers, which end at `end`. */
static void combine_members(Writer *writer, int end) {
    const Epilogue *epilogue = &writer->layer->epilogue;
    const int pitch = layer_sums(writer->layer);
    for (int member = epilogue->first_prepared; member < epilogue->members; member++) {
        for (int sum = writer->best + member * epilogue->digits; sum < end; sum += pitch)
            requantise(writer, ISA_VRQ_WIDE, isa_v(sum), sum, member - epilogue->first_prepared,
                       epilogue->member_watch);
    }
    for (int sum = writer->best; epilogue->squares && sum < end; sum += epilogue->digits)
        builder_emit(writer->builder, (IsaInstruction){.opcode = ISA_VFMUL,
                                                       .d = isa_v(sum),
                                                       .a = isa_v(sum),
                                                       .b = isa_v(sum),
                                                       .shift = (uint8_t)epilogue->square_shift});
    for (int member = 1; member < epilogue->members; member++) {
        for (int sum = writer->best; sum < end; sum += pitch)
            combine(writer, epilogue->squares ? ISA_VADD : ISA_VMAX, sum,
                    sum + member * epilogue->digits);
    }
}

/* Among constant weights a batch's records go kind by kind, and otherwise channel by channel. */
void batch_emit_outputs(Writer *writer, const Batch *batch) {
    const Layer *layer = writer->layer;
    const Epilogue *epilogue = &layer->epilogue;
    const int pitch = layer_sums(layer), last = layer_record_count(layer) - 1;
    const int end = writer->best + (int)(batch->groups * batch->channels) * pitch;
    combine_members(writer, end);
    for (int sum = writer->best; epilogue->settles_ties && layer->constant && sum < end;
         sum += pitch)
        requantise(writer, ISA_VRQ_WIDE, isa_v(sum), sum, last - 1, UNWATCHED);
    IsaOperand output =
        isa_lrm_advancing(layer->node->format.type, writer->output, writer->output_step);
    for (int sum = writer->best; sum < end; sum += pitch) {
        if (epilogue->settles_ties && !layer->constant)
            requantise(writer, ISA_VRQ_WIDE, isa_v(sum), sum, last - 1, UNWATCHED);
        requantise(writer, epilogue->rounding.to_even ? ISA_VRQ_EVEN : ISA_VRQ, output, sum, last,
                   epilogue->watch);
    }
}
