/* Encodings as data. An instruction is flattened into numbered slots. A form says which bits hold
 * which slots and what the other slots are; every remaining bit is fixed. A family is the forms and
 * the syntax that several instructions share. */
#ifndef ISA_FORM_H
#define ISA_FORM_H

#include "isa/table.h"

/* A slot of an operand is the operand's first slot plus a part: SLOT_B + PART_TYPE. */
enum { PART_KIND, PART_NUMBER, PART_TYPE, PART_VALUE, PART_STEP, PART_PER_PE, PART_INDEX, PARTS };

enum {
    SLOT_D = 0,
    SLOT_A = PARTS,
    SLOT_B = 2 * PARTS,
    SLOT_IMMEDIATE = 3 * PARTS,
    SLOT_COUNT,
    SLOT_SHIFT,
    SLOT_PREDICATED,
    SLOTS
};

/* `width` bits at `position` hold the slot's bits from `first_bit` up. A slot may be spread over
 * several fields, of which the highest says whether it is signed. */
typedef struct {
    uint8_t slot, position, width, first_bit;
    bool is_signed;
} IsaField;

/* RISC-V's major opcode, and the one that starts a 64-bit instruction. */
enum { MAJOR_OPCODE_MASK = 0x7F, LONG_OPCODE = 0x3F };

enum { ISA_MAX_FIELDS = 12, ISA_MAX_FORMS = 12 };

typedef struct {
    const char *name;
    int bytes;
    uint32_t fixed;
    int32_t preset[SLOTS];
    IsaField fields[ISA_MAX_FIELDS + 1]; /* up to one of no width */
} IsaForm;

struct IsaFamily {
    const char *syntax; /* a letter an operand: see isa/text.c */
    uint32_t code_mask; /* where a row's code lies */
    uint32_t omitted;   /* a bit for each slot that it leaves at 0, though its forms have room */
    const IsaForm *forms[ISA_MAX_FORMS + 1]; /* shortest first, up to a NULL */
};

static inline bool isa_family_omits(const IsaFamily *family, int slot) {
    return family->omitted >> slot & 1;
}

/* A word is `row` in `form` where its bits under isa_form_mask are isa_form_match. */
uint64_t isa_form_mask(const IsaRow *row, const IsaForm *form);

static inline uint64_t isa_form_match(const IsaRow *row, const IsaForm *form) {
    return form->fixed | row->code;
}

#endif
