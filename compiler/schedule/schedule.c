/* The back end's pipeline. plan.h says what each stage does. */
#include "compiler/code/finish.h"
#include "compiler/schedule/plan.h"

#include <inttypes.h>
#include <math.h>

const ScheduleSwitch schedule_switches[] = {
    {"fuse-maps", "compute a tree of elementwise nodes in one kernel", TUNE_FUSE_MAPS},
    {"in-place", "make the inputs of a concat or pad where they belong", TUNE_IN_PLACE},
    {"spread", "choose by cost how a layer spreads over the PEs, and its tiles", TUNE_SPREAD},
    {"keep-in-lrm", "let a pointwise layer read its input in LRM", TUNE_KEEP_IN_LRM},
    {"skip-zeros", "leave out each row's leading and trailing zero weights", TUNE_SKIP_ZEROS},
    {"tables", "look functions up in tables", TUNE_TABLES},
    {"double-buffer", "overlap array DMA with compute", TUNE_DOUBLE_BUFFER},
    {"prefetch", "overlap external DMA with compute", TUNE_PREFETCH},
    {"reorder", "schedule instructions around latencies", TUNE_REORDER},
    {NULL, NULL, 0},
};

ArithmeticOptions schedule_arithmetic(unsigned tuning) {
    return (ArithmeticOptions){tuning & TUNE_FUSE_MAPS, tuning & TUNE_TABLES};
}

static void job_clear(Job *job) {
    task_free(job->task);
    g_array_unref(job->parcels);
    g_ptr_array_unref(job->subregions);
    g_hash_table_unref(job->measures);
}

static void schedule_clear(Schedule *schedule) {
    g_array_unref(schedule->jobs);
    g_ptr_array_unref(schedule->buffers);
    g_free(schedule->input_buffers);
    g_free(schedule->output_buffers);
    g_hash_table_unref(schedule->constant_offsets);
    g_clear_pointer(&schedule->program, gpnpu_program_free);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Schedule, schedule_clear)

static bool check_external_size(int64_t bytes, GError **error) {
    if (bytes <= GPNPU_PROGRAM_MAX_BYTES)
        return true;
    return gpnpu_fail(error, GPNPU_ERROR_CAPACITY,
                      "the program needs %" PRId64 " bytes of external memory, %" PRId64
                      " more than a program may use",
                      bytes, bytes - GPNPU_PROGRAM_MAX_BYTES);
}

static void place_constant_buffers(Schedule *schedule) {
    enum { DATA_ALIGNMENT = 64 };
    schedule->external_bytes = round_up(schedule->external_bytes, DATA_ALIGNMENT);
    schedule->program->data_address = (uint32_t)(ISA_EXTERNAL_BASE + schedule->external_bytes);
    g_byte_array_set_size(schedule->program->data, 0);
    g_hash_table_remove_all(schedule->constant_offsets);
    for (guint index = 0; index < schedule->buffers->len; index++) {
        Buffer *buffer = g_ptr_array_index(schedule->buffers, index);
        if (buffer->contents)
            buffer->address = place_constant(schedule, buffer->contents);
    }
}

/* Plans the buffers with at most `limit_bytes` of them in OCM, and predicts the cycles. */
static bool plan_buffers(Schedule *schedule, int64_t limit_bytes, double *cycles, GError **error) {
    place_resident(schedule, limit_bytes);
    place_external(schedule);
    if (!check_external_size(schedule->external_bytes, error) || !share_jobs(schedule, error))
        return false;
    place_constant_buffers(schedule);
    *cycles = 0;
    for (int job = 0; job < (int)schedule->jobs->len; job++) {
        if (!gpnpu_observer_progress(schedule->options.observer, "planning", job,
                                     schedule->jobs->len, error) ||
            !price_job(schedule, job, cycles, error))
            return false;
    }
    return true;
}

/* The same, but a plan that does not fit is no error, and takes INFINITY cycles. */
static bool try_division(Schedule *schedule, int64_t limit_bytes, double *cycles, GError **error) {
    g_autoptr(GError) failure = NULL;
    if (plan_buffers(schedule, limit_bytes, cycles, &failure))
        return true;
    *cycles = INFINITY;
    if (failure->code == GPNPU_ERROR_CAPACITY)
        return true;
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

/* What stays in OCM need not pass over the link, but leaves less room to stage the rest and the
 * weights. Unless there is plenty of room, each division of OCM is priced, and the best is kept. */
static bool divide_ocm(Schedule *schedule, GError **error) {
    enum { SHARES = 16 };
    const int64_t ocm_bytes = schedule->machine->ocm_size;
    double cycles = 0, best_cycles = INFINITY;
    if (place_resident(schedule, ocm_bytes / 2)) {
        if (!try_division(schedule, ocm_bytes / 2, &cycles, error))
            return false;
        if (isfinite(cycles))
            return true;
    }
    int64_t best_limit = 0, tried_bytes = INT64_MAX;
    for (int shares = SHARES - 1; shares >= 0; shares--) {
        int64_t limit = ocm_bytes / SHARES * shares;
        if (limit >= tried_bytes)
            continue;
        if (!try_division(schedule, limit, &cycles, error))
            return false;
        if (cycles < best_cycles) {
            best_cycles = cycles;
            best_limit = limit;
        }
        tried_bytes = schedule->resident_bytes;
    }
    return plan_buffers(schedule, best_limit, &cycles, error);
}

/* Returns the steps of each core. */
static GPtrArray *plan_steps(const Schedule *schedule, GError **error) {
    g_autoptr(GPtrArray) cores = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (int core = 0; core < schedule->cores; core++) {
        GArray *steps = g_array_new(FALSE, FALSE, sizeof(Step));
        g_array_set_clear_func(steps, (GDestroyNotify)step_clear);
        g_ptr_array_add(cores, steps);
        for (int job = 0; job < (int)schedule->jobs->len; job++) {
            if (!cut_job(schedule, job, core, steps, error))
                return NULL;
        }
    }
    return g_steal_pointer(&cores);
}

/* The code at the entry, which sends each working core to its stream, and is all that an idle core
 * runs. */
static bool write_entry(const Schedule *schedule, const int64_t *starts, GByteArray *code,
                        GError **error) {
    g_autoptr(Builder) builder = builder_new(schedule->machine, 0);
    int core = builder_take_x(builder), other = builder_take_x(builder);
    builder_operate(builder, ISA_CORE, isa_x(core), ISA_NO_OPERAND, ISA_NO_OPERAND);
    if (schedule->options.input_per_core) {
        builder_add(builder, other, 0, schedule->core_stride_bytes);
        builder_operate(builder, ISA_MUL, isa_x(BUILDER_CORE_OFFSET), isa_x(core), isa_x(other));
    }
    for (int number = 0; number < schedule->cores; number++) {
        builder_add(builder, other, 0, starts[number]);
        builder_skip_if(builder, ISA_BNE, schedule->options.input_per_core ? 0 : core, 0);
        builder_operate(builder, ISA_JALR, isa_x(0), isa_x(other), ISA_NO_OPERAND);
        builder_end(builder);
        builder_add(builder, core, core, -1);
    }
    int barriers = 0;
    for (int job = 0; job < (int)schedule->jobs->len; job++)
        barriers += schedule_job(schedule, job)->needs_barrier;
    builder_loop(builder, barriers);
    builder_emit(builder, (IsaInstruction){.opcode = ISA_BARRIER});
    builder_end(builder);
    write_exit(builder);
    DmaFields fields = dma_fields_at_reset();
    return builder_finish(builder, &fields, code, error);
}

/* The data comes before the code, whose size is known last. */
static bool write_code(Schedule *schedule, const GPtrArray *cores, GError **error) {
    GpnpuProgram *program = schedule->program;
    int64_t starts[MAX_CORES];
    for (int core = 0; core < schedule->cores; core++) {
        starts[core] = program->code->len;
        if (!write_stream(schedule, core, g_ptr_array_index(cores, core), program->code, error))
            return false;
    }
    int64_t code_offset = round_up(schedule->external_bytes + program->data->len,
                                   schedule->machine->icache_line_size);
    program->entry = program->code_address = (uint32_t)(ISA_EXTERNAL_BASE + code_offset);
    describe_watches_placed(program);
    if (gpnpu_machine_cores(schedule->machine) > 1) {
        for (int core = 0; core < schedule->cores; core++)
            starts[core] += program->code_address;
        program->entry += program->code->len;
        if (!write_entry(schedule, starts, program->code, error))
            return false;
    }
    program->warm_entry = schedule->options.stream ? program->entry : 0;
    program->external_bytes = (uint32_t)(code_offset + program->code->len);
    return check_external_size(code_offset + program->code->len, error);
}

static GpnpuProgram *schedule_on(const Graph *graph, const GpnpuMachine *machine,
                                 const ScheduleOptions *options, int working_cores,
                                 int64_t *predicted_cycles, GError **error) {
    g_autoptr(Arithmetic) arithmetic = arithmetic_new(graph, schedule_arithmetic(options->tuning));
    g_auto(Schedule) schedule = {
        .graph = graph,
        .arithmetic = arithmetic,
        .machine = machine,
        .options = *options,
        .cores = working_cores,
        .sharers =
            options->input_per_core ? machine->num_cores : MIN(working_cores, machine->num_cores),
        .buffers = g_ptr_array_new_with_free_func((GDestroyNotify)buffer_free),
        .jobs = g_array_new(FALSE, FALSE, sizeof(Job)),
        .input_buffers = g_new0(Buffer *, graph->inputs->len + 1),
        .output_buffers = g_new0(Buffer *, graph->outputs->len + 1),
        .program = gpnpu_program_new(machine),
        .constant_offsets =
            g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL),
    };
    g_array_set_clear_func(schedule.jobs, (GDestroyNotify)job_clear);
    schedule.options.input_per_core &= gpnpu_machine_cores(machine) > 1;
    schedule.program->core_mode =
        schedule.options.input_per_core ? GPNPU_CORES_BATCH : GPNPU_CORES_SPLIT;

    g_autoptr(GPtrArray) groups = fuse_nodes(&schedule);
    lay_out_jobs(&schedule, groups);
    g_autoptr(GPtrArray) cores = divide_ocm(&schedule, error) ? plan_steps(&schedule, error) : NULL;
    if (!cores)
        return NULL;
    describe_regions(&schedule);
    describe_tensors(&schedule);
    if (!write_code(&schedule, cores, error))
        return NULL;
    *predicted_cycles = schedule.predicted_cycles;
    return g_steal_pointer(&schedule.program);
}

/* Every working core fetches its own code and weights over a shared link, so a small model is
 * faster on fewer. Halves their number until that is predicted to be 5% worse than the best. */
GpnpuProgram *schedule_program(const Graph *graph, const GpnpuMachine *machine,
                               const ScheduleOptions *options, GError **error) {
    g_autoptr(GpnpuProgram) best = NULL;
    int64_t best_cycles = INT64_MAX, cycles = 0;
    for (int cores = options->input_per_core ? 1 : gpnpu_machine_cores(machine); cores > 0;
         cores /= 2) {
        g_autoptr(GpnpuProgram) program =
            schedule_on(graph, machine, options, cores, &cycles, error);
        if (!program)
            return NULL;
        if (cycles - cycles / 20 > best_cycles)
            break;
        if (cycles < best_cycles) {
            gpnpu_program_free(best);
            best = g_steal_pointer(&program);
            best_cycles = cycles;
        }
    }
    return g_steal_pointer(&best);
}
