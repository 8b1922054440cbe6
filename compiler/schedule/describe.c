/* What the program file says of itself: its regions, its ports, its tensors and its constants. */
#include "compiler/graph/feeds.h"
#include "compiler/graph/view.h"
#include "compiler/kernels/product/product.h"
#include "compiler/schedule/passes.h"
#include "compiler/tile/cost.h"

#include <string.h>

static char **source_nodes(const KernelCall *call) {
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    for (guint index = 0; index < call->nodes->len; index++) {
        const char *source = call_node(call, index)->source;
        g_auto(GStrv) lines = g_strsplit(source ? source : "", "\n", -1);
        for (char **line = lines; *line; line++) {
            if (**line && g_hash_table_add(seen, g_strdup(*line)))
                g_strv_builder_add(names, *line);
        }
    }
    return g_strv_builder_end(names);
}

/* No fewer bytes than these are touched, however its axes overlap. */
static int64_t distinct_bytes(const Operand *operand) {
    int64_t bytes = operand_element_bytes(operand);
    for (int axis = 0; axis < operand->shape.rank; axis++)
        bytes *= operand->view.strides[axis] ? operand->shape.extents[axis] : 1;
    return MIN(bytes, operand_span(operand).end - operand_span(operand).start);
}

static int64_t nonzero_weight_bytes(const KernelCall *call) {
    int64_t bytes = 0;
    for (guint index = 0; !call_is_copy(call) && index < call->nodes->len; index++) {
        const Node *node = call_node(call, index);
        int64_t count = node->weights.values ? node_elements(node->inputs[1]) : 0, nonzero = 0;
        for (int64_t weight = 0; weight < count; weight++)
            nonzero += node->weights.values[weight] != 0;
        bytes += weights_nibble_block(node) ? nonzero / 2
                                            : nonzero * gpnpu_type_bytes(node->weights.type);
    }
    return bytes;
}

/* `seen` has the inputs that earlier calls have read. */
static void count_traffic(GpnpuRegion *region, const KernelCall *call, GHashTable *seen) {
    int64_t weight_bytes = nonzero_weight_bytes(call), input_bytes = 0;
    for (int input = 0; input < call->input_count; input++) {
        Buffer *buffer = call->inputs[input].buffer;
        if (call->inputs[input].stays_external) /* how much of it is read depends on the data */
            continue;
        bool is_new = true;
        for (int earlier = 0; earlier < input; earlier++)
            is_new &= call->inputs[earlier].buffer != buffer;
        if (is_new && buffer->role != ROLE_CONSTANT && !(input == 0 && call->takes))
            input_bytes += distinct_bytes(&call->inputs[input]);
        if (buffer->role == ROLE_INPUT && g_hash_table_add(seen, buffer))
            region->external_read_bytes += distinct_bytes(&call->inputs[input]);
    }
    region->warm_read_bytes = call->output.buffer->role == ROLE_RESIDENT && call_is_copy(call)
                                  ? 0
                                  : region->external_read_bytes;
    region->external_read_bytes += weight_bytes;
    if (call->output.buffer->role == ROLE_OUTPUT)
        region->external_write_bytes = distinct_bytes(&call->output);
    if (call_is_copy(call))
        return;
    /* One operand of a product can come over the bus. */
    region->array_load_bytes = weight_bytes ? MIN(weight_bytes, input_bytes) : input_bytes;
    region->array_store_bytes = call->stores ? distinct_bytes(&call->output) : 0;
}

/* Takes `name`, and numbers it where another region has it. */
static char *unique_name(GHashTable *counts, char *name) {
    for (;;) {
        int count = GPOINTER_TO_INT(g_hash_table_lookup(counts, name)) + 1;
        g_hash_table_insert(counts, g_strdup(name), GINT_TO_POINTER(count));
        if (count == 1)
            return name;
        g_autofree char *taken = name;
        name = g_strdup_printf("%s.%d", taken, count);
    }
}

static GpnpuRegion describe_region(const Region *region, char *name, GHashTable *seen) {
    const KernelCall *call = region->call;
    GpnpuRegion described = {.lrm_bytes = region->lrm_bytes, .ocm_bytes = region->ocm_bytes};
    described.name = name;
    if (!call)
        return described;
    described.nodes = source_nodes(call);
    described.kernel = g_strdup(call->kernel->name);
    if (region->is_part)
        return described;
    Work work = call->kernel->work ? call->kernel->work(call) : (Work){0};
    described.useful_macs = work.useful_macs;
    described.products = work.products;
    described.alu_operations = work.alu_operations;
    count_traffic(&described, call, seen);
    return described;
}

/* Whatever stays on the chip, a warm step must read the weights that are more than it holds. */
static void count_warm_weights(GpnpuProgram *program) {
    const GpnpuMachine *machine = &program->machine;
    int64_t room_bytes =
        gpnpu_machine_cores(machine) *
        ((int64_t)machine->ocm_size + (int64_t)gpnpu_machine_pes(machine) * machine->lrm_size);
    for (guint index = 0; index < program->regions->len; index++) {
        GpnpuRegion *region = gpnpu_program_region(program, index);
        int64_t kept_bytes = MIN(region->external_read_bytes - region->warm_read_bytes, room_bytes);
        region->warm_read_bytes = region->external_read_bytes - kept_bytes;
        room_bytes -= kept_bytes;
    }
}

static void describe_regions(TileProgram *tiles, GpnpuProgram *program) {
    g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autofree int64_t *cycles = g_new0(int64_t, tiles->regions->len);
    cost_of_core(tiles, 0, cycles);
    const char *whole = "";
    for (guint index = 0; index < tiles->regions->len; index++) {
        const Region *region = &g_array_index(tiles->regions, Region, index);
        char *name =
            region->is_part ? g_strconcat(whole, "/", region->name, NULL) : g_strdup(region->name);
        GpnpuRegion described = describe_region(region, unique_name(counts, name), seen);
        described.predicted_cycles = cycles[index];
        whole = region->is_part ? whole : described.name;
        g_array_append_val(program->regions, described);
    }
}

static GpnpuPart *copy_parts(const GpnpuPart *parts, int count) {
    return g_memdup2(parts, (size_t)count * sizeof *parts);
}

static void add_port(const Schedule *schedule, GArray *ports, GpnpuPort port,
                     const Buffer *buffer) {
    port.name = g_strdup(port.name);
    port.parts = copy_parts(port.parts, port.part_count);
    port.address = (uint32_t)buffer->address;
    if (schedule->options.input_per_core)
        port.core_stride_bytes = (uint32_t)external_data_bytes(schedule->tiles);
    g_array_append_val(ports, port);
}

static void describe_ports(const Schedule *schedule, GpnpuProgram *program) {
    const Graph *graph = schedule->graph;
    for (guint index = 0; index < graph->inputs->len; index++)
        add_port(schedule, program->inputs,
                 arithmetic_input_port(schedule->arithmetic, graph->inputs->pdata[index]),
                 schedule->inputs[index]);
    for (guint index = 0; index < graph->outputs->len; index++)
        add_port(schedule, program->outputs,
                 arithmetic_output_port(&g_array_index(graph->outputs, GraphOutput, index)),
                 schedule->outputs[index]);
    GRAPH_EACH_FEED (output, graph) {
        const Node *input = feed_input(graph, output);
        GpnpuFeed feed = {graph_feeder(graph, output->feeds), output->feeds,
                          .address = (uint32_t)schedule->states[output->feeds]->address};
        View dense = view_in_bytes(view_dense(&input->shape), input);
        memcpy(feed.stride_bytes, dense.strides, sizeof feed.stride_bytes);
        g_array_append_val(program->feeds, feed);
    }
}

static void describe_tensors(const Region *region, int index, GpnpuProgram *program) {
    const KernelCall *call = region->call;
    for (guint which = 0; which < call->nodes->len; which++) {
        const Node *node = call_node(call, which);
        GpnpuProgramTensor tensor = {.name = g_strdup(node->name),
                                     .shape = node->shape,
                                     .format = node->format,
                                     .range_low = node->range[0],
                                     .range_high = node->range[1],
                                     .region = index,
                                     .part_axis = node->part_axis,
                                     .part_count = node->part_count,
                                     .parts = copy_parts(node->parts, node->part_count),
                                     .width_reason = node->width_reason};
        if (node == call->output.node && region->lies_whole) {
            tensor.address = (uint32_t)(call->output.buffer->address + call->result_view.offset);
            memcpy(tensor.stride_bytes, call->result_view.strides, sizeof tensor.stride_bytes);
        }
        g_array_append_val(program->tensors, tensor);
    }
}

/* The constants lie side by side, behind the other external buffers. */
static void describe_data(const Schedule *schedule, GpnpuProgram *program) {
    int64_t copies = schedule->options.input_per_core ? gpnpu_machine_cores(schedule->machine) : 1;
    program->data_address =
        (uint32_t)(ISA_EXTERNAL_BASE + copies * external_data_bytes(schedule->tiles));
    int64_t end = program->data_address;
    EACH_BUFFER (buffer, schedule->tiles)
        if (buffer->role == ROLE_CONSTANT)
            end = MAX(end, buffer->address + buffer_all_bytes(buffer));
    if (end == program->data_address)
        return;
    g_byte_array_set_size(program->data, (guint)(end - program->data_address));
    memset(program->data->data, 0, program->data->len);
    EACH_BUFFER (buffer, schedule->tiles) {
        if (buffer->role != ROLE_CONSTANT || buffer->address == NO_ADDRESS)
            continue;
        memcpy(program->data->data + (buffer->address - program->data_address),
               g_bytes_get_data(buffer->contents, NULL), (size_t)buffer->bytes);
        g_clear_pointer(&buffer->contents, g_bytes_unref);
    }
}

void describe_program(Schedule *schedule, GpnpuProgram *program) {
    program->core_mode = schedule->options.input_per_core ? GPNPU_CORES_BATCH : GPNPU_CORES_SPLIT;
    describe_regions(schedule->tiles, program);
    count_warm_weights(program);
    describe_decisions(schedule->tiles, program);
    describe_ports(schedule, program);
    for (guint index = 0; index < schedule->tiles->regions->len; index++) {
        const Region *region = &g_array_index(schedule->tiles->regions, Region, index);
        if (region->call && !region->is_part && !call_is_copy(region->call))
            describe_tensors(region, (int)index, program);
    }
    describe_data(schedule, program);
}
