/* Lays a dot product over a patch, as the fewest MAC cycles.
 *
 * A MAC reads contiguous bytes, but the taps of a patch need not be contiguous. Where the gap
 * between two runs is short, one MAC spans both and the gap gets weights of zero: a 5 x 5 kernel on
 * one channel becomes a single run of 29 elements. The same trick multiplies an i32 input: read as
 * narrower elements, with zero weights between the real ones, a run takes one digit of each. */
#include "compiler/kernels/product/product.h"
#include "isa/timing.h"

Reach patch_reach(const Layer *layer, const Block *block, int axis) {
    int64_t by_pixels = (block->tile[axis] * layer->pool[axis] - 1) * layer->stride[axis];
    int64_t by_taps = (block->taps[axis] - 1) * layer->dilation[axis];
    int64_t step = greatest_common_divisor(by_pixels ? layer->stride[axis] : 0,
                                           by_taps ? layer->dilation[axis] : 0);
    step = MAX(step, 1);
    return (Reach){(by_pixels + by_taps) / step + 1, step};
}

Pitches patch_pitches(const Layer *layer, const Block *block) {
    Pitches pitches = {.channel = layer->input_bytes, .group = block->depth * layer->input_bytes};
    pitches.pixel[COLUMNS] = block->groups * pitches.group;
    pitches.pixel[ROWS] = patch_reach(layer, block, COLUMNS).count * pitches.pixel[COLUMNS];
    pitches.image = patch_reach(layer, block, ROWS).count * pitches.pixel[ROWS];
    return pitches;
}

int64_t patch_distance(const Problem *problem, const Layer *layer, Spread spread,
                       const Block *block, int axis, int64_t distance) {
    if (spread == SPREAD_CHANNELS)
        return distance * problem->input.pixel[axis];
    return distance / patch_reach(layer, block, axis).step *
           patch_pitches(layer, block).pixel[axis];
}

typedef struct {
    const Problem *problem;
    const Layer *layer;
    Spread spread;
    const Block *block;
    int element_bytes; /* of the input, as a MAC reads it */
} Context;

static int64_t mac_cycles(const Context *context, int64_t length) {
    GpnpuType input = epilogue_digit_type(&context->layer->epilogue, 0),
              weight = context->layer->epilogue.weight_type;
    bool input_in_lrm = context->spread != SPREAD_CHANNELS;
    IsaInstruction mac = {.opcode = ISA_VMAC,
                          .a = isa_lrm(input_in_lrm ? input : weight, 0, 0),
                          .b = isa_bus(input_in_lrm ? weight : input),
                          .count = (int32_t)length};
    if (context->spread == SPREAD_BOTH)
        mac.b.kind = ISA_V;
    return isa_timing(context->problem->machine, &mac).hold_cycles;
}

/* The length of one run that spans both. */
static int64_t joint_length(const Context *context, const Run *first, const Run *second) {
    return (second->input_offset - first->input_offset) / context->element_bytes + second->length;
}

static bool is_contiguous(const Context *context, const Run *first, const Run *second) {
    /* An i32 run ends with the lowest digit of its last element. */
    int64_t end = first->input_offset +
                  (first->length + context->layer->epilogue.digits - 1) * context->element_bytes;
    return second->input_offset == end;
}

static bool gap_is_cheap(const Context *context, const Run *first, const Run *second) {
    return mac_cycles(context, joint_length(context, first, second)) <=
           mac_cycles(context, first->length) + mac_cycles(context, second->length);
}

static void join_runs(const Context *context, GArray *runs,
                      bool (*should_join)(const Context *, const Run *, const Run *)) {
    Run *all = &g_array_index(runs, Run, 0);
    guint last = 0;
    for (guint next = 1; next < runs->len; next++) {
        if (should_join(context, &all[last], &all[next]))
            all[last].length = joint_length(context, &all[last], &all[next]);
        else
            all[++last] = all[next];
    }
    g_array_set_size(runs, last + 1);
}

static GArray *runs_by_tap(const Context *context, Band band) {
    const Layer *layer = context->layer;
    int64_t distances[IMAGE_AXES];
    for (int axis = 0; axis < IMAGE_AXES; axis++)
        distances[axis] = patch_distance(context->problem, layer, context->spread, context->block,
                                         axis, layer->dilation[axis]);
    GArray *runs = g_array_new(FALSE, FALSE, sizeof(Run));
    for (int64_t row = 0; row < context->block->taps[ROWS]; row++) {
        for (int64_t column = 0; column < context->block->taps[COLUMNS]; column++) {
            Run run = {.input_offset = row * distances[ROWS] + column * distances[COLUMNS] +
                                       band.first * layer->input_bytes,
                       .length = (band.end - band.first - 1) * layer->epilogue.digits + 1};
            g_array_append_val(runs, run);
        }
    }
    return runs;
}

/* Gives every run its weights, and every tap its place among those. */
static void place_weights(const Context *context, Dot *dot, const GArray *taps,
                          const GArray *runs) {
    int weight_bytes = gpnpu_type_bytes(context->layer->epilogue.weight_type);
    guint tap = 0;
    for (guint index = 0; index < runs->len; index++) {
        Run run = g_array_index(runs, Run, index);
        for (int64_t reached = 0; reached < run.length; tap++) {
            const Run *own = &g_array_index(taps, Run, tap);
            reached = joint_length(context, &run, own);
            int64_t offset = dot->bytes + (reached - own->length) * weight_bytes;
            g_array_append_val(dot->tap_offsets, offset);
        }
        /* A multiple of every width of the MACs, so that cutting a long run wastes no cycle. */
        const int64_t longest = ISA_MAX_RUN / 256 * 256;
        for (int64_t done = 0; done < run.length; done += longest) {
            Run part = {run.input_offset + done * context->element_bytes,
                        dot->bytes + done * weight_bytes, MIN(longest, run.length - done)};
            g_array_append_val(dot->runs, part);
            dot->cycles += mac_cycles(context, part.length);
        }
        dot->bytes += run.length * weight_bytes;
        /* An operand in registers starts with a whole one. */
        if (context->spread == SPREAD_BOTH)
            dot->bytes = round_up(dot->bytes, WORD_BYTES);
    }
}

static Dot dot_new(const Context *context, Band band) {
    g_autoptr(GArray) taps = runs_by_tap(context, band);
    g_autoptr(GArray) runs = g_array_copy(taps);
    join_runs(context, runs, is_contiguous);
    /* A gap needs weights that we can make zero, and input that is ours to read. */
    if (context->layer->constant && context->spread != SPREAD_CHANNELS)
        join_runs(context, runs, gap_is_cheap);
    Dot dot = {.runs = g_array_new(FALSE, FALSE, sizeof(Run)),
               .tap_offsets = g_array_new(FALSE, FALSE, sizeof(int64_t)),
               .band = band};
    place_weights(context, &dot, taps, runs);
    return dot;
}

Dots dots_new(const Problem *problem, const Layer *layer, Spread spread, const Block *block,
              int64_t channel) {
    Context context = {problem, layer, spread, block, layer->input_bytes / layer->epilogue.digits};
    Dots dots = {.count = layer->epilogue.members};
    for (int member = 0; member < layer->epilogue.members; member++) {
        Band band = layer->bands[member];
        if (block->depth < layer->depth)
            band = (Band){0, block->depth};
        else if (channel != ANY_CHANNEL)
            band = layer_band(layer, channel, 1, member);
        Dot dot = dot_new(&context, band);
        dots.members[member] = dot;
        dots.bytes += dot.bytes;
        dots.cycles += dot.cycles * layer->epilogue.digits;
        dots.instructions += (int64_t)dot.runs->len * layer->epilogue.digits;
    }
    return dots;
}

void dots_clear(Dots *dots) {
    for (int member = 0; member < dots->count; member++) {
        g_array_unref(dots->members[member].runs);
        g_array_unref(dots->members[member].tap_offsets);
    }
}
