/* What ONNX's form of attention shares with ONNX Runtime's. Queries, keys and values are
 * [batch, heads, tokens, features] throughout. */
#ifndef COMPILER_IMPORT_ONNX_ATTENTION_H
#define COMPILER_IMPORT_ONNX_ATTENTION_H

#include "compiler/import/onnx/rewrite.h"

typedef struct {
    Value *queries, *keys, *values;
    /* These three may be NULL, and otherwise broadcast against the scores. */
    Value *bias, *visible;
    Value *sink; /* a further score in each row, which takes its share and has no value */
} Attention;

/* The scores on their way, in the order in which ONNX numbers them. */
enum { STAGE_PRODUCT, STAGE_CAPPED, STAGE_MASKED, STAGE_SHARES, STAGE_COUNT };

/* From and to [batch, tokens, heads * features]. */
Value *heads_split(const Value *x, int64_t heads);
Value *heads_join(const Value *x);
/* An attribute that counts heads. */
int64_t heads_count(const Call *call, const char *name);
/* An input that has its heads apart already, or else as many as the attribute says. */
Value *heads_input(const Call *call, int index, const char *name);
int64_t heads_tokens(const Value *x);
/* `x` behind the optional input at `index`. */
Value *heads_after_past(const Call *call, int index, Value *x);
/* The heads of `x` that share one of `shared` are multiplied by it as one matrix. */
Value *heads_multiply(const Call *call, const Value *x, const Value *shared);
/* Each rotates a pair of features by an angle, whose cosines and sines are [batch, tokens, pairs].
 * Features beyond the pairs stay as they are. */
Value *heads_rotate(const Call *call, const Value *x, Value *const *cosines_and_sines,
                    bool interleaved);
/* From the two inputs at `first`: tables by `positions`, [batch, tokens], or else ready lists. */
void heads_read_angles(const Call *call, int first, const Value *positions,
                       Value **cosines_and_sines);
/* Writes `update` into `cache` along `axis`, from each batch's own start on. */
Value *heads_write_tokens(const Value *cache, const Value *update, int axis, const Value *starts,
                          bool wraps);

void attention_show_only(Attention *attention, Value *visible);
/* 1 for the keys before `ends`, which broadcasts against the scores. */
Value *attention_keys_before(const Attention *attention, const Value *ends);
/* A list with an entry for each batch, lined up with the scores. */
Value *attention_by_batch(const Value *list);
void attention_hide_future(Attention *attention, int64_t past);
/* A mask that is too short hides the keys behind it. */
void attention_read_mask(Attention *attention, const Value *mask);
/* Takes "scale" and "softcap" from the call, and fills in all the `stages`. */
Value *attention_run(const Call *call, const Attention *attention, Value **stages);

#endif
