/* An instruction as text. A family's syntax has one letter for each operand:
 *
 *   d a b  that operand, by its kind     i  the immediate         u  its upper 20 bits
 *   m      immediate(a)                  t  a branch's target     z  the end of a loop
 *   o      a + immediate                 l  a + count             r  a region
 *   e      a DMA engine                  f  a DMA field           s  the shift
 *   n      the count                     w  the count, left out where it is 1
 *
 * isa/operands.c reads the same letters. */
#include "isa/text.h"

#include "isa/form.h"

const char *isa_register_name(int number) {
    static const char *const names[ISA_REGISTERS] = {
        "zero", "ra", "sp", "gp", "tp",  "t0",  "t1", "t2", "s0", "s1", "a0",
        "a1",   "a2", "a3", "a4", "a5",  "a6",  "a7", "s2", "s3", "s4", "s5",
        "s6",   "s7", "s8", "s9", "s10", "s11", "t3", "t4", "t5", "t6"};
    return number < ISA_REGISTERS ? names[number] : "x?";
}

bool isa_target_offset(const IsaInstruction *instruction, int32_t *offset_bytes) {
    bool is_loop = instruction->opcode == ISA_LOOP;
    *offset_bytes = (int32_t)((uint32_t)instruction->immediate + (is_loop ? ISA_LOOP_BYTES : 0));
    return is_loop || strchr(isa_table[instruction->opcode].family->syntax, 't');
}

/* Addresses and masks read better in hexadecimal, sizes and steps in decimal. */
static void append_number(GString *text, int32_t value, const char *plus) {
    int64_t magnitude = ABS((int64_t)value);
    g_string_append(text, value < 0 ? "-" : plus);
    g_string_append_printf(text, magnitude < 0x10000 ? "%u" : "0x%x", (unsigned)magnitude);
}

static void append_sum(GString *text, int base, int32_t offset) {
    if (base)
        g_string_append(text, isa_register_name(base));
    if (offset || !base)
        append_number(text, offset, base ? "+" : "");
}

static const char *type_name(const IsaOperand *operand) {
    return operand->type <= GPNPU_I32 ? gpnpu_type_name(operand->type) : "?";
}

static void append_lrm(GString *text, const IsaOperand *operand) {
    int32_t offset = operand->post_increment ? 0 : operand->value;
    g_string_append_printf(text, "%s[", type_name(operand));
    if (operand->per_pe) {
        if (operand->number)
            g_string_append_printf(text, "%s+", isa_register_name(operand->number));
        g_string_append_printf(text, "v%d", operand->index);
        if (offset)
            append_number(text, offset, "+");
    } else {
        append_sum(text, operand->number, offset);
    }
    g_string_append_c(text, ']');
    if (operand->post_increment)
        g_string_append_printf(text, "+=%d", operand->value);
}

static void append_operand(GString *text, const IsaOperand *operand, bool typed) {
    switch (operand->kind) {
    case ISA_V:
        g_string_append_printf(text, "v%d", operand->number);
        if (typed || operand->type)
            g_string_append_printf(text, ".%s", type_name(operand));
        break;
    case ISA_IMMEDIATE: append_number(text, operand->value, ""); break;
    case ISA_LRM: append_lrm(text, operand); break;
    case ISA_BUS: g_string_append_printf(text, "bus.%s", type_name(operand)); break;
    default: g_string_append(text, isa_register_name(operand->number)); break;
    }
}

static void append_target(GString *text, const IsaInstruction *instruction) {
    int32_t offset_bytes = 0;
    isa_target_offset(instruction, &offset_bytes);
    g_string_append_c(text, '.');
    append_number(text, offset_bytes, "+");
}

static void append_letter(GString *text, const IsaInstruction *instruction, char letter) {
    bool typed = isa_table[instruction->opcode].timing_class == ISA_CLASS_MAC;
    int32_t immediate = instruction->immediate;
    switch (letter) {
    case 'd': append_operand(text, &instruction->d, false); break;
    case 'a': append_operand(text, &instruction->a, typed); break;
    case 'b': append_operand(text, &instruction->b, typed); break;
    case 'u': g_string_append_printf(text, "0x%x", (uint32_t)immediate >> 12); break;
    case 'm':
        g_string_append_printf(text, "%d(%s)", immediate, isa_register_name(instruction->a.number));
        break;
    case 't':
    case 'z': append_target(text, instruction); break;
    case 'o': append_sum(text, instruction->a.number, immediate); break;
    case 'l': append_sum(text, instruction->a.number, instruction->count); break;
    case 'e': g_string_append(text, isa_engine_name(instruction->count)); break;
    case 'f': g_string_append(text, isa_dma_field_name(instruction->shift)); break;
    case 's': append_number(text, instruction->shift, ""); break;
    case 'n':
    case 'w': append_number(text, instruction->count, ""); break;
    default: append_number(text, immediate, ""); break;
    }
}

void isa_append_text(GString *text, const IsaInstruction *instruction, const char *name) {
    const IsaRow *row = &isa_table[instruction->opcode];
    g_string_append_printf(text, "%s%s", row->mnemonic, instruction->predicated ? ".p" : "");
    for (const char *letter = row->family->syntax; *letter; letter++) {
        if (*letter == 'w' && instruction->count == 1)
            break;
        g_string_append(text, letter == row->family->syntax ? " " : ", ");
        if (name && strchr("tzr", *letter))
            g_string_append(text, name);
        else
            append_letter(text, instruction, *letter);
    }
}

char *isa_instruction_text(const IsaInstruction *instruction) {
    GString *text = g_string_new("");
    isa_append_text(text, instruction, NULL);
    return g_string_free(text, FALSE);
}
