#include "isa/width_reason.h"

#define REASONS(X)                                                                                 \
    X(PINNED, "pinned", "the model or a pin fixes it")                                             \
    X(KERNEL, "kernel", "a kernel that makes or reads it needs it")                                \
    X(EXACT, "exact", "it holds every value exactly")                                              \
    X(INTEGERS, "integers", "whole numbers must stay exact")                                       \
    X(AUDIO, "audio", "a clip may be far louder or quieter than those seen")                       \
    X(SPAN, "span",                                                                                \
      "its values span many powers of two, as squares and arguments of logarithms do")             \
    X(COMPARED, "compared", "a slight error could tip a comparison")                               \
    X(FUSED, "fused", "it stays in a register")                                                    \
    X(CONSTANT, "constant", "a constant costs little to keep wide")                                \
    X(UNMULTIPLIED, "unmultiplied", "8 bits would save no MACs, and lose too much")                \
    X(PRECISION, "precision", "the precision allows no less")                                      \
    X(CHEAPEST, "cheapest", "it is the cheapest, and accurate enough")                             \
    X(FREE, "free", "a narrower one would save next to nothing")                                   \
    X(AIM, "aim", "a narrower one would miss the accuracy aimed for")                              \
    X(WORTHWHILE, "worthwhile", "it removes much error for few cycles")                            \
    X(OUTLIERS, "outliers", "room for outliers costs few cycles")                                  \
    X(POOLED, "pooled", "a maximum shares the format of its terms")

#define WORD(reason, word, text) [GPNPU_WIDTH_##reason] = (word),
#define TEXT(reason, word, text) [GPNPU_WIDTH_##reason] = (text),

const char *const WIDTH_REASON_WORDS[] = {"unknown", REASONS(WORD) NULL};
static const char *const texts[] = {REASONS(TEXT)};

const char *gpnpu_width_reason_text(GpnpuWidthReason reason) {
    return (size_t)reason < G_N_ELEMENTS(texts) ? texts[reason] : NULL;
}
