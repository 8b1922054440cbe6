/* Turns steps into instructions.
 *
 * Pure steps rise to the outermost loop that has their operands, and merge there with their equals.
 * Dead steps go, and a load or store with one user becomes that user's operand. Registers are then
 * handed out in rotation, which leaves the instruction scheduler few false dependences. Where they
 * run out, all is tried again more frugally. */
#include "compiler/codegen/steps.h"

#include <string.h>

enum { MERGE_WINDOW = 256 }; /* how far back an equal step is looked for */

typedef struct {
    int uses;
    int first, last; /* the steps between which it needs its registers */
    int depth;       /* of the loops around the step that makes it */
    int same_as;     /* the value that it was merged with, or 0 */
    int number;      /* its first register */
} Life;

typedef struct {
    const Builder *builder;
    GArray *steps;
    Life *lives;
} Attempt;

static Step *step_at(const GArray *steps, int index) {
    return &g_array_index(steps, Step, index);
}

static bool is_pure(const Step *step) {
    return step->kind == STEP_PURE || step->kind == STEP_REQUANTISER;
}

static bool same_value(Value first, Value second) {
    return first.id == second.id && first.part == second.part && first.constant == second.constant;
}

static bool same_work(const Step *first, const Step *second) {
    return first->kind == second->kind && first->bounds == second->bounds &&
           first->item.instruction.opcode == second->item.instruction.opcode &&
           first->item.instruction.shift == second->item.instruction.shift &&
           same_value(first->a, second->a) && same_value(first->b, second->b) &&
           !memcmp(&first->words, &second->words, sizeof first->words);
}

static bool merge_with_earlier(Life *lives, const GArray *block, const Step *step) {
    for (int index = (int)block->len - 1; index >= MAX((int)block->len - MERGE_WINDOW, 0);
         index--) {
        if (same_work(step_at(block, index), step)) {
            lives[step->d.id].same_as = step_at(block, index)->d.id;
            return true;
        }
    }
    return false;
}

/* Copies the steps from `*next` to the end of their block into the last of `blocks`, and
 * each pure one into the outermost of them that it can stand in. */
static void hoist_block(Attempt *attempt, GPtrArray *blocks, int *next) {
    Life *lives = attempt->lives;
    int depth = (int)blocks->len - 1;
    while (*next < (int)attempt->builder->steps->len) {
        Step step = *step_at(attempt->builder->steps, (*next)++);
        step.a.id = lives[step.a.id].same_as ? lives[step.a.id].same_as : step.a.id;
        step.b.id = lives[step.b.id].same_as ? lives[step.b.id].same_as : step.b.id;
        int home = depth;
        if (is_pure(&step))
            home = MIN(MAX(lives[step.a.id].depth, lives[step.b.id].depth), depth);
        GArray *block = blocks->pdata[home];
        if (item_opens_block(&step.item)) {
            g_autoptr(GArray) inner = g_array_new(FALSE, FALSE, sizeof(Step));
            g_array_append_val(inner, step);
            g_ptr_array_add(blocks, inner);
            hoist_block(attempt, blocks, next);
            g_ptr_array_set_size(blocks, depth + 1);
            g_array_append_vals(block, inner->data, inner->len);
        } else if (!is_pure(&step) || !merge_with_earlier(lives, block, &step)) {
            g_array_append_val(block, step);
            lives[step.d.id].depth = step.d.id ? home : 0;
        }
        if (step.item.kind == ITEM_END)
            return;
    }
}

static void drop_dead_steps(Attempt *attempt) {
    for (int index = (int)attempt->steps->len - 1; index >= 0; index--) {
        Step *step = step_at(attempt->steps, index);
        const IsaInstruction *instruction = &step->item.instruction;
        bool only_loads = step->d.id && instruction->opcode == ISA_VLOAD &&
                          !value_kind(attempt->builder, step->d)->variable;
        if ((is_pure(step) || only_loads) && !attempt->lives[step->d.id].uses) {
            step->kind = STEP_DROPPED;
        } else {
            attempt->lives[step->a.id].uses++;
            attempt->lives[step->b.id].uses++;
        }
    }
}

static bool is_alu(const Step *step) {
    IsaOpcode opcode = step->item.instruction.opcode;
    return step->kind != STEP_DROPPED && opcode >= ISA_VADD && opcode <= ISA_VCOS;
}

static bool is_plain_read(const Step *step) {
    const IsaInstruction *instruction = &step->item.instruction;
    return step->kind == STEP_PINNED &&
           ((instruction->opcode == ISA_VLOAD && !instruction->b.per_pe) ||
            (instruction->opcode == ISA_VMOV && instruction->b.kind == ISA_BUS));
}

/* Whether a read of `source` would get other data after `step` than before it. */
static bool disturbs(const Step *step, const IsaOperand *source) {
    const IsaInstruction *instruction = &step->item.instruction;
    if (step->kind == STEP_DROPPED)
        return false;
    if (step->kind == STEP_ITEM || instruction->d.kind == ISA_LRM)
        return true;
    return source->kind == ISA_BUS && instruction->b.kind == ISA_BUS;
}

static void fold_read(Attempt *attempt, int index) {
    Step *read = step_at(attempt->steps, index);
    if (!is_plain_read(read) || attempt->lives[read->d.id].uses != 1 ||
        value_kind(attempt->builder, read->d)->variable)
        return;
    while (++index < (int)attempt->steps->len) {
        Step *user = step_at(attempt->steps, index);
        if (user->b.id == read->d.id && is_alu(user)) {
            user->item.instruction.b = read->item.instruction.b;
            user->b = (Value){0};
            user->kind = STEP_PINNED;
            read->kind = STEP_DROPPED;
            return;
        }
        if (disturbs(user, &read->item.instruction.b))
            return;
    }
}

static bool can_write_lrm(const Step *step) {
    IsaOpcode opcode = step->item.instruction.opcode;
    return step->b.id && opcode != ISA_VSEL &&
           (is_alu(step) || (opcode >= ISA_VRQ && opcode <= ISA_VRQ_WIDE_EVEN));
}

/* The step that makes a stored value moves down to the store, and takes its place. */
static void fold_write(Attempt *attempt, int index) {
    Step *write = step_at(attempt->steps, index), *maker = write;
    if (write->item.instruction.opcode != ISA_VSTORE || attempt->lives[write->a.id].uses != 1 ||
        value_kind(attempt->builder, write->a)->variable)
        return;
    while (maker > step_at(attempt->steps, 0) && maker->kind != STEP_ITEM &&
           maker->d.id != write->a.id)
        maker--;
    if (maker->d.id != write->a.id || !can_write_lrm(maker))
        return;
    for (const Step *between = maker + 1; between < write; between++)
        if (between->d.id && (between->d.id == maker->a.id || between->d.id == maker->b.id))
            return;
    const IsaOperand target = write->item.instruction.d;
    const int result_mark = write->item.marks.result;
    *write = *maker;
    write->item.marks.result = result_mark;
    write->item.instruction.d = target;
    write->d = (Value){0};
    maker->kind = STEP_DROPPED;
}

/* A value that is made before a loop and used inside it lives to the loop's end. */
static void measure_lives(Attempt *attempt) {
    g_autoptr(GArray) open = g_array_new(FALSE, FALSE, sizeof(int));
    Life *lives = attempt->lives;
    for (int index = 0; index < (int)attempt->steps->len; index++) {
        const Step *step = step_at(attempt->steps, index);
        if (item_opens_block(&step->item)) {
            g_array_append_val(open, index);
        } else if (step->item.kind == ITEM_END) {
            int start = g_array_index(open, int, open->len - 1);
            g_array_set_size(open, open->len - 1);
            for (guint id = 1; id < attempt->builder->values->len; id++)
                if (lives[id].first < start && lives[id].last > start)
                    lives[id].last = index;
        } else if (step->kind != STEP_DROPPED) {
            if (lives[step->d.id].first < 0)
                lives[step->d.id].first = index;
            lives[step->d.id].last = lives[step->a.id].last = lives[step->b.id].last = index;
        }
    }
}

/* `busy_until` holds the last step that needs each register. Returns -1 if none are free. */
static int find_registers(const int *busy_until, int step, int width, int start) {
    for (int tried = 0; tried < ISA_REGISTERS; tried++) {
        int first = (start + tried) % ISA_REGISTERS;
        int available = 0;
        while (available < width && first + available < ISA_REGISTERS &&
               busy_until[first + available] <= step)
            available++;
        if (available == width)
            return first;
    }
    return -1;
}

/* A result that takes over the register of an operand adds no dependence. */
static int inherited_register(const Attempt *attempt, const Step *step, int index) {
    const Value operands[] = {step->a, step->b};
    for (size_t which = 0; which < G_N_ELEMENTS(operands); which++)
        if (operands[which].id && attempt->lives[operands[which].id].last == index)
            return attempt->lives[operands[which].id].number + operands[which].part;
    return -1;
}

static bool pick_registers(Attempt *attempt, bool rotate) {
    int busy_until[ISA_REGISTERS];
    for (int number = 0; number < ISA_REGISTERS; number++)
        busy_until[number] = -1;
    int next = 0;
    for (int index = 0; index < (int)attempt->steps->len; index++) {
        const Step *step = step_at(attempt->steps, index);
        Life *life = &attempt->lives[step->d.id];
        if (!step->d.id || life->first != index)
            continue;
        int width = value_kind(attempt->builder, step->d)->width;
        life->number = width == 1 && rotate ? inherited_register(attempt, step, index) : -1;
        if (life->number < 0) {
            life->number = find_registers(busy_until, index, width, rotate ? next : 0);
            next = life->number + width;
        }
        if (life->number < 0)
            return false;
        for (int part = 0; part < width; part++)
            busy_until[life->number + part] = life->last;
    }
    return true;
}

static IsaOperand register_of(const Attempt *attempt, Value value) {
    return isa_v(attempt->lives[value.id].number + value.part);
}

static void emit(const Attempt *attempt, IsaInstruction instruction) {
    g_array_append_vals(attempt->builder->body->items, &(Item){.instruction = instruction}, 1);
}

static void emit_step(const Attempt *attempt, const Step *step) {
    if (step->kind == STEP_REQUANTISER) {
        const int32_t words[] = {step->words.bias, step->words.multiplier, step->words.shift,
                                 step->words.offset};
        for (int part = 0; part < (int)G_N_ELEMENTS(words); part++)
            emit(attempt, (IsaInstruction){.opcode = ISA_VMOV,
                                           .d = register_of(attempt, value_part(step->d, part)),
                                           .b = isa_immediate(words[part])});
        return;
    }
    Item item = step->item;
    if (step->d.id)
        item.instruction.d = register_of(attempt, step->d);
    if (step->a.id && item.instruction.opcode == ISA_VLOAD)
        item.instruction.b.index = register_of(attempt, step->a).number;
    else if (step->a.id)
        item.instruction.a = register_of(attempt, step->a);
    if (step->b.id)
        item.instruction.b = register_of(attempt, step->b);
    if (isa_is_mac(item.instruction.opcode))
        item.instruction.b.type = step->item.instruction.b.type;
    g_array_append_val(attempt->builder->body->items, item);
}

static void set_bounds(const Attempt *attempt, int number) {
    const int *registers = attempt->builder->bounds[number - 1].registers;
    emit(attempt, (IsaInstruction){
                      .opcode = ISA_VBOUNDS, .a = isa_x(registers[0]), .b = isa_x(registers[1])});
}

static void load_bounds(const Attempt *attempt, const Bounds *bounds) {
    for (int end = 0; end < 2; end++) {
        IsaInstruction instructions[2];
        int count =
            instructions_for_constant(bounds->registers[end], bounds->limits[end], instructions);
        for (int index = 0; bounds->registers[end] && index < count; index++)
            emit(attempt, instructions[index]);
    }
}

/* One pair of bounds is set once. Two are switched as the steps need them. */
static void emit_steps(const Attempt *attempt) {
    const Builder *builder = attempt->builder;
    for (int index = 0; index < builder->bounds_count; index++)
        load_bounds(attempt, &builder->bounds[index]);
    const int lasting = builder->bounds_count == 1;
    int bounds = lasting;
    if (lasting)
        set_bounds(attempt, bounds);
    for (int index = 0; index < (int)attempt->steps->len; index++) {
        const Step *step = step_at(attempt->steps, index);
        if (step->kind == STEP_DROPPED)
            continue;
        if (step->item.kind != ITEM_INSTRUCTION)
            bounds = lasting;
        if (step->bounds && step->bounds != bounds)
            set_bounds(attempt, bounds = step->bounds);
        emit_step(attempt, step);
    }
}

/* Writes nothing, and returns false, where the registers run out. */
static bool try_to_finish(const Builder *builder, bool hoist, bool rotate) {
    g_autoptr(GArray) steps = g_array_new(FALSE, FALSE, sizeof(Step));
    g_autofree Life *lives = g_new0(Life, builder->values->len);
    for (guint id = 1; id < builder->values->len; id++)
        lives[id].first = -1;
    Attempt attempt = {builder, steps, lives};
    if (hoist) {
        g_autoptr(GPtrArray) blocks = g_ptr_array_new();
        int next = 0;
        g_ptr_array_add(blocks, steps);
        hoist_block(&attempt, blocks, &next);
    } else {
        g_array_append_vals(steps, builder->steps->data, builder->steps->len);
    }
    drop_dead_steps(&attempt);
    for (int index = 0; index < (int)steps->len; index++)
        fold_read(&attempt, index);
    for (int index = 0; index < (int)steps->len; index++)
        fold_write(&attempt, index);
    measure_lives(&attempt);
    if (!pick_registers(&attempt, rotate))
        return false;
    emit_steps(&attempt);
    return true;
}

bool registers_allocate(const Builder *builder) {
    return try_to_finish(builder, true, true) || try_to_finish(builder, true, false) ||
           try_to_finish(builder, false, false);
}
