/* Runs chains of calls strip by strip.
 *
 * What passes between the calls of a chain then needs only a window in OCM, so a tensor that
 * exceeds OCM never crosses the link, and the first strips are computed while the rest of an input
 * arrives. A strip computes again the few slices that it shares with the one before. A tensor that
 * other calls use too stays whole, and grows with each strip. Dynamic programming over the costs
 * finds the chains. */
#include "compiler/schedule/passes.h"
#include "compiler/schedule/stage.h"
#include "compiler/schedule/tiling/arrival.h"
#include "compiler/schedule/window.h"
#include "isa/integer.h"
#include "isa/timing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_CHAIN = 6,
    LEAST_STRIPS = 4,         /* so that little of the link's time is before or after all else */
    LEAST_GAIN_CYCLES = 4000, /* that the link must hold out for a chain to be planned at all */
    CALL_CYCLES = 300, /* for each call of each strip: its borders, its waits, and their code */
};

/* How a call's output gets to the later calls of its run. */
typedef enum { PASSES_WINDOWS, PASSES_GROWING, PASSES_AT_ONCE } Passing;

typedef struct {
    int count;
    const KernelCall *calls[LONGEST_CHAIN];
    Passing passings[LONGEST_CHAIN];
    Seam seams[LONGEST_CHAIN]; /* of their outputs; the last has only its axis */
    int64_t length;            /* of a strip, along that */
} Run;

typedef struct {
    KernelCall calls[LONGEST_CHAIN];
    Span windows[LONGEST_CHAIN]; /* of a growing tensor, the slices that are there by now */
} Strip;

/* The cycles that some calls need of each of three units. */
typedef struct {
    int64_t array, read, write;
} Load;

/* The best way to run the statements up to one. */
typedef struct {
    int64_t gain_cycles; /* over running each whole */
    /* Of this one, without and with its waits for the link; 0 until they are needed. */
    int64_t array_cycles, whole_cycles;
    const KernelCall *call; /* or NULL */
    Run run;                /* that ends here; with a count of 0 for a statement that stays */
} Best;

static int64_t last_extent(const Run *run) {
    return run->calls[run->count - 1]->box.shape.extents[run->seams[run->count - 1].axis];
}

/* How far an operand moves along an axis of its call. */
static int64_t stride_along(const Operand *operand, int followed) {
    int64_t stride = 0;
    for (int axis = 0; axis < operand->shape.rank; axis++)
        if (operand->follows[axis] == followed)
            stride = MAX(stride, llabs(operand->view.strides[axis]));
    return stride;
}

static bool depends_on_run(const Run *run, int index) {
    for (int earlier = 0; earlier < index; earlier++)
        if (call_span_of(run->calls[index], run->calls[earlier]->output.buffer).end > 0)
            return true;
    return false;
}

/* A reader may see several of the writer's axes as one, and then the outermost of them is cut. */
static bool find_seam_for(const KernelCall *writer, const Operand *input, int axis, Seam *seam) {
    for (int64_t stride = stride_along(input, axis); stride < input->buffer->bytes;
         stride = seam->period_bytes)
        if (seam_find(writer, stride, seam) && seam_slices(seam, input).end > 0)
            return true;
    return false;
}

static bool reads_by_slices(const KernelCall *reader, int axis, const KernelCall *writer,
                            Seam *seam) {
    for (const Operand *input = reader->inputs; input < reader->inputs + reader->input_count;
         input++)
        if (input->buffer == writer->output.buffer &&
            (input->dense || !(seam->slice_bytes ? seam_slices(seam, input).end > 0
                                                 : find_seam_for(writer, input, axis, seam))))
            return false;
    return true;
}

/* Finds the seam of a call's output from those of the later calls. A call that has none may run
 * before the first strip, if it needs nothing of the others. */
static bool find_seam(Run *run, int writer, GHashTable *uses) {
    const Buffer *buffer = run->calls[writer]->output.buffer;
    const Uses *own = g_hash_table_lookup(uses, buffer);
    int readers = 0;
    bool has_seam = true;
    run->seams[writer] = (Seam){0};
    for (int reader = writer + 1; reader < run->count; reader++) {
        readers += call_span_of(run->calls[reader], buffer).end > 0;
        has_seam = has_seam && reads_by_slices(run->calls[reader], run->seams[reader].axis,
                                               run->calls[writer], &run->seams[writer]);
    }
    bool is_private = own->writers == 1 && readers == own->readers;
    run->passings[writer] = !has_seam || !readers ? PASSES_AT_ONCE
                            : is_private          ? PASSES_WINDOWS
                                                  : PASSES_GROWING;
    return buffer->role == ROLE_TENSOR && (run->passings[writer] != PASSES_AT_ONCE ||
                                           (writer > 0 && !depends_on_run(run, writer)));
}

static KernelCall narrowed(const KernelCall *call, int axis, int64_t first, int64_t end) {
    Box box = call->box;
    box.origin[axis] += first;
    box.shape.extents[axis] = end - first;
    return call_narrow(call, &box);
}

static void widen(Span *span, Span other) {
    *span = (Span){MIN(span->start, other.start), MAX(span->end, other.end)};
}

/* The slices that the later calls of a strip read. */
static Span slices_read(const Strip *strip, const Run *run, int writer) {
    Span slices = {INT64_MAX, 0};
    for (const KernelCall *call = &strip->calls[writer + 1]; call < strip->calls + run->count;
         call++)
        for (int input = 0; input < call->input_count; input++)
            if (call->inputs[input].buffer == run->calls[writer]->output.buffer)
                widen(&slices, seam_slices(&run->seams[writer], &call->inputs[input]));
    return slices;
}

static void add_writer(Strip *strip, const Run *run, int writer, bool is_last) {
    const KernelCall *whole = run->calls[writer];
    const Seam *seam = &run->seams[writer];
    const Span made = seam_slices(seam, &whole->output);
    const bool grows = run->passings[writer] == PASSES_GROWING;
    Span *window = &strip->windows[writer], wanted = slices_read(strip, run, writer);
    if (grows)
        wanted = (Span){window->end, is_last ? made.end : wanted.end};
    const int64_t first = CLAMP(wanted.start, made.start, made.end - 1),
                  end = CLAMP(wanted.end, first + 1, made.end);
    *window = (Span){MIN(wanted.start, first), MAX(wanted.end, end)};
    strip->calls[writer] = narrowed(whole, seam->axis, first - made.start, end - made.start);
    for (KernelCall *call = &strip->calls[writer]; !grows && call < strip->calls + run->count;
         call++)
        for (int index = 0; index <= call->input_count; index++)
            if (call_operand(call, index)->buffer == whole->output.buffer)
                window_adapt(seam, *window, call_operand(call, index));
}

/* Turns a strip into the next, which starts at `first`. Its operands have the views of the windows,
 * but still name the whole buffers. */
static void advance(Strip *strip, const Run *run, int64_t first) {
    const int last = run->count - 1;
    const int64_t end = MIN(first + run->length, last_extent(run));
    if (first == 0)
        memset(strip->windows, 0, sizeof strip->windows);
    strip->calls[last] = narrowed(run->calls[last], run->seams[last].axis, first, end);
    for (int writer = last - 1; writer >= 0; writer--) {
        if (run->passings[writer] == PASSES_AT_ONCE)
            strip->calls[writer] = *run->calls[writer];
        else
            add_writer(strip, run, writer, end == last_extent(run));
    }
}

static bool has_windows(const Run *run, const Buffer *buffer) {
    for (int index = 0; run && index + 1 < run->count; index++)
        if (run->calls[index]->output.buffer == buffer)
            return run->passings[index] == PASSES_WINDOWS;
    return false;
}

/* Placing comes later, so this is a guess: two such tensors at once would crowd OCM. */
static bool crosses_link(const Schedule *schedule, const Buffer *buffer) {
    return buffer->memory == MEMORY_EXTERNAL ||
           buffer->bytes > schedule->machine->ocm_size / 8L * 3;
}

static int64_t touched_bytes(const Operand *operand) {
    Span span = operand_span(operand);
    return MIN(span.end - span.start,
               gpnpu_shape_elements(&operand->shape) * operand_element_bytes(operand));
}

/* Adds what a call moves over the link, in `run` unless that is NULL. Returns the bytes. */
static int64_t add_traffic(Load *load, const Schedule *schedule, const Run *run,
                           const KernelCall *call) {
    int64_t all_bytes = 0;
    for (int index = 0; index <= call->input_count; index++) {
        const Operand *operand = call_operand(call, index);
        bool is_new = true, reads = index < call->input_count;
        for (int earlier = 0; earlier < index; earlier++)
            is_new &= call->inputs[earlier].buffer != operand->buffer;
        if (!is_new || operand->stays_external || !crosses_link(schedule, operand->buffer) ||
            has_windows(run, operand->buffer))
            continue;
        *(reads ? &load->read : &load->write) +=
            isa_external_link_cycles(schedule->machine, reads ? ISA_ENGINE_READ : ISA_ENGINE_WRITE,
                                     touched_bytes(operand), schedule->tiles->sharers);
        all_bytes += touched_bytes(operand);
    }
    return all_bytes;
}

static int64_t longest_of(Load load) {
    return MAX(load.array, MAX(load.read, load.write));
}

static int64_t strip_bytes(const Schedule *schedule, const Run *run, const Strip *strip) {
    int64_t bytes = 0;
    for (int index = 0; index < run->count; index++) {
        const KernelCall *call = &strip->calls[index];
        bytes += 2 * (add_traffic(&(Load){0}, schedule, run, call) + call->constant_bytes);
        if (has_windows(run, call->output.buffer))
            bytes += window_bytes(&run->seams[index], strip->windows[index], call->output.buffer);
    }
    return bytes;
}

/* How many times its share of the work a call of the strip has, at most. */
static double growth_of(const Run *run, const Strip *strip) {
    double most = 0;
    for (int index = 0; index < run->count; index++)
        if (run->passings[index] != PASSES_AT_ONCE)
            most = fmax(most, (double)gpnpu_shape_elements(&strip->calls[index].box.shape) /
                                  (double)gpnpu_shape_elements(&run->calls[index]->box.shape));
    return most * (double)last_extent(run) / (double)run->length;
}

/* Takes the longest strips that leave OCM room for fetching the next. Returns their growth, or 0
 * where none fit. */
static double choose_length(const Schedule *schedule, Run *run, Strip *strip) {
    const int64_t extent = last_extent(run), side = schedule->machine->pe_rows;
    for (int64_t strips = LEAST_STRIPS; strips <= extent; strips += divide_up(strips, 4)) {
        run->length = divide_up(extent, strips);
        run->length = run->length > 4 * side ? round_up(run->length, side) : run->length;
        advance(strip, run, 0);
        const double first_growth = growth_of(run, strip);
        advance(strip, run, run->length);
        if (strip_bytes(schedule, run, strip) <= schedule->machine->ocm_size / 4L * 3)
            return fmax(first_growth, growth_of(run, strip));
    }
    return 0;
}

/* Of two axes that recompute about as much, the outer one leaves longer runs. */
static bool choose_axis(const Schedule *schedule, GHashTable *uses, Run *run, Strip *strip) {
    const double most_growth = 1.5, outer_bonus = 0.03;
    const int last = run->count - 1;
    Run trial = *run;
    double least = most_growth;
    for (int axis = 0; axis < run->calls[last]->box.shape.rank; axis++) {
        bool has_seams = true;
        trial.seams[last].axis = axis;
        for (int writer = last - 1; has_seams && writer >= 0; writer--)
            has_seams = find_seam(&trial, writer, uses);
        double growth = has_seams ? choose_length(schedule, &trial, strip) : 0;
        if (growth > 0 && growth < least) {
            least = growth - outer_bonus;
            *run = trial;
        }
    }
    return run->length > 0;
}

/* A copy between the link and OCM seldom needs the array. */
static int64_t array_cycles(Schedule *schedule, const KernelCall *call) {
    Transfer direct;
    return staging_is_direct(schedule->tiles, call, &direct) ? 1
                                                             : call_cost(schedule, call, 0, NULL);
}

/* Every strip is taken to be like the second. A last one that is short saves only half of what it
 * lacks. */
static int64_t cost_of_run(Schedule *schedule, const Run *run, Strip *strip) {
    Load load = {0};
    int64_t once_cycles = 0;
    advance(strip, run, 0);
    advance(strip, run, run->length);
    for (const KernelCall *call = strip->calls; call < strip->calls + run->count; call++) {
        int64_t cycles = array_cycles(schedule, call);
        if (cycles >= COST_NEVER)
            return COST_NEVER;
        if (run->passings[call - strip->calls] == PASSES_AT_ONCE) {
            once_cycles += cycles;
            continue;
        }
        load.array += cycles + CALL_CYCLES;
        load.read += isa_external_link_cycles(schedule->machine, ISA_ENGINE_READ,
                                              call->constant_bytes, schedule->tiles->sharers);
        add_traffic(&load, schedule, run, call);
    }
    return once_cycles +
           longest_of(load) * (last_extent(run) + round_up(last_extent(run), run->length)) /
               (2 * run->length) +
           MIN(load.array, load.read + load.write);
}

static bool may_join(const Statement *statement) {
    return statement->kind == STATEMENT_KERNEL &&
           call_node(statement->kernel, 0)->operation != OP_CUSTOM;
}

/* A stream's state changes in place, so no strip may write what a later one reads. */
static bool reads_own_result(const Run *run) {
    for (int index = 0; index < run->count; index++)
        for (int input = 0; input < run->calls[index]->input_count; input++)
            if (run->calls[index]->inputs[input].buffer ==
                run->calls[run->count - 1]->output.buffer)
                return true;
    return false;
}

static bool is_direct_read(const Schedule *schedule, const KernelCall *call, Transfer *read) {
    return call_is_copy(call) && call->inputs[0].buffer->role == ROLE_INPUT &&
           staging_is_direct(schedule->tiles, call, read);
}

static void measure_call(Schedule *schedule, const KernelCall *before, const KernelCall *call,
                         Best *best) {
    const int64_t most = COST_NEVER / LONGEST_CHAIN;
    Transfer read;
    Backlog backlog = {0};
    if (before && is_direct_read(schedule, before, &read))
        backlog = backlog_of_read(schedule->tiles, &read, &before->output);
    Load load = {.array = array_cycles(schedule, call)};
    best->array_cycles = MIN(load.array, most);
    add_traffic(&load, schedule, NULL, call);
    if (load.array > 1 && (backlog.buffer || load.read + load.write > 0))
        load.array = call_cost_with_waits(schedule, call, &backlog);
    best->whole_cycles = MIN(longest_of(load), most);
}

/* The cycles that the calls take one after the other. An input that is only copied in belongs to
 * the call behind it. */
static int64_t cost_apart(Schedule *schedule, const Run *run, Best *bests) {
    int64_t cycles = 0;
    for (int index = 0; index < run->count; index++) {
        const KernelCall *call = run->calls[index];
        Best *own = &bests[index];
        if (!own->array_cycles)
            measure_call(schedule, own[-1].call, call, own);
        Transfer direct;
        if (index + 1 == run->count || !is_direct_read(schedule, call, &direct))
            cycles += own->whole_cycles;
    }
    return cycles;
}

static int64_t link_cycles_of(const Schedule *schedule, const Run *run) {
    Load load = {0};
    for (int index = 0; index < run->count; index++)
        add_traffic(&load, schedule, NULL, run->calls[index]);
    return load.read + load.write;
}

/* What strips could save at most: the time that the array waits for the link. */
static int64_t waiting_cycles(Schedule *schedule, const Run *run, Best *bests) {
    int64_t cycles = cost_apart(schedule, run, bests);
    for (int index = 0; index < run->count; index++)
        cycles -= bests[index].array_cycles;
    return cycles;
}

/* `best` is that of the statements before `end`. */
static void weigh_runs(Schedule *schedule, GHashTable *uses, const Statement *end, int longest,
                       Best *best) {
    g_autofree Strip *strip = g_new(Strip, 1);
    best->gain_cycles = best[-1].gain_cycles;
    for (int count = 1; count <= longest; count++) {
        Run run = {.count = count};
        for (int index = 0; index < count; index++)
            run.calls[index] = end[index - count].kernel;
        Best *first = best - count + 1;
        if (link_cycles_of(schedule, &run) < LEAST_GAIN_CYCLES || reads_own_result(&run) ||
            !choose_axis(schedule, uses, &run, strip) ||
            waiting_cycles(schedule, &run, first) < LEAST_GAIN_CYCLES)
            continue;
        int64_t gain = first[-1].gain_cycles + cost_apart(schedule, &run, first) -
                       cost_of_run(schedule, &run, strip);
        if (gain > best->gain_cycles) {
            best->gain_cycles = gain;
            best->run = run;
        }
    }
}

static void give_window(TileProgram *tiles, const Run *run, Strip *strip, int writer) {
    const Buffer *whole = run->calls[writer]->output.buffer;
    Buffer *window = window_buffer(tiles, &run->seams[writer], strip->windows[writer], whole);
    for (KernelCall *call = &strip->calls[writer]; call < strip->calls + run->count; call++)
        for (int index = 0; index <= call->input_count; index++)
            if (call_operand(call, index)->buffer == whole)
                call_operand(call, index)->buffer = window;
}

static void add_strips(TileProgram *tiles, const Run *run) {
    g_autofree Strip *strip = g_new(Strip, 1);
    for (int64_t first = 0; first < last_extent(run); first += run->length) {
        advance(strip, run, first);
        for (int index = 0; index < run->count; index++) {
            if (has_windows(run, run->calls[index]->output.buffer))
                give_window(tiles, run, strip, index);
            if (first == 0 || run->passings[index] != PASSES_AT_ONCE)
                statements_add(
                    tiles->cores[0],
                    statement_kernel(tiles, g_memdup2(&strip->calls[index], sizeof(KernelCall))));
        }
    }
}

bool pass_strips(Schedule *schedule, GError **error) {
    TileProgram *tiles = schedule->tiles;
    const GArray *statements = tiles->cores[0];
    if (!(schedule->options.tuning & TUNE_STRIPS) || schedule->cores > 1)
        return true;
    g_autoptr(GHashTable) uses = uses_count(tiles);
    g_autofree Best *bests = g_new0(Best, statements->len + 1);
    int longest = 0;
    for (guint index = 0; index < statements->len; index++) {
        if (!gpnpu_observer_progress(schedule->options.observer, "cutting", index, statements->len,
                                     error))
            return false;
        longest = may_join(statement_at(statements, index)) ? MIN(longest + 1, LONGEST_CHAIN) : 0;
        bests[index + 1].call = longest ? statement_at(statements, index)->kernel : NULL;
        weigh_runs(schedule, uses, statement_at(statements, index) + 1, longest, &bests[index + 1]);
    }
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();
    for (Best *best = &bests[statements->len]; best > bests; best -= MAX(best->run.count, 1))
        g_ptr_array_add(chosen, best);
    tiles->cores[0] = tile_program_list(tiles);
    for (guint index = chosen->len; index-- > 0;) {
        const Best *best = chosen->pdata[index];
        if (best->run.count)
            add_strips(tiles, &best->run);
        else
            statements_add(tiles->cores[0], *statement_at(statements, (guint)(best - bests - 1)));
    }
    return true;
}
