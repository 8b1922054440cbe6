/* Kernels write their accesses with offsets from a cursor, and move the cursor at the end of a
 * loop. Stepping an address is free, so the accesses can do that moving themselves, each to the
 * next. */
#include "compiler/codegen/steps.h"

static IsaOperand *lrm_operand(Item *item) {
    IsaOperand *operands[] = {&item->instruction.d, &item->instruction.a, &item->instruction.b};
    for (size_t index = 0; index < G_N_ELEMENTS(operands); index++)
        if (operands[index]->kind == ISA_LRM)
            return operands[index];
    return NULL;
}

static bool names_register(const Item *item, int number) {
    const IsaOperand *operands[] = {&item->instruction.d, &item->instruction.a,
                                    &item->instruction.b};
    for (size_t index = 0; index < G_N_ELEMENTS(operands); index++)
        if (operands[index]->kind == ISA_X && operands[index]->number == number)
            return true;
    return false;
}

/* The earliest access from which all up to `end` can step, which is one with no offset; or NULL. */
static Item *first_to_step(Item *start, Item *end, int base) {
    Item *first = NULL;
    for (Item *item = end; item-- > start;) {
        if (item->kind != ITEM_INSTRUCTION || names_register(item, base))
            break;
        const IsaOperand *access = lrm_operand(item);
        if (!access || access->number != base)
            continue;
        if (access->post_increment || access->per_pe)
            break;
        first = access->value == 0 ? item : first;
    }
    return first;
}

static bool fold_addition(Item *start, Item *addition) {
    const IsaInstruction *instruction = &addition->instruction;
    int base = instruction->d.number;
    if (addition->kind != ITEM_INSTRUCTION || instruction->opcode != ISA_ADDI ||
        instruction->a.number != base)
        return false;
    Item *first = first_to_step(start, addition, base);
    int32_t next = instruction->immediate;
    for (Item *item = addition; first && item-- > first;) {
        IsaOperand *access = lrm_operand(item);
        if (!access || access->number != base)
            continue;
        int32_t own = access->value;
        *access = isa_lrm_advancing(access->type, base, next - own);
        next = own;
    }
    return first != NULL;
}

void increments_fold(GArray *items) {
    Item *all = (Item *)items->data;
    guint kept = 0;
    for (guint index = 0; index < items->len; index++) {
        all[kept] = all[index];
        kept += !fold_addition(all, &all[kept]);
    }
    g_array_set_size(items, kept);
}
