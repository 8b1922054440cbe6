/* Writes isa_pkg.sv to the path that it is given: the names of the instructions and their forms,
 * and the bits that tell them apart. This is all that the RTL takes from the C. Where the operands
 * lie, and what is done with them, it has from the manual. */
#include "isa/form.h"

#include <inttypes.h>

/* "vrq.wide" becomes OP_VRQ_WIDE. */
static char *identifier(const char *prefix, const char *name) {
    g_autofree char *upper = g_ascii_strup(name, -1);
    return g_strconcat(prefix, g_strcanon(upper, G_CSET_A_2_Z G_CSET_DIGITS, '_'), NULL);
}

static void add_once(GPtrArray *names, const char *name) {
    if (!g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
        g_ptr_array_add(names, g_strdup(name));
}

static char *joined(GPtrArray *lines) {
    g_ptr_array_add(lines, NULL);
    return g_strjoinv(",\n        ", (char **)lines->pdata);
}

int main(int count, char **arguments) {
    g_autoptr(GPtrArray) opcodes = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) forms = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) masks = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) patterns = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) meanings = g_ptr_array_new_with_free_func(g_free);
    add_once(opcodes, "OP_ILLEGAL");
    for (const IsaRow *row = isa_table; row < isa_table + ISA_OPCODE_COUNT; row++)
        for (const IsaForm *const *form = row->family->forms; *form; form++) {
            g_autofree char *opcode = identifier("OP_", row->mnemonic);
            g_autofree char *name = identifier("FORM_", (*form)->name);
            add_once(opcodes, opcode);
            add_once(forms, name);
            g_ptr_array_add(masks, g_strdup_printf("64'h%016" PRIx64, isa_form_mask(row, *form)));
            g_ptr_array_add(patterns,
                            g_strdup_printf("64'h%016" PRIx64, isa_form_match(row, *form)));
            g_ptr_array_add(meanings, g_strdup_printf("{%s, %s}", opcode, name));
        }

    const IsaRow *loop = &isa_table[ISA_LOOP];
    guint encodings = masks->len;
    g_autofree char *opcode_list = joined(opcodes);
    g_autofree char *form_list = joined(forms);
    g_autofree char *mask_list = joined(masks);
    g_autofree char *pattern_list = joined(patterns);
    g_autofree char *meaning_list = joined(meanings);
    g_autofree char *text = g_strdup_printf(
        "// Generated from isa/table.c by sim/rtl/constants.c.\n"
        "package isa_pkg;\n"
        "    typedef enum logic [6:0] {\n        %s\n    } opcode_e;\n"
        "    typedef enum logic [5:0] {\n        %s\n    } form_e;\n"
        "    // Where (bits & MASKS[i]) == PATTERNS[i], MEANINGS[i] is {opcode, form}.\n"
        "    localparam int ENCODINGS = %u;\n"
        "    localparam logic [63:0] MASKS[ENCODINGS] = '{\n        %s\n    };\n"
        "    localparam logic [63:0] PATTERNS[ENCODINGS] = '{\n        %s\n    };\n"
        "    localparam logic [12:0] MEANINGS[ENCODINGS] = '{\n        %s\n    };\n"
        "    localparam logic [63:0] LOOP_MASK = 64'h%" PRIx64 ";\n"
        "    localparam logic [63:0] LOOP_PATTERN = 64'h%" PRIx64 ";\n"
        "endpackage\n",
        opcode_list, form_list, encodings, mask_list, pattern_list, meaning_list,
        isa_form_mask(loop, loop->family->forms[0]), isa_form_match(loop, loop->family->forms[0]));
    return count != 2 || !g_file_set_contents(arguments[1], text, -1, NULL);
}
