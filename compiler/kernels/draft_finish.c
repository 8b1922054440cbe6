/* Turns a draft's steps into instructions.
 *
 * Pure steps rise to the outermost loop that has their operands, and merge there with their equals.
 * Dead steps go, and a load or store with one user becomes that user's operand. Registers are then
 * handed out in rotation, which leaves the instruction scheduler few false dependences. Where they
 * run out, the draft is tried again more frugally. */
#include "compiler/kernels/draft_steps.h"

enum { MERGE_WINDOW = 256 }; /* how far back an equal step is looked for */

typedef struct {
    int uses;
    int first, last; /* the steps between which it needs its registers */
    int depth;       /* of the loops around the step that makes it */
    int same_as;     /* the value that it was merged with, or 0 */
    int number;      /* its first register */
} Life;

typedef struct {
    const Draft *draft;
    GArray *steps;
    Life *lives;
} Attempt;

static DraftStep *step_at(const GArray *steps, int index) {
    return &g_array_index(steps, DraftStep, index);
}

static bool is_pure(const DraftStep *step) {
    return step->kind == STEP_PURE || step->kind == STEP_REQUANTISER;
}

static bool same_value(Value first, Value second) {
    return first.id == second.id && first.part == second.part && first.constant == second.constant;
}

static bool same_work(const DraftStep *first, const DraftStep *second) {
    return first->kind == second->kind &&
           first->item.instruction.opcode == second->item.instruction.opcode &&
           first->item.instruction.shift == second->item.instruction.shift &&
           same_value(first->a, second->a) && same_value(first->b, second->b) &&
           !memcmp(&first->words, &second->words, sizeof first->words);
}

static bool merge_with_earlier(Life *lives, const GArray *block, const DraftStep *step) {
    for (int index = (int)block->len - 1; index >= MAX((int)block->len - MERGE_WINDOW, 0);
         index--) {
        if (same_work(step_at(block, index), step)) {
            lives[step->d.id].same_as = step_at(block, index)->d.id;
            return true;
        }
    }
    return false;
}

/* Copies the draft's steps from `*next` to the end of their block into the last of `blocks`, and
 * each pure one into the outermost of them that it can stand in. */
static void hoist_block(Attempt *attempt, GPtrArray *blocks, int *next) {
    Life *lives = attempt->lives;
    int depth = (int)blocks->len - 1;
    while (*next < (int)attempt->draft->steps->len) {
        DraftStep step = *step_at(attempt->draft->steps, (*next)++);
        step.a.id = lives[step.a.id].same_as ? lives[step.a.id].same_as : step.a.id;
        step.b.id = lives[step.b.id].same_as ? lives[step.b.id].same_as : step.b.id;
        int home = depth;
        if (is_pure(&step))
            home = MIN(MAX(lives[step.a.id].depth, lives[step.b.id].depth), depth);
        GArray *block = blocks->pdata[home];
        if (item_opens_block(&step.item)) {
            g_autoptr(GArray) inner = g_array_new(FALSE, FALSE, sizeof(DraftStep));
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
        DraftStep *step = step_at(attempt->steps, index);
        const IsaInstruction *instruction = &step->item.instruction;
        bool only_loads =
            step->d.id && instruction->opcode == ISA_VLOAD && !instruction->b.post_increment;
        if ((is_pure(step) || only_loads) && !attempt->lives[step->d.id].uses) {
            step->kind = STEP_DROPPED;
        } else {
            attempt->lives[step->a.id].uses++;
            attempt->lives[step->b.id].uses++;
        }
    }
}

static bool is_alu(const DraftStep *step) {
    IsaOpcode opcode = step->item.instruction.opcode;
    return step->kind != STEP_DROPPED && opcode >= ISA_VADD && opcode <= ISA_VCOS;
}

static bool is_plain_read(const DraftStep *step) {
    const IsaInstruction *instruction = &step->item.instruction;
    return step->kind == STEP_PINNED &&
           ((instruction->opcode == ISA_VLOAD && !instruction->b.per_pe) ||
            (instruction->opcode == ISA_VMOV && instruction->b.kind == ISA_BUS));
}

/* Whether a read of `source` would get other data after `step` than before it. */
static bool disturbs(const DraftStep *step, const IsaOperand *source) {
    const IsaInstruction *instruction = &step->item.instruction;
    if (step->kind == STEP_DROPPED)
        return false;
    if (step->kind == STEP_ITEM || instruction->d.kind == ISA_LRM)
        return true;
    if (source->kind == ISA_BUS)
        return instruction->b.kind == ISA_BUS;
    const IsaOperand *other = instruction->a.kind == ISA_LRM ? &instruction->a : &instruction->b;
    return other->kind == ISA_LRM && other->number == source->number &&
           (other->post_increment || source->post_increment);
}

static void fold_read(Attempt *attempt, int index) {
    DraftStep *read = step_at(attempt->steps, index);
    if (!is_plain_read(read) || attempt->lives[read->d.id].uses != 1)
        return;
    while (++index < (int)attempt->steps->len) {
        DraftStep *user = step_at(attempt->steps, index);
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

/* The step that makes a stored value moves down to the store, and takes its place. */
static void fold_write(Attempt *attempt, int index) {
    DraftStep *write = step_at(attempt->steps, index);
    if (write->item.instruction.opcode != ISA_VSTORE || attempt->lives[write->a.id].uses != 1 ||
        draft_value_kind(attempt->draft, write->a)->variable)
        return;
    for (int before = index - 1; before >= 0; before--) {
        DraftStep *maker = step_at(attempt->steps, before);
        if (maker->d.id == write->a.id && maker->b.id &&
            maker->item.instruction.opcode != ISA_VSEL) {
            IsaOperand target = write->item.instruction.d;
            int result_mark = write->item.marks.result;
            *write = *maker;
            write->item.marks.result = result_mark;
            write->item.instruction.d = target;
            write->d = (Value){0};
            maker->kind = STEP_DROPPED;
            return;
        }
        if (maker->kind == STEP_ITEM || draft_value_kind(attempt->draft, maker->d)->variable)
            return;
    }
}

/* A value that is made before a loop and used inside it lives to the loop's end. */
static void measure_lives(Attempt *attempt) {
    g_autoptr(GArray) open = g_array_new(FALSE, FALSE, sizeof(int));
    Life *lives = attempt->lives;
    for (int index = 0; index < (int)attempt->steps->len; index++) {
        const DraftStep *step = step_at(attempt->steps, index);
        if (item_opens_block(&step->item)) {
            g_array_append_val(open, index);
        } else if (step->item.kind == ITEM_END) {
            int start = g_array_index(open, int, open->len - 1);
            g_array_set_size(open, open->len - 1);
            for (guint id = 1; id < attempt->draft->values->len; id++)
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
static int inherited_register(const Attempt *attempt, const DraftStep *step, int index) {
    const Value operands[] = {step->a, step->b};
    for (size_t which = 0; which < G_N_ELEMENTS(operands); which++)
        if (operands[which].id && attempt->lives[operands[which].id].last == index)
            return attempt->lives[operands[which].id].number + operands[which].part;
    return -1;
}

static bool pick_registers(Attempt *attempt, bool rotate) {
    int busy_until[ISA_REGISTERS];
    for (int number = 0; number < ISA_REGISTERS; number++)
        busy_until[number] = attempt->draft->builder->taken_v >> number & 1 ? INT_MAX : -1;
    int next = 0;
    for (int index = 0; index < (int)attempt->steps->len; index++) {
        const DraftStep *step = step_at(attempt->steps, index);
        Life *life = &attempt->lives[step->d.id];
        if (!step->d.id || life->first != index)
            continue;
        int width = draft_value_kind(attempt->draft, step->d)->width;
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

static void emit_step(const Attempt *attempt, const DraftStep *step) {
    Builder *builder = attempt->draft->builder;
    if (step->kind == STEP_REQUANTISER) {
        const int32_t words[] = {step->words.bias, step->words.multiplier, step->words.shift,
                                 step->words.offset};
        for (int part = 0; part < (int)G_N_ELEMENTS(words); part++)
            builder_operate(builder, ISA_VMOV, register_of(attempt, value_part(step->d, part)),
                            ISA_NO_OPERAND, isa_immediate(words[part]));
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
    g_array_append_val(builder->items, item);
}

/* Writes nothing, and returns false, where the registers run out. */
static bool try_to_finish(const Draft *draft, bool hoist, bool rotate) {
    g_autoptr(GArray) steps = g_array_new(FALSE, FALSE, sizeof(DraftStep));
    g_autofree Life *lives = g_new0(Life, draft->values->len);
    for (guint id = 1; id < draft->values->len; id++)
        lives[id].first = -1;
    Attempt attempt = {draft, steps, lives};
    if (hoist) {
        g_autoptr(GPtrArray) blocks = g_ptr_array_new();
        int next = 0;
        g_ptr_array_add(blocks, steps);
        hoist_block(&attempt, blocks, &next);
    } else {
        g_array_append_vals(steps, draft->steps->data, draft->steps->len);
    }
    drop_dead_steps(&attempt);
    for (int index = 0; index < (int)steps->len; index++)
        fold_read(&attempt, index);
    for (int index = 0; index < (int)steps->len; index++)
        fold_write(&attempt, index);
    measure_lives(&attempt);
    if (!pick_registers(&attempt, rotate))
        return false;
    for (int index = 0; index < (int)steps->len; index++)
        if (step_at(steps, index)->kind != STEP_DROPPED)
            emit_step(&attempt, step_at(steps, index));
    return true;
}

void draft_finish(Draft *draft) {
    draft_absorb_items(draft);
    if (draft->has_bounds)
        builder_bounds(draft->builder, draft->low, draft->high);
    if (!try_to_finish(draft, true, true) && !try_to_finish(draft, true, false) &&
        !try_to_finish(draft, false, false))
        builder_fail(draft->builder, "keeps more values at once than the %d registers of a PE",
                     ISA_REGISTERS);
    g_array_unref(draft->steps);
    g_array_unref(draft->values);
    g_array_unref(draft->open_sites);
    g_free(draft);
}
