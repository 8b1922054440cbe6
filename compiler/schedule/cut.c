/* Cuts a core's share of a job into steps.
 *
 * The search first halves axes until a step fits the OCM that the resident buffers leave. It then
 * climbs from cut to neighbouring cut for as long as the predicted time falls: smaller steps hide
 * more of their external traffic behind compute, and larger ones fill the array better. */
#include "compiler/graph/view.h"
#include "compiler/schedule/plan.h"
#include "compiler/schedule/space.h"

#include <inttypes.h>
#include <math.h>

enum {
    WORTH_HIDING_CYCLES = 2000, /* less traffic than this is not worth more code to hide it */
    MOST_CLIMBS = 8,
};

/* A halving that keeps more of a step's memory than this comes after all that keep less. */
static const double MOST_MEMORY_KEPT = 0.85;
static const double LAST_RESORT_FACTOR = 1e6;
/* Until it is measured, another cut is guessed to save at most a fifth of the kernel's time. */
static const double HOPED_KERNEL_SHARE = 0.8;
/* It must take less than this share of the best cut's cycles to replace that. */
static const double WORTHWHILE_SHARE = 0.995;

typedef struct {
    const Schedule *schedule;
    int job;
    Box share;
    int64_t room_bytes;
} Cutter;

/* What the kernel takes for a step. */
typedef struct {
    int64_t cycles, constant_bytes, scratch_bytes;
} Measure;

typedef struct {
    GpnpuShape shape; /* of a step */
    Measure kernel;
    int64_t staging_bytes, read_cycles, write_cycles;
    double cycles;
} Cut;

static int64_t parts_along(const Cutter *cutter, const Cut *cut, unsigned axes) {
    int64_t parts = 1;
    for (int axis = 0; axis < cut->shape.rank; axis++) {
        if (axes >> axis & 1)
            parts *= divide_up(cutter->share.shape.extents[axis], cut->shape.extents[axis]);
    }
    return parts;
}

/* With `steps` of them in OCM at once. */
static int64_t needed_bytes(const Cut *cut, int64_t steps) {
    return cut->kernel.constant_bytes + steps * (cut->staging_bytes + cut->kernel.scratch_bytes);
}

static bool fits(const Cutter *cutter, const Cut *cut, int64_t steps) {
    return needed_bytes(cut, steps) <= cutter->room_bytes;
}

/* Mirrors stream.c: a step is read while the one before computes only if there is room for both,
 * and for the one before that while it is written. */
static void price(const Cutter *cutter, Cut *cut) {
    const Schedule *schedule = cutter->schedule;
    bool prefetches = schedule->options.tuning & TUNE_PREFETCH;
    int64_t at_once = 1 + (cut->read_cycles > 0) + (cut->write_cycles > 0);
    int64_t serial = cut->read_cycles + cut->kernel.cycles + cut->write_cycles, each = serial;
    if (prefetches && fits(cutter, cut, at_once))
        each = MAX(cut->kernel.cycles, MAX(cut->read_cycles, cut->write_cycles));
    else if (prefetches && fits(cutter, cut, 2))
        each = MAX(cut->read_cycles + cut->kernel.cycles, cut->write_cycles);

    int64_t fetch = fetch_cycles_of(schedule, cut->kernel.constant_bytes), refetch = fetch;
    if (prefetches && needed_bytes(cut, at_once) + cut->kernel.constant_bytes <= cutter->room_bytes)
        refetch = MAX(fetch + cut->read_cycles - each, 0);
    unsigned constant_axes = schedule_job(schedule, cutter->job)->task->constant_axes;
    /* The first constants may well have come behind the job before. */
    cut->cycles = (double)serial + (double)fetch / 2 +
                  (double)(parts_along(cutter, cut, ~0U) - 1) * (double)each +
                  (double)(parts_along(cutter, cut, constant_axes) - 1) * (double)refetch;
}

/* A piece's code depends on its shape, and on which operands have the strides of a staged copy. */
static GBytes *measure_key(const Task *task, const GpnpuShape *shape) {
    int64_t key[GPNPU_MAX_RANK + 1] = {task->output.buffer->resident};
    for (int input = 0; input < task->input_count; input++)
        key[0] = key[0] * 2 + task->inputs[input].buffer->resident;
    memcpy(key + 1, shape->extents, (size_t)shape->rank * sizeof *key);
    return g_bytes_new(key, sizeof key);
}

static bool measure(const Cutter *cutter, Cut *cut, Step *step, GError **error) {
    const Job *job = schedule_job(cutter->schedule, cutter->job);
    g_autoptr(GBytes) key = measure_key(job->task, &cut->shape);
    Measure *known = g_hash_table_lookup(job->measures, key);
    if (!known) {
        if (!step_measure(cutter->schedule, step, error))
            return false;
        known = g_new(Measure, 1);
        *known = (Measure){step->cycles + fetch_cycles_of(cutter->schedule, step->code_bytes),
                           step_constant_bytes(step), step->staging_bytes - cut->staging_bytes};
        g_hash_table_insert(job->measures, g_steal_pointer(&key), known);
    }
    cut->kernel = *known;
    return true;
}

/* Fills in a cut of a given shape from its first step. Measuring a kernel is slow, so `kernel` is
 * left as a guess unless the cut might fit and take less than `to_beat`. */
static bool evaluate(const Cutter *cutter, Cut *cut, double to_beat, GError **error) {
    Box box = cutter->share;
    box.shape = cut->shape;
    g_auto(Step) step = step_new(cutter->schedule, cutter->job, &box);
    cut->staging_bytes = step.staging_bytes;
    cut->read_cycles = step_read_cycles(cutter->schedule, &step);
    cut->write_cycles = shared_link_cycles(cutter->schedule, &step.write);
    price(cutter, cut);
    if (!step.runs_kernel || !fits(cutter, cut, 1) || cut->cycles >= to_beat)
        return true;
    if (!measure(cutter, cut, &step, error))
        return false;
    price(cutter, cut);
    return true;
}

/* `cut` with `factor` times as many parts along `axis`, or as near as differs from it. */
static Cut scaled(const Cutter *cutter, Cut cut, int axis, double factor) {
    int64_t extent = cutter->share.shape.extents[axis];
    double parts = (double)parts_along(cutter, &cut, 1U << axis) * factor;
    int64_t whole = (int64_t)(factor > 1 ? ceil(parts) : floor(parts));
    cut.shape.extents[axis] = divide_up(extent, CLAMP(whole, 1, extent));
    return cut;
}

/* Halves the axis that leaves the least time, of those that save a good part of the memory. */
static bool shrink(const Cutter *cutter, Cut *cut, GError **error) {
    Cut best = *cut;
    double best_rank = INFINITY;
    for (int axis = 0; axis < cut->shape.rank; axis++) {
        if (cut->shape.extents[axis] == 1)
            continue;
        Cut half = {.shape = cut->shape};
        half.shape.extents[axis] = divide_up(half.shape.extents[axis], 2);
        if (!evaluate(cutter, &half, INFINITY, error))
            return false;
        double kept = (double)needed_bytes(&half, 1) / (double)needed_bytes(cut, 1);
        double rank = half.cycles * (kept > MOST_MEMORY_KEPT ? LAST_RESORT_FACTOR * kept : 1);
        if (rank < best_rank) {
            best_rank = rank;
            best = half;
        }
    }
    if (isfinite(best_rank)) {
        *cut = best;
        return true;
    }
    g_autofree char *name = job_name(schedule_job(cutter->schedule, cutter->job));
    return gpnpu_fail(error, GPNPU_ERROR_CAPACITY,
                      "node '%s': its smallest piece needs %" PRId64 " bytes of OCM, %" PRId64
                      " more than there are",
                      name, needed_bytes(cut, 1), needed_bytes(cut, 1) - cutter->room_bytes);
}

static bool keep_if_better(const Cutter *cutter, Cut *best, Cut other, GError **error) {
    double steps =
        (double)parts_along(cutter, best, ~0U) / (double)parts_along(cutter, &other, ~0U);
    other.kernel =
        (Measure){.cycles = (int64_t)((double)best->kernel.cycles * steps * HOPED_KERNEL_SHARE)};
    double to_beat = best->cycles * WORTHWHILE_SHARE;
    if (!evaluate(cutter, &other, to_beat, error))
        return false;
    if (fits(cutter, &other, 1) && other.cycles < to_beat)
        *best = other;
    return true;
}

static bool climb(const Cutter *cutter, Cut *cut, GError **error) {
    static const double factors[] = {2, 3, 4, 1.2, 1.5, 0.85, 0.67, 0.5};
    const Cut from = *cut;
    for (int axis = 0; axis < from.shape.rank; axis++) {
        if (cutter->share.shape.extents[axis] == 1)
            continue;
        for (size_t index = 0; index < G_N_ELEMENTS(factors); index++) {
            if (!keep_if_better(cutter, cut, scaled(cutter, from, axis, factors[index]), error))
                return false;
        }
        for (int other = 0; other < from.shape.rank; other++) {
            Cut traded = scaled(cutter, scaled(cutter, from, other, 0.5), axis, 2);
            if (other != axis && !keep_if_better(cutter, cut, traded, error))
                return false;
        }
    }
    return true;
}

static bool choose_cut(const Cutter *cutter, Cut *cut, GError **error) {
    *cut = (Cut){.shape = cutter->share.shape};
    if (!evaluate(cutter, cut, INFINITY, error))
        return false;
    bool is_light = cut->read_cycles + cut->write_cycles < WORTH_HIDING_CYCLES &&
                    cut->kernel.constant_bytes * 2 < cutter->room_bytes;
    if (is_light && fits(cutter, cut, 1))
        return true;
    while (!fits(cutter, cut, 1)) {
        if (!shrink(cutter, cut, error))
            return false;
    }
    double before = INFINITY;
    for (int climbs = 0; climbs < MOST_CLIMBS && cut->cycles < before; climbs++) {
        before = cut->cycles;
        if (!climb(cutter, cut, error))
            return false;
    }
    return true;
}

/* The boxes of a cut, as evenly sized as can be. Those that share constants come together. */
static GArray *boxes_of(const Cutter *cutter, const Cut *cut) {
    unsigned constant_axes = schedule_job(cutter->schedule, cutter->job)->task->constant_axes;
    int order[GPNPU_MAX_RANK];
    GpnpuShape parts = {0};
    for (int pass = 0; pass < 2; pass++) {
        for (int axis = 0; axis < cut->shape.rank; axis++) {
            if ((int)(constant_axes >> axis & 1) != pass) {
                order[parts.rank] = axis;
                parts.extents[parts.rank++] = parts_along(cutter, cut, 1U << axis);
            }
        }
    }
    GArray *boxes = g_array_new(FALSE, FALSE, sizeof(Box));
    int64_t index[GPNPU_MAX_RANK] = {0};
    do {
        Box box = cutter->share;
        for (int place = 0; place < parts.rank; place++)
            box_take_part(&box, order[place], index[place], parts.extents[place]);
        g_array_append_val(boxes, box);
    } while (index_next(&parts, parts.rank, index));
    return boxes;
}

static bool add_steps(const Cutter *cutter, const Cut *cut, GArray *steps, GError **error) {
    g_autoptr(GArray) boxes = boxes_of(cutter, cut);
    for (guint index = 0; index < boxes->len; index++) {
        Cutter inner = *cutter;
        inner.share = g_array_index(boxes, Box, index);
        Step step = step_new(cutter->schedule, cutter->job, &inner.share);
        if (!step_measure(cutter->schedule, &step, error))
            return false;
        Cut own = {.shape = inner.share.shape,
                   .kernel.constant_bytes = step_constant_bytes(&step),
                   .staging_bytes = step.staging_bytes};
        if (fits(cutter, &own, 1)) {
            g_array_append_val(steps, step);
            continue;
        }
        /* Its kernel planned it otherwise than the first, so it is cut once more. */
        step_clear(&step);
        if (!shrink(&inner, &own, error) || !add_steps(&inner, &own, steps, error))
            return false;
    }
    return true;
}

/* False where the core has no share. */
static bool cutter_for(const Schedule *schedule, int job, int core, Cutter *cutter) {
    int64_t room_bytes = schedule->machine->ocm_size - schedule->resident_bytes;
    *cutter = (Cutter){
        .schedule = schedule, .job = job, .room_bytes = room_bytes - room_bytes % SPACE_ALIGNMENT};
    return job_share(schedule, schedule_job(schedule, job), core, &cutter->share);
}

bool price_job(const Schedule *schedule, int job, double *cycles, GError **error) {
    Cutter cutter;
    Cut cut;
    cutter_for(schedule, job, 0, &cutter);
    if (!choose_cut(&cutter, &cut, error))
        return false;
    *cycles += cut.cycles;
    return true;
}

bool cut_job(const Schedule *schedule, int job, int core, GArray *steps, GError **error) {
    Cutter cutter;
    Cut cut;
    if (cutter_for(schedule, job, core, &cutter))
        return choose_cut(&cutter, &cut, error) && add_steps(&cutter, &cut, steps, error);
    g_array_append_vals(steps, &(Step){.job = job}, 1);
    return true;
}
