/* Cuts a core's share of a job into steps.
 *
 * The search halves one axis at a time, whichever leaves the least predicted time. It goes on until
 * a step fits the OCM that the resident buffers leave, and then for as long as smaller steps pay by
 * hiding more of their external traffic behind compute. */
#include "compiler/graph/view.h"
#include "compiler/schedule/plan.h"
#include "compiler/schedule/space.h"

#include <inttypes.h>
#include <math.h>

/* Less traffic than this is not worth more code to hide it. */
enum { WORTH_HIDING_CYCLES = 2000 };

typedef struct {
    const Schedule *schedule;
    int job;
    Box share;
    int64_t room_bytes;
} Cutter;

typedef struct {
    GpnpuShape shape;       /* of a step */
    unsigned constant_axes; /* those along which steps have different constants */
    int64_t constant_bytes, staging_bytes, traffic_cycles;
    double cost;
} Cut;

static int64_t parts_along(const Cutter *cutter, const Cut *cut, unsigned axes) {
    int64_t parts = 1;
    for (int axis = 0; axis < cut->shape.rank; axis++) {
        if (axes >> axis & 1)
            parts *= divide_up(cutter->share.shape.extents[axis], cut->shape.extents[axis]);
    }
    return parts;
}

static int64_t needed_bytes(const Cut *cut) {
    return round_up(cut->constant_bytes, SPACE_ALIGNMENT) + cut->staging_bytes;
}

static void price(const Cutter *cutter, Cut *cut, const Step *step) {
    const Schedule *schedule = cutter->schedule;
    double steps = (double)parts_along(cutter, cut, ~0U);
    double reloads = (double)parts_along(cutter, cut, cut->constant_axes);
    double reading = (double)step_read_cycles(schedule, step) +
                     (reloads - 1) / steps * (double)fetch_cycles_of(schedule, cut->constant_bytes);
    double writing = (double)shared_link_cycles(schedule, &step->write);
    double computing = (double)(step->cycles + fetch_cycles_of(schedule, step->code_bytes) * 5 / 4);
    double serial = reading + computing + writing;
    /* One step is being read, one computed and one written. */
    int64_t overlapped_bytes = 3 * cut->staging_bytes + (reloads > 1 ? 2 : 1) * cut->constant_bytes;
    bool overlaps =
        (schedule->options.tuning & TUNE_PREFETCH) &&
        (overlapped_bytes <= cutter->room_bytes || needed_bytes(cut) > cutter->room_bytes);
    cut->traffic_cycles = (int64_t)(reading + writing);
    cut->cost = serial + (steps - 1) * (overlaps ? MAX(computing, MAX(reading, writing)) : serial);
}

/* Fills in `cut` from its first step. Unless `measure`, the kernel is left out of it. */
static bool evaluate(const Cutter *cutter, Cut *cut, bool measure, GError **error) {
    Box box = cutter->share;
    box.shape = cut->shape;
    g_auto(Step) step = step_new(cutter->schedule, cutter->job, &box);
    if (measure && !step_measure(cutter->schedule, &step, error))
        return false;
    cut->constant_bytes = step.constants ? (int64_t)g_bytes_get_size(step.constants) : 0;
    cut->staging_bytes = step.staging_bytes;
    price(cutter, cut, &step);
    return true;
}

/* Finds the best of the cuts with one axis halved, or leaves `best` with an infinite cost. With
 * `must_shrink`, one that saves little memory comes after all that save more. */
static bool best_halving(const Cutter *cutter, const Cut *cut, bool measure, bool must_shrink,
                         Cut *best, GError **error) {
    *best = (Cut){.cost = INFINITY};
    double best_rank = INFINITY;
    for (int axis = 0; axis < cut->shape.rank; axis++) {
        Cut half = *cut;
        if (half.shape.extents[axis] == 1)
            continue;
        half.shape.extents[axis] = divide_up(half.shape.extents[axis], 2);
        if (!evaluate(cutter, &half, measure, error))
            return false;
        if (half.constant_bytes * 4 < cut->constant_bytes * 3)
            half.constant_axes |= 1U << axis;
        double kept = (double)needed_bytes(&half) / (double)MAX(needed_bytes(cut), 1);
        double rank = half.cost * (must_shrink && kept > 0.85 ? 1e6 * kept : 1);
        if (rank < best_rank) {
            best_rank = rank;
            *best = half;
        }
    }
    return true;
}

static bool fail_to_fit(const Cutter *cutter, const Cut *cut, GError **error) {
    g_autofree char *name = job_name(schedule_job(cutter->schedule, cutter->job));
    return gpnpu_fail(error, GPNPU_ERROR_CAPACITY,
                      "node '%s': its smallest piece needs %" PRId64 " bytes of OCM, %" PRId64
                      " more than there are",
                      name, needed_bytes(cut), needed_bytes(cut) - cutter->room_bytes);
}

static bool choose_cut(const Cutter *cutter, Cut *cut, GError **error) {
    *cut = (Cut){.shape = cutter->share.shape};
    Cut next;
    /* Measuring a kernel is slow, and says little while a step is far too large. */
    evaluate(cutter, cut, false, NULL);
    while (cut->staging_bytes > cutter->room_bytes &&
           best_halving(cutter, cut, false, true, &next, NULL) && isfinite(next.cost))
        *cut = next;
    if (!evaluate(cutter, cut, true, error))
        return false;
    for (;;) {
        bool fits = needed_bytes(cut) <= cutter->room_bytes;
        if (fits && (cut->traffic_cycles < WORTH_HIDING_CYCLES ||
                     !(cutter->schedule->options.tuning & TUNE_PREFETCH)))
            return true;
        if (!best_halving(cutter, cut, true, !fits, &next, error))
            return false;
        bool crowded = 3 * cut->staging_bytes > cutter->room_bytes && isfinite(next.cost);
        if (fits && next.cost > cut->cost * (crowded ? 1.05 : 0.98))
            return true;
        if (!isfinite(next.cost))
            return fail_to_fit(cutter, cut, error);
        *cut = next;
    }
}

/* The boxes of a cut, as evenly sized as can be. Those that share constants come together. */
static GArray *boxes_of(const Cutter *cutter, const Cut *cut) {
    int order[GPNPU_MAX_RANK];
    GpnpuShape parts = {0};
    for (int pass = 0; pass < 2; pass++) {
        for (int axis = 0; axis < cut->shape.rank; axis++) {
            if ((int)(cut->constant_axes >> axis & 1) != pass) {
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
        const Box *box = &g_array_index(boxes, Box, index);
        Step step = step_new(cutter->schedule, cutter->job, box);
        if (!step_measure(cutter->schedule, &step, error))
            return false;
        int64_t constant_bytes = step.constants ? (int64_t)g_bytes_get_size(step.constants) : 0;
        if (needed_bytes(&(Cut){.constant_bytes = constant_bytes,
                                .staging_bytes = step.staging_bytes}) <= cutter->room_bytes) {
            g_array_append_val(steps, step);
            continue;
        }
        /* This box was planned otherwise than the first, and needs a cut of its own. */
        step_clear(&step);
        Cutter inner = *cutter;
        inner.share = *box;
        Cut finer;
        if (!choose_cut(&inner, &finer, error) || !add_steps(&inner, &finer, steps, error))
            return false;
    }
    return true;
}

bool cut_job(const Schedule *schedule, int job, int core, GArray *steps, GError **error) {
    Cutter cutter = {.schedule = schedule,
                     .job = job,
                     .room_bytes = (schedule->machine->ocm_size - schedule->resident_bytes) /
                                   SPACE_ALIGNMENT * SPACE_ALIGNMENT};
    if (!job_share(schedule, schedule_job(schedule, job), core, &cutter.share)) {
        g_array_append_vals(steps, &(Step){.job = job}, 1);
        return true;
    }
    /* Most jobs are one step, and need be measured only once. */
    Step whole = step_new(schedule, job, &cutter.share);
    Cut cut = {.shape = cutter.share.shape, .staging_bytes = whole.staging_bytes};
    price(&cutter, &cut, &whole);
    bool is_light = cut.traffic_cycles < WORTH_HIDING_CYCLES || !whole.runs_kernel;
    return (is_light || choose_cut(&cutter, &cut, error)) && add_steps(&cutter, &cut, steps, error);
}
