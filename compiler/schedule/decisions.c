/* What the back end chose for each region, in words for the program file and the profile. */
#include "compiler/schedule/passes.h"
#include "compiler/tile/text.h"

#include <inttypes.h>

static void append_operand(GString *text, const char *before, const Node *node, GpnpuType type) {
    g_autofree char *shape = gpnpu_shape_text(&node->shape);
    g_string_append_printf(text, "%s%s %s", text->len ? before : "", shape, gpnpu_type_name(type));
}

static char *operands_text(const KernelCall *call) {
    GString *text = g_string_new(NULL);
    for (int input = 0; input < call->input_count; input++)
        append_operand(text, ", ", call->inputs[input].node, call->inputs[input].node->format.type);
    for (guint index = 0; !call_is_copy(call) && index < call->nodes->len; index++)
        if (call_node(call, index)->weights.values)
            append_operand(text, ", weights ", call_node(call, index)->inputs[1],
                           call_node(call, index)->weights.type);
    append_operand(text, " -> ", call->output.node, call->output.node->format.type);
    return g_string_free(text, FALSE);
}

/* A region that runs in many pieces has buffers for each, so only the first few are told. */
static void note_buffer(void *buffers, Buffer *buffer, G_GNUC_UNUSED Use use) {
    enum { MOST_TOLD = 8 };
    if (buffer->memory == MEMORY_LRM && ((GPtrArray *)buffers)->len < MOST_TOLD &&
        !g_ptr_array_find(buffers, buffer, NULL))
        g_ptr_array_add(buffers, buffer);
}

/* Of the statements that follow a region's marker. A load that starts early is the next region's,
 * so only calls count. */
static void note_called(GPtrArray *buffers, const Statement *statement) {
    if (statement->kind == STATEMENT_CALL)
        statement_each_buffer(statement, note_buffer, buffers);
    if (statement->kind == STATEMENT_LOOP)
        EACH_STATEMENT (inner, statement->loop->statements)
            note_called(buffers, inner);
}

static char *buffers_text(const GArray *statements, guint marker) {
    g_autoptr(GPtrArray) buffers = g_ptr_array_new();
    for (guint index = marker + 1;
         index < statements->len && statement_at(statements, index)->kind != STATEMENT_REGION;
         index++)
        note_called(buffers, statement_at(statements, index));
    GString *text = g_string_new(NULL);
    for (guint index = 0; index < buffers->len; index++) {
        const Buffer *buffer = buffers->pdata[index];
        g_string_append_printf(text, "%s%s %d x %" PRId64 " B", index ? ", " : "", buffer->name,
                               buffer->slots, buffer->bytes);
    }
    return g_string_free(text, buffers->len == 0);
}

static void describe_statements(const TileProgram *tiles, GpnpuProgram *program) {
    /* A screenful of each, and less where the regions are so many that the file would be large. */
    enum { MOST_LINES = 60, MOST_LINES_IN_ALL = 100000 };
    const int lines = CLAMP(MOST_LINES_IN_ALL / (int)(tiles->regions->len + 1), 1, MOST_LINES);
    const GArray *statements = tiles->cores[0];
    for (guint index = 0; index < statements->len; index++) {
        const Statement *statement = statement_at(statements, index);
        GpnpuRegion *region = statement->kind == STATEMENT_REGION
                                  ? gpnpu_program_region(program, (size_t)statement->region)
                                  : NULL;
        if (region && !region->buffers)
            region->buffers = buffers_text(statements, index);
        if (region && !region->tile_ir)
            region->tile_ir = tile_region_print(tiles, index, lines);
    }
}

static void describe_plan(const PlanWords *plan, GpnpuRegion *described) {
    described->dataflow = g_strdup(plan->dataflow);
    described->tile = *plan->tile ? g_strdup(plan->tile) : NULL;
    described->runners_up = *plan->runners_up ? g_strdup(plan->runners_up) : NULL;
    described->plan_cycles = plan->cycles;
}

void describe_decisions(const TileProgram *tiles, GpnpuProgram *program) {
    for (guint index = 0; index < tiles->regions->len; index++) {
        const Region *region = &g_array_index(tiles->regions, Region, index);
        GpnpuRegion *described = gpnpu_program_region(program, index);
        described->operands = region->call && !region->is_part ? operands_text(region->call) : NULL;
        describe_plan(&region->plan, described);
    }
    describe_statements(tiles, program);
}
