/* Rewrites that other families of operators build on. */
#ifndef COMPILER_IMPORT_ONNX_REWRITE_H
#define COMPILER_IMPORT_ONNX_REWRITE_H

#include "compiler/import/call.h"
#include "compiler/import/onnx/onnx.h"

/* Each table ends with an empty row. */
extern const Operator onnx_elementwise_operators[], onnx_shape_operators[], onnx_index_operators[],
    onnx_reduction_operators[], onnx_product_operators[], onnx_pool_operators[],
    onnx_quantised_operators[], onnx_microsoft_operators[], onnx_fused_operators[],
    onnx_recurrent_operators[], onnx_signal_operators[], onnx_resize_operators[];

/* clang-format off */
typedef enum {
    ACTIVATION_RELU, ACTIVATION_TANH, ACTIVATION_SIGMOID, ACTIVATION_SOFTSIGN, ACTIVATION_SOFTPLUS,
    ACTIVATION_LEAKY_RELU, ACTIVATION_THRESHOLDED_RELU, ACTIVATION_ELU, /* these take an alpha */
    ACTIVATION_AFFINE, ACTIVATION_SCALED_TANH, ACTIVATION_HARD_SIGMOID, /* and these a beta too */
    ACTIVATION_COUNT
} ActivationKind;
/* clang-format on */

typedef struct {
    ActivationKind kind;
    float alpha, beta;
} Activation;

ActivationKind rewrite_activation_named(const Call *call, const char *name);
Activation rewrite_default_activation(ActivationKind kind);
Value *rewrite_activate(const Value *x, Activation activation);
Value *rewrite_clamp(const Value *x, double low, double high);

/* These take their attributes from the call. A bias may be NULL. */
Value *rewrite_conv_of(const Call *call, const Value *image, const Value *weights,
                       const Value *bias);
Value *rewrite_gemm_of(const Call *call, const Value *left, const Value *right, const Value *bias);
Value *rewrite_einsum(Call *call);

/* Where a kernel stands on an image, as convolutions and pools describe it. Each list has an entry
 * for each spatial axis. */
typedef struct {
    int rank;
    int64_t kernel[GPNPU_MAX_RANK], stride[GPNPU_MAX_RANK], dilation[GPNPU_MAX_RANK];
    int64_t before[GPNPU_MAX_RANK], after[GPNPU_MAX_RANK];
    int64_t overhang[GPNPU_MAX_RANK]; /* how far past the padding ceil_mode reaches */
    int64_t output[GPNPU_MAX_RANK];
} Window;

/* `image` is [N, C, spatial...]. `weights` give the kernel's size, or are NULL for a pool. */
Window window_of(const Call *call, const Value *image, const Value *weights);
/* For a transposed convolution: the padding is what the image needs once it is spread out by the
 * strides, for a plain convolution to make the result. */
Window window_of_transposed(const Call *call, const Value *image, const Value *weights);
/* Pads the spatial axes of [N, spatial..., C]. */
Value *window_pad(const Value *image, const int64_t *before, const int64_t *after, float number);

#define WINDOW_ATTRIBUTES "auto_pad dilations kernel_shape pads strides"

#endif
