/* Rewrites that other families of operators build on. */
#ifndef COMPILER_IMPORT_ONNX_REWRITE_H
#define COMPILER_IMPORT_ONNX_REWRITE_H

#include "compiler/import/arrange.h"
#include "compiler/import/elementwise.h"
#include "compiler/import/index.h"
#include "compiler/import/onnx/onnx.h"
#include "compiler/import/reduce.h"
#include "compiler/import/scaling.h"
#include "compiler/import/window.h"

/* Each table ends with an empty row. */
extern const Operator onnx_elementwise_operators[], onnx_shape_operators[], onnx_index_operators[],
    onnx_reduction_operators[], onnx_product_operators[], onnx_pool_operators[],
    onnx_quantised_operators[], onnx_microsoft_operators[], onnx_fused_operators[],
    onnx_block_operators[], onnx_recurrent_operators[], onnx_signal_operators[],
    onnx_resize_operators[], onnx_function_operators[], onnx_control_operators[],
    onnx_sample_operators[], onnx_attention_operators[], onnx_runtime_attention_operators[],
    onnx_linear_attention_operators[];

ActivationKind rewrite_activation_named(const Call *call, const char *name);

/* These take their attributes from the call. A bias may be NULL. */
Value *rewrite_conv_of(const Call *call, const Value *image, const Value *weights,
                       const Value *bias);
Value *rewrite_gemm_of(const Call *call, const Value *left, const Value *right, const Value *bias);
Rewrite rewrite_conv, rewrite_gemm, rewrite_einsum, rewrite_recurrent;

/* `image` is [N, C, spatial...]. `weights` give the kernel's size, or are NULL for a pool. */
Window window_of(const Call *call, const Value *image, const Value *weights);
Window window_of_transposed(const Call *call, const Value *image, const Value *weights);

#define WINDOW_ATTRIBUTES "auto_pad dilations kernel_shape pads strides"

#endif
