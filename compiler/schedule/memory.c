/* Gives buffers their addresses. Going through the jobs in order, an activation takes its place
 * with the first job that touches it and gives it back after the last. One that finds no room in
 * OCM lives in external memory, and its jobs work on it piece by piece. */
#include "compiler/schedule/plan.h"
#include "compiler/schedule/space.h"

static Buffer *job_buffer(const Job *job, int operand) {
    return operand < job->task->input_count ? job->task->inputs[operand].buffer
                                            : job->task->output.buffer;
}

/* Places the activations that have no address yet. Returns whether all of them fit. */
static bool place_activations(Schedule *schedule, Space *space, bool resident) {
    g_autoptr(GHashTable) live = g_hash_table_new(NULL, NULL);
    bool all_fit = true;
    for (int index = 0; index < (int)schedule->jobs->len; index++) {
        const Job *job = schedule_job(schedule, index);
        for (int operand = 0; operand <= job->task->input_count; operand++) {
            Buffer *buffer = job_buffer(job, operand);
            if (buffer->kind != BUFFER_ACTIVATION || buffer->address || buffer->first_job != index)
                continue;
            int64_t address = space_take(space, buffer->bytes, SPACE_ALIGNMENT);
            all_fit &= address != SPACE_FULL;
            if (address != SPACE_FULL) {
                buffer->address = address;
                buffer->resident = resident;
                g_hash_table_add(live, buffer);
            }
        }
        if (resident)
            schedule_job(schedule, index)->resident_bytes = space->used_bytes;
        for (int operand = 0; operand <= job->task->input_count; operand++) {
            Buffer *buffer = job_buffer(job, operand);
            if (buffer->last_job == index && g_hash_table_remove(live, buffer))
                space_give_back(space, buffer->address);
        }
    }
    return all_fit;
}

bool place_resident(Schedule *schedule, int64_t limit_bytes) {
    for (guint index = 0; index < schedule->buffers->len; index++) {
        Buffer *buffer = g_ptr_array_index(schedule->buffers, index);
        buffer->address = 0;
        buffer->resident = false;
    }
    g_auto(Space) space = space_over(ISA_OCM_BASE, ISA_OCM_BASE + limit_bytes);
    bool all_fit = place_activations(schedule, &space, true);
    schedule->resident_bytes = space.highest_end - ISA_OCM_BASE;
    return all_fit;
}

void place_external(Schedule *schedule) {
    g_auto(Space) space = space_over(ISA_EXTERNAL_BASE, INT64_MAX);
    for (guint index = 0; index < schedule->buffers->len; index++) {
        Buffer *buffer = g_ptr_array_index(schedule->buffers, index);
        if (buffer->kind == BUFFER_INPUT || buffer->kind == BUFFER_OUTPUT)
            buffer->address = space_take(&space, buffer->bytes, SPACE_ALIGNMENT);
    }
    place_activations(schedule, &space, false);
    schedule->core_stride_bytes = space.highest_end - ISA_EXTERNAL_BASE;
    schedule->external_bytes =
        schedule->core_stride_bytes *
        (schedule->options.input_per_core ? gpnpu_machine_cores(schedule->machine) : 1);
}

int64_t place_constant(Schedule *schedule, GBytes *contents) {
    GByteArray *data = schedule->program->data;
    void *offset = NULL;
    if (!g_hash_table_lookup_extended(schedule->constant_offsets, contents, NULL, &offset)) {
        offset = GUINT_TO_POINTER(data->len);
        g_hash_table_insert(schedule->constant_offsets, g_bytes_ref(contents), offset);
        g_byte_array_append(data, g_bytes_get_data(contents, NULL),
                            (guint)g_bytes_get_size(contents));
    }
    return (int64_t)schedule->program->data_address + GPOINTER_TO_UINT(offset);
}
