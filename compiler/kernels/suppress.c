/* Assembles suppress.s for one node. */
#include "compiler/kernels/suppress.h"

#include "compiler/arithmetic/suppressor.h"
#include "isa/encode.h"
#include "isa/support/embed.h"

#include <gpnpu/assembly.h>
#include <inttypes.h>

ISA_EMBED(suppress_text, "compiler/kernels/suppress.s");

static const GpnpuFormat *format_of(const Node *node, int input) {
    return &node->inputs[input]->format;
}

static const int64_t *score_extents(const Node *node) {
    return node->inputs[SUPPRESS_SCORES]->shape.extents;
}

static void define_numbers(GString *text, const Node *node) {
    Suppressor suppressor = suppressor_of(node);
    const struct {
        const char *name;
        int64_t value;
    } numbers[] = {
        {"BATCHES", score_extents(node)[0]},
        {"BOXES", score_extents(node)[1]},
        {"CLASSES", score_extents(node)[2]},
        {"MOST", node->suppression.most},
        {"RESULTS", node_elements(node) - 1},
        {"LEAST_SCORE", suppressor.least_score},
        {"SHARE", (int32_t)suppressor.share},
        {"CORNER_SHIFT", gpnpu_type_bytes(format_of(node, SUPPRESS_BOXES)->type) / 2},
        {"SCORE_BYTES", gpnpu_type_bytes(format_of(node, SUPPRESS_SCORES)->type)},
        {"LIVE_BYTES", gpnpu_type_bytes(format_of(node, SUPPRESS_LIVE)->type)},
        {"LIVE_ZERO", format_of(node, SUPPRESS_LIVE)->zero_point},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(numbers); index++)
        g_string_append_printf(text, ".equ %s, %" PRId64 "\n", numbers[index].name,
                               numbers[index].value);
}

GArray *suppress_routine(const Node *node) {
    static const char *const placeholders[] = {"load_corner", "load_score", "load_live"};
    static const char *const loads[] = {[GPNPU_I8] = "lb",
                                        [GPNPU_U8] = "lbu",
                                        [GPNPU_I16] = "lh",
                                        [GPNPU_U16] = "lhu",
                                        [GPNPU_I32] = "lw"};
    g_autoptr(GString) text = g_string_new(NULL);
    define_numbers(text, node);
    g_string_append(text, suppress_text);
    for (int input = 0; input < SUPPRESS_INPUTS; input++)
        g_string_replace(text, placeholders[input], loads[format_of(node, input)->type], 0);
    GError *error = NULL;
    g_autoptr(GpnpuProgram) program =
        gpnpu_assemble(text->str, text->len, "suppress.s", NULL, &error);
    g_assert_no_error(error);
    GArray *routine = g_array_new(false, false, sizeof(IsaInstruction));
    for (guint at = 0; at < program->code->len;) {
        IsaInstruction instruction;
        at += (guint)isa_decode(program->code->data + at, program->code->len - at, &instruction);
        g_array_append_val(routine, instruction);
    }
    return routine;
}

/* A heap entry and a list entry for each box, six words for each kept one, and a few more. */
int64_t suppress_scratch_bytes(const Node *node) {
    return (int64_t)sizeof(int32_t) * (3 * score_extents(node)[1] + 6 * node->suppression.most + 8);
}

int64_t suppress_cycles(const Node *node) {
    enum { USUAL_LIVE = 32, BOX_CYCLES = 5, SCORE_CYCLES = 5, CANDIDATE_CYCLES = 300 };
    const int64_t *extents = score_extents(node);
    int64_t live = MIN(extents[1], USUAL_LIVE);
    return 2 * node_elements(node) +
           extents[0] * (extents[1] * BOX_CYCLES + (live + 2) * extents[2] * SCORE_CYCLES +
                         live * CANDIDATE_CYCLES);
}
