/* Shows a node of a custom domain to the hook that binds it to a user's kernel. */
#include "compiler/import/walk.h"

void walk_bind_custom(const ImportOptions *options, const FileNode *node, Call *call,
                      bool inputs_known) {
    Importer *importer = call->importer;
    Node **inputs = ARENA_NEW(importer->arena, Node *, call->input_count);
    Node **outputs = ARENA_NEW(importer->arena, Node *, call->output_count);
    CustomAttribute *attributes =
        ARENA_NEW(importer->arena, CustomAttribute, call->attributes->len);
    int input_count = call->input_count;
    while (input_count > 0 && !*(const char *)node->inputs->pdata[input_count - 1])
        input_count--;
    for (int index = 0; index < input_count; index++) {
        value_check_fixed(call->inputs[index]);
        inputs[index] = call->inputs[index] ? value_node(call->inputs[index]) : NULL;
    }
    for (guint index = 0; index < call->attributes->len; index++) {
        const Attribute *attribute = call->attributes->pdata[index];
        const Value *numbers = value_from_attribute(importer, attribute);
        attributes[index] = (CustomAttribute){
            attribute->name, attribute->text, {numbers->shape, .data = value_reals(numbers)}};
    }
    CustomNode custom = {.domain = node->domain,
                         .type = node->type,
                         .name = node->name,
                         .input_count = input_count,
                         .output_count = call->output_count,
                         .attribute_count = (int)call->attributes->len,
                         .inputs = inputs_known ? inputs : NULL,
                         .attributes = attributes};
    GError *error = NULL;
    if (!options->bind_custom(options->custom_user, importer->graph, &custom, outputs, &error)) {
        arena_keep(importer->arena, error, (GDestroyNotify)g_error_free);
        arena_give_up(importer->arena, (GpnpuErrorCode)error->code, "%s", error->message);
    }
    for (int index = 0; inputs_known && index < call->output_count; index++)
        call->outputs[index] = value_new(importer, outputs[index], ELEMENT_FLOAT);
}
