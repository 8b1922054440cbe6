/* The import's former names, until their last users have moved to compiler/import/. */
#include "compiler/import/import.h"

typedef ModelFile OnnxModel;
#define OnnxBinding InputBinding
#define OnnxOptions ImportOptions
#define OnnxCustomNode CustomNode
#define OnnxCustomAttribute CustomAttribute
#define onnx_model_load model_file_load
#define onnx_input_count model_file_input_count
#define onnx_import import_graph
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OnnxModel, model_file_free)
#define onnx_model_parse model_file_parse
