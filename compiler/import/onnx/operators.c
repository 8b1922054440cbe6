/* Finds an operator in the tables of the rewrite_*.c files, and lists them for the manual. */
#include "compiler/import/onnx/rewrite.h"

static const struct {
    const char *title, *domain;
    const Operator *rows;
} families[] = {
    {"Element by element", "", onnx_elementwise_operators},
    {"Trigonometry and bits", "", onnx_function_operators},
    {"Shapes and constants", "", onnx_shape_operators},
    {"Branches and loops", "", onnx_control_operators},
    {"Indexing", "", onnx_index_operators},
    {"Reductions and normalisation", "", onnx_reduction_operators},
    {"Convolutions and matrix products", "", onnx_product_operators},
    {"Pools", "", onnx_pool_operators},
    {"Resizing", "", onnx_resize_operators},
    {"Sampling", "", onnx_sample_operators},
    {"Attention", "", onnx_attention_operators},
    {"Linear attention", "", onnx_linear_attention_operators},
    {"Recurrent layers", "", onnx_recurrent_operators},
    {"Signals", "", onnx_signal_operators},
    {"Quantised", "", onnx_quantised_operators},
    {"Quantised, domain com.microsoft", "com.microsoft", onnx_microsoft_operators},
    {"Blocks, domain com.microsoft", "com.microsoft", onnx_block_operators},
    {"Fused, domain com.microsoft", "com.microsoft", onnx_fused_operators},
    {"Attention, domain com.microsoft", "com.microsoft", onnx_runtime_attention_operators},
};

const Operator *onnx_find_operator(const char *domain, const char *type) {
    const Operator *row = NULL;
    for (size_t family = 0; !row && family < G_N_ELEMENTS(families); family++)
        if (g_str_equal(families[family].domain, domain))
            row = operator_among(families[family].rows, type);
    return row;
}

char *onnx_operator_manual(void) {
    GString *page = g_string_new(
        "# ONNX operators\n\n"
        "Each operator is supported in every version from opset 7 to 27, with the attributes "
        "listed.\nAn input called *known* must be known when compiling; "
        "[onnx.md](onnx.md) says what that allows.\n"
        "This page is generated from the tables in `compiler/import/onnx/rewrite_*.c`.\n\n"
        "| Family | Operator | Attributes | Notes |\n|---|---|---|---|\n");
    for (size_t family = 0; family < G_N_ELEMENTS(families); family++)
        for (const Operator *row = families[family].rows; row->type; row++)
            g_string_append_printf(page, "| %s | `%s` | %s | %s |\n",
                                   row == families[family].rows ? families[family].title : "",
                                   row->type, row->attributes, row->note);
    return g_string_free(page, FALSE);
}
