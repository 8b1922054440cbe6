/* The encoder and decoder, which know no instruction but through the table. A form fits an
 * instruction exactly when packing and unpacking gives it back, so no range is written twice. */
#include "isa/encode.h"

#include "isa/form.h"

static void flatten_operand(const IsaOperand *operand, int32_t *parts) {
    parts[PART_KIND] = operand->kind;
    parts[PART_NUMBER] = operand->number;
    parts[PART_TYPE] = operand->type;
    parts[PART_VALUE] = operand->value;
    parts[PART_STEP] = operand->post_increment;
    parts[PART_PER_PE] = operand->per_pe;
    parts[PART_INDEX] = operand->index;
}

static void flatten(const IsaInstruction *instruction, int32_t *slots) {
    flatten_operand(&instruction->d, slots + SLOT_D);
    flatten_operand(&instruction->a, slots + SLOT_A);
    flatten_operand(&instruction->b, slots + SLOT_B);
    slots[SLOT_IMMEDIATE] = instruction->immediate;
    slots[SLOT_COUNT] = instruction->count;
    slots[SLOT_SHIFT] = instruction->shift;
    slots[SLOT_PREDICATED] = instruction->predicated;
}

static IsaOperand operand_of(const int32_t *parts) {
    return (IsaOperand){.kind = (uint8_t)parts[PART_KIND],
                        .number = (uint8_t)parts[PART_NUMBER],
                        .type = (uint8_t)parts[PART_TYPE],
                        .value = parts[PART_VALUE],
                        .post_increment = parts[PART_STEP],
                        .per_pe = parts[PART_PER_PE],
                        .index = (uint8_t)parts[PART_INDEX]};
}

static IsaInstruction instruction_of(IsaOpcode opcode, const int32_t *slots) {
    return (IsaInstruction){.opcode = opcode,
                            .d = operand_of(slots + SLOT_D),
                            .a = operand_of(slots + SLOT_A),
                            .b = operand_of(slots + SLOT_B),
                            .immediate = slots[SLOT_IMMEDIATE],
                            .count = slots[SLOT_COUNT],
                            .shift = (uint8_t)slots[SLOT_SHIFT],
                            .predicated = slots[SLOT_PREDICATED]};
}

static uint64_t low_bits(int width) {
    return (UINT64_C(1) << width) - 1;
}

uint64_t isa_form_mask(const IsaRow *row, const IsaForm *form) {
    uint64_t mask = form->bytes == 8 ? UINT64_MAX : UINT32_MAX;
    for (const IsaField *field = form->fields; field->width; field++)
        if (!isa_family_omits(row->family, field->slot))
            mask &= ~(low_bits(field->width) << field->position);
    return mask;
}

static uint64_t pack(const IsaRow *row, const IsaForm *form, const int32_t *slots) {
    uint64_t word = isa_form_match(row, form);
    for (const IsaField *field = form->fields; field->width; field++)
        word |= ((uint32_t)slots[field->slot] >> field->first_bit & low_bits(field->width))
                << field->position;
    return word;
}

static void unpack(const IsaRow *row, const IsaForm *form, uint64_t word, int32_t *slots) {
    memcpy(slots, form->preset, sizeof form->preset);
    for (const IsaField *field = form->fields; field->width; field++) {
        uint64_t bits = word >> field->position & low_bits(field->width);
        if (field->is_signed && bits >> (field->width - 1))
            bits |= ~low_bits(field->width);
        slots[field->slot] |= (int32_t)(bits << field->first_bit);
    }
    for (uint32_t rest = row->family->omitted; rest; rest &= rest - 1)
        slots[__builtin_ctz(rest)] = 0;
}

static bool operand_is_legal(const IsaOperand *operand) {
    return operand->type <= GPNPU_I32 && (operand->per_pe || !operand->index) &&
           (operand->number || !operand->post_increment);
}

static bool registers_exist(const IsaOperand *first, int bytes) {
    return first->kind != ISA_V || first->number * 4 + bytes <= ISA_REGISTERS * 4;
}

static bool run_is_legal(const IsaOperand *operand, int count) {
    return count >= 1 && count <= ISA_MAX_RUN &&
           registers_exist(operand, count * gpnpu_type_bytes(operand->type));
}

static bool access_is_legal(const IsaOperand *registers, const IsaOperand *memory, int count) {
    return count >= 1 && count <= (memory->type == GPNPU_I32 ? 4 : 1) &&
           registers_exist(registers, count * 4);
}

/* The rules that the widths of the fields cannot express. */
static bool is_legal(const IsaInstruction *instruction) {
    const IsaOperand *d = &instruction->d;
    const IsaOperand *a = &instruction->a;
    const IsaOperand *b = &instruction->b;
    if (!operand_is_legal(d) || !operand_is_legal(a) || !operand_is_legal(b))
        return false;
    switch (instruction->opcode) {
    case ISA_DMA_SET: return instruction->shift < ISA_DMA_FIELD_COUNT;
    case ISA_VMAC:
    case ISA_VDOT:
        return run_is_legal(a, instruction->count) && run_is_legal(b, instruction->count);
    case ISA_VDIV:
    case ISA_VSQRT: return instruction->shift < 32;
    case ISA_VRQ:
    case ISA_VRQ_WIDE:
    case ISA_VRQ_EVEN:
    case ISA_VRQ_WIDE_EVEN:
        return b->kind == ISA_BUS ? b->type == GPNPU_I32
                                  : registers_exist(b, sizeof(IsaRequantiser));
    case ISA_VLOAD: return access_is_legal(d, b, instruction->count);
    case ISA_VSTORE: return access_is_legal(a, d, instruction->count);
    default: return true;
    }
}

/* Whether the operands are of the form's kinds, once those left out stand for x0. */
static bool adopt_kinds(const IsaRow *row, const IsaForm *form, int32_t *slots) {
    for (int slot = SLOT_D; slot <= SLOT_B; slot += PARTS) {
        int32_t wanted = isa_family_omits(row->family, slot) ? ISA_NONE : form->preset[slot];
        /* Where there is a choice of forms, a missing b is a mistake: its kind is what chooses. */
        bool may_be_left_out = slot != SLOT_B || !row->family->forms[1];
        if (slots[slot] == ISA_NONE && wanted == ISA_X && may_be_left_out)
            slots[slot] = ISA_X;
        if (slots[slot] != wanted)
            return false;
    }
    return true;
}

int isa_encode_at_least(const IsaInstruction *instruction, int least_bytes,
                        uint8_t bytes[ISA_MAX_INSTRUCTION_BYTES]) {
    if (!is_legal(instruction))
        return 0;
    const IsaRow *row = &isa_table[instruction->opcode];
    int32_t slots[SLOTS];
    flatten(instruction, slots);
    for (const IsaForm *const *form = row->family->forms; *form; form++) {
        if ((*form)->bytes < least_bytes || !adopt_kinds(row, *form, slots))
            continue;
        uint64_t word = pack(row, *form, slots);
        int32_t again[SLOTS];
        unpack(row, *form, word, again);
        if (memcmp(slots, again, sizeof slots) == 0) {
            word = GUINT64_TO_LE(word);
            memcpy(bytes, &word, (size_t)(*form)->bytes);
            return (*form)->bytes;
        }
    }
    return 0;
}

int isa_encode(const IsaInstruction *instruction, uint8_t bytes[ISA_MAX_INSTRUCTION_BYTES]) {
    return isa_encode_at_least(instruction, 0, bytes);
}

static const IsaForm *matching_form(const IsaRow *row, uint64_t word) {
    if ((word & row->family->code_mask) != row->code)
        return NULL;
    for (const IsaForm *const *form = row->family->forms; *form; form++) {
        uint64_t match = isa_form_match(row, *form);
        /* The major opcode rules out most forms before their mask is worked out. */
        if (((word ^ match) & MAJOR_OPCODE_MASK) == 0 &&
            (word & isa_form_mask(row, *form)) == match)
            return *form;
    }
    return NULL;
}

int isa_decode(const uint8_t *bytes, size_t available, IsaInstruction *instruction) {
    size_t size = available && (bytes[0] & MAJOR_OPCODE_MASK) == LONG_OPCODE ? 8 : 4;
    if (available < size)
        return 0;
    uint64_t word = 0;
    memcpy(&word, bytes, size);
    word = GUINT64_FROM_LE(word);
    for (IsaOpcode opcode = 0; opcode < ISA_OPCODE_COUNT; opcode++) {
        const IsaForm *form = matching_form(&isa_table[opcode], word);
        if (form) {
            int32_t slots[SLOTS];
            unpack(&isa_table[opcode], form, word, slots);
            *instruction = instruction_of(opcode, slots);
            /* Where two forms of one size could hold it, only the encoder's choice is legal. */
            uint8_t again[ISA_MAX_INSTRUCTION_BYTES];
            bool legal = isa_encode_at_least(instruction, form->bytes, again) &&
                         memcmp(again, bytes, size) == 0;
            return legal ? form->bytes : 0;
        }
    }
    return 0;
}
