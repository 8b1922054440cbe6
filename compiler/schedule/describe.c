/* What the program file says of itself: its regions, its ports, its tensors and its watches. */
#include "compiler/graph/feeds.h"
#include "compiler/graph/view.h"
#include "compiler/schedule/plan.h"

static const Node *job_node(const Job *job, guint index) {
    return g_ptr_array_index(job->task->nodes, index);
}

/* The first of the model's nodes that it stands for, as exporters name it but for the slash.
 * TensorFlow's converters join the names of all that they fused with semicolons. */
static void append_node_name(GString *name, const Node *node) {
    const char *source = node->source && node->source[0] ? node->source : node->name;
    source += source[0] == '/' && source[1] != '\0';
    g_string_append_len(name, source, (gssize)strcspn(source, source[0] == ';' ? "\n" : "\n;"));
}

char *job_name(const Job *job) {
    GString *name = g_string_new(NULL);
    if (job->is_copy || !node_is_product(job_node(job, 0))) {
        append_node_name(name, job->task->output.node);
        return g_string_free(g_string_append(name, job->is_copy ? ":copy" : ""), FALSE);
    }
    for (guint index = 0; index < job->task->nodes->len; index++) {
        g_string_append(name, index ? "+" : "");
        append_node_name(name, job_node(job, index));
    }
    return g_string_free(name, FALSE);
}

bool job_blame(const Job *job, GError **error) {
    g_autofree char *name = job_name(job);
    g_prefix_error(error, "node '%s' (kernel %s): ", name, job->task->kernel->name);
    return false;
}

static char **source_nodes(const Job *job) {
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    for (guint index = 0; index < job->task->nodes->len; index++) {
        const char *source = job_node(job, index)->source;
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
    int64_t first = 0, end = 0, bytes = operand_element_bytes(operand);
    operand_span(operand, &first, &end);
    for (int axis = 0; axis < operand->shape.rank; axis++)
        bytes *= operand->stride_bytes[axis] ? operand->shape.extents[axis] : 1;
    return MIN(bytes, end - first);
}

static int64_t nonzero_weight_bytes(const Job *job) {
    int64_t bytes = 0;
    for (guint index = 0; !job->is_copy && index < job->task->nodes->len; index++) {
        const Node *node = job_node(job, index);
        int64_t count = node->weights.values ? node_elements(node->inputs[1]) : 0, nonzero = 0;
        for (int64_t weight = 0; weight < count; weight++)
            nonzero += node->weights.values[weight] != 0;
        bytes += nonzero * gpnpu_type_bytes(node->weights.type);
    }
    return bytes;
}

static void count_traffic(GpnpuRegion *region, const Job *job, int index) {
    const Task *task = job->task;
    int64_t weight_bytes = nonzero_weight_bytes(job), input_bytes = 0;
    region->external_read_bytes = weight_bytes;
    for (int input = 0; input < task->input_count; input++) {
        const Buffer *buffer = task->inputs[input].buffer;
        int64_t bytes = distinct_bytes(&task->inputs[input]);
        bool is_new = true;
        for (int earlier = 0; earlier < input; earlier++)
            is_new &= task->inputs[earlier].buffer != buffer;
        if (is_new && buffer->kind != BUFFER_CONSTANT)
            input_bytes += bytes;
        if (is_new && buffer->kind == BUFFER_INPUT && buffer->first_job == index)
            region->external_read_bytes += bytes;
    }
    if (task->output.buffer->kind == BUFFER_OUTPUT)
        region->external_write_bytes = distinct_bytes(&task->output);
    if (job->is_copy)
        return;
    /* One operand of a product can come over the bus. */
    region->array_load_bytes = weight_bytes ? MIN(weight_bytes, input_bytes) : input_bytes;
    region->array_store_bytes = distinct_bytes(&task->output);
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

void describe_regions(Schedule *schedule) {
    GArray *regions = schedule->program->regions;
    g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (int index = 0; index < (int)schedule->jobs->len; index++) {
        Job *job = schedule_job(schedule, index);
        const Kernel *kernel = job->task->kernel;
        Work work = kernel->work ? kernel->work(job->task) : (Work){0};
        GpnpuRegion region = {.name = unique_name(counts, job_name(job)),
                              .nodes = source_nodes(job),
                              .kernel = g_strdup(kernel->name),
                              .useful_macs = work.useful_macs,
                              .products = work.products,
                              .alu_operations = work.alu_operations};
        count_traffic(&region, job, index);
        job->region = (int)regions->len;
        g_array_append_val(regions, region);
        for (guint sub = 0; sub < job->subregions->len; sub++) {
            char *name = g_strconcat(region.name, "/", job->subregions->pdata[sub], NULL);
            GpnpuRegion part = {.name = unique_name(counts, name),
                                .nodes = source_nodes(job),
                                .kernel = g_strdup(kernel->name)};
            g_array_append_val(regions, part);
        }
    }
    if (regions->len == 0)
        g_array_append_vals(regions, &(GpnpuRegion){.name = g_strdup("exit")}, 1);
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
        port.core_stride_bytes = (uint32_t)schedule->core_stride_bytes;
    g_array_append_val(ports, port);
}

static void add_tensor(const Schedule *schedule, const Job *job, const Node *node) {
    const Operand *output = &job->task->output;
    GpnpuProgramTensor tensor = {.name = g_strdup(node->name),
                                 .shape = node->shape,
                                 .format = node->format,
                                 .range_low = node->range[0],
                                 .range_high = node->range[1],
                                 .region = job->region,
                                 .part_axis = node->part_axis,
                                 .part_count = node->part_count,
                                 .parts = copy_parts(node->parts, node->part_count)};
    if (node == output->node && job->split_axis == NOT_SPLIT) {
        tensor.address = (uint32_t)(output->buffer->address + output->address);
        memcpy(tensor.stride_bytes, output->stride_bytes, sizeof tensor.stride_bytes);
    }
    g_array_append_val(schedule->program->tensors, tensor);
}

void describe_tensors(Schedule *schedule) {
    const Graph *graph = schedule->graph;
    for (guint index = 0; index < graph->inputs->len; index++) {
        const Node *node = g_ptr_array_index(graph->inputs, index);
        add_port(schedule, schedule->program->inputs,
                 arithmetic_input_port(schedule->arithmetic, node), schedule->input_buffers[index]);
    }
    for (guint index = 0; index < graph->outputs->len; index++) {
        const GraphOutput *output = &g_array_index(graph->outputs, GraphOutput, index);
        add_port(schedule, schedule->program->outputs, arithmetic_output_port(output),
                 schedule->output_buffers[index]);
    }
    GRAPH_EACH_FEED (output, graph) {
        const Node *input = feed_input(graph, output);
        GpnpuFeed feed = {graph_feeder(graph, output->feeds), output->feeds,
                          .address = (uint32_t)schedule->input_buffers[output->feeds]->address};
        View dense = view_in_bytes(view_dense(&input->shape), input);
        memcpy(feed.stride_bytes, dense.strides, sizeof feed.stride_bytes);
        g_array_append_val(schedule->program->feeds, feed);
    }
    for (int index = 0; index < (int)schedule->jobs->len; index++) {
        const Job *job = schedule_job(schedule, index);
        for (guint node = 0; !job->is_copy && node < job->task->nodes->len; node++)
            add_tensor(schedule, job, job_node(job, node));
    }
}

void describe_watches(Schedule *schedule, const Builder *builder) {
    for (guint index = 0; index < builder->watches->len; index++) {
        const BuilderWatch *known = &g_array_index(builder->watches, BuilderWatch, index);
        GpnpuWatch watch = {.tensor = g_strdup(known->watch.node->name),
                            .region = builder->region,
                            .limits = known->watch.limits,
                            .step = known->watch.step,
                            .sensitivity = saturation_sensitivity(known->watch.node),
                            .coherence = known->watch.node->coherence,
                            .pes = builder_busy_pes(builder),
                            .sites = builder_watch_sites(builder, (int)index),
                            .entries = known->entries ? g_array_ref(known->entries) : NULL};
        g_array_append_val(schedule->program->watches, watch);
    }
}

/* No result is written by the first instruction of all, so an offset of 0 still means none. */
void describe_watches_placed(GpnpuProgram *program) {
    for (guint index = 0; index < program->watches->len; index++) {
        GArray *sites = g_array_index(program->watches, GpnpuWatch, index).sites;
        for (guint which = 0; which < sites->len; which++) {
            GpnpuWatchSite *site = &g_array_index(sites, GpnpuWatchSite, which);
            site->address += program->code_address;
            site->result_address += site->result_address ? program->code_address : 0;
        }
    }
}
