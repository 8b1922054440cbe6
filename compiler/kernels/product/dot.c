/* Lays a dot product over a patch, as the fewest MAC cycles.
 *
 * A MAC reads contiguous bytes, but the taps of a patch need not be contiguous. Where the gap
 * between two runs is short, one MAC spans both and the gap gets weights of zero: a 5 x 5 kernel on
 * one channel becomes a single run of 29 elements. The same trick multiplies an i32 input: read as
 * narrower elements, with zero weights between the real ones, a run takes one digit of each. */
#include "compiler/kernels/product/product.h"
#include "isa/integer.h"
#include "isa/timing.h"

int64_t tile_distance(const Tile *tile, int axis, int64_t pixels) {
    return pixels / tile->input_steps[axis] * tile->input.bytes[axis];
}

/* Of the input, as a MAC reads it. */
static int element_bytes(const Tile *tile) {
    return tile->layer->input_bytes / tile->layer->requantising.digits;
}

static int64_t mac_cycles(const Tile *tile, int64_t length) {
    GpnpuType input = epilogue_digit_type(&tile->layer->requantising, 0),
              weight = tile->layer->requantising.weight_type;
    bool input_in_lrm = tile->dataflow != DATAFLOW_WEIGHT_STATIONARY;
    IsaInstruction mac = {.opcode = ISA_VMAC,
                          .a = isa_lrm(input_in_lrm ? input : weight, 0, 0),
                          .b = isa_bus(input_in_lrm ? weight : input),
                          .count = (int32_t)length};
    if (tile->dataflow == DATAFLOW_LOCAL)
        mac.b.kind = ISA_V;
    return isa_timing(tile->machine, &mac).hold_cycles;
}

/* The length of one run that spans both. */
static int64_t joint_length(const Tile *tile, const Run *first, const Run *second) {
    return (second->input_offset - first->input_offset) / element_bytes(tile) + second->length;
}

static bool is_contiguous(const Tile *tile, const Run *first, const Run *second) {
    /* An i32 run ends with the lowest digit of its last element. */
    int64_t end = first->input_offset +
                  (first->length + layer_digit_pitch(tile->layer) - 1) * element_bytes(tile);
    return second->input_offset == end;
}

static bool gap_is_cheap(const Tile *tile, const Run *first, const Run *second) {
    return mac_cycles(tile, joint_length(tile, first, second)) <=
           mac_cycles(tile, first->length) + mac_cycles(tile, second->length);
}

static void join_runs(const Tile *tile, GArray *runs,
                      bool (*should_join)(const Tile *, const Run *, const Run *)) {
    Run *all = &g_array_index(runs, Run, 0);
    guint last = 0;
    for (guint next = 1; next < runs->len; next++) {
        if (should_join(tile, &all[last], &all[next]))
            all[last].length = joint_length(tile, &all[last], &all[next]);
        else
            all[++last] = all[next];
    }
    g_array_set_size(runs, last + 1);
}

static GArray *runs_by_tap(const Tile *tile, Band band) {
    const Layer *layer = tile->layer;
    int64_t distances[IMAGE_AXES];
    for (int axis = 0; axis < IMAGE_AXES; axis++)
        distances[axis] = tile_distance(tile, axis, layer->dilation[axis]);
    GArray *runs = g_array_new(FALSE, FALSE, sizeof(Run));
    for (int64_t row = 0; row < tile->block.taps[ROWS]; row++) {
        for (int64_t column = 0; column < tile->block.taps[COLUMNS]; column++) {
            Run run = {.input_offset = row * distances[ROWS] + column * distances[COLUMNS] +
                                       band.first * layer_channel_pitch_bytes(layer),
                       .length = (band.end - band.first - 1) * layer_digit_pitch(layer) + 1};
            g_array_append_val(runs, run);
        }
    }
    return runs;
}

/* Gives every run its weights, and every tap its place among those. */
static void place_weights(const Tile *tile, Dot *dot, const GArray *taps, const GArray *runs) {
    int weight_bytes = gpnpu_type_bytes(tile->layer->requantising.weight_type);
    guint tap = 0;
    for (guint index = 0; index < runs->len; index++) {
        Run run = g_array_index(runs, Run, index);
        for (int64_t reached = 0; reached < run.length; tap++) {
            const Run *own = &g_array_index(taps, Run, tap);
            reached = joint_length(tile, &run, own);
            int64_t offset = dot->bytes + (reached - own->length) * weight_bytes;
            g_array_append_val(dot->tap_offsets, offset);
        }
        /* A multiple of every width of the MACs, so that cutting a long run wastes no cycle. */
        const int64_t longest = ISA_MAX_RUN / 256 * 256;
        for (int64_t done = 0; done < run.length; done += longest) {
            Run part = {run.input_offset + done * element_bytes(tile),
                        dot->bytes + done * weight_bytes, MIN(longest, run.length - done)};
            g_array_append_val(dot->runs, part);
            dot->cycles += mac_cycles(tile, part.length);
        }
        dot->bytes += run.length * weight_bytes;
        /* An operand in registers starts with a whole one. */
        if (tile->dataflow == DATAFLOW_LOCAL)
            dot->bytes = round_up(dot->bytes, WORD_BYTES);
    }
}

static Dot dot_new(const Tile *tile, Band band) {
    g_autoptr(GArray) taps = runs_by_tap(tile, band);
    g_autoptr(GArray) runs = g_array_copy(taps);
    join_runs(tile, runs, is_contiguous);
    /* A gap needs weights that we can make zero, and input that is ours to read. */
    if (tile->layer->constant && tile->dataflow != DATAFLOW_WEIGHT_STATIONARY)
        join_runs(tile, runs, gap_is_cheap);
    Dot dot = {.runs = g_array_new(FALSE, FALSE, sizeof(Run)),
               .tap_offsets = g_array_new(FALSE, FALSE, sizeof(int64_t)),
               .band = band};
    place_weights(tile, &dot, taps, runs);
    return dot;
}

Dots dots_new(const Tile *tile, int64_t channel) {
    const Layer *layer = tile->layer;
    const Block *block = &tile->block;
    Dots dots = {.count = layer->requantising.members};
    for (int member = 0; member < layer->requantising.members; member++) {
        Band band = layer->bands[member];
        if (block->depth < layer->depth)
            band = (Band){0, block->depth};
        else if (channel != ANY_CHANNEL)
            band = layer->row_bands[layer_row(layer, 0, channel, member)];
        Dot dot = dot_new(tile, band);
        dots.members[member] = dot;
        dots.bytes += dot.bytes;
        dots.cycles += dot.cycles * layer->requantising.digits;
        dots.instructions += (int64_t)dot.runs->len * layer->requantising.digits;
    }
    return dots;
}

void dots_clear(Dots *dots) {
    for (int member = 0; member < dots->count; member++) {
        g_array_unref(dots->members[member].runs);
        g_array_unref(dots->members[member].tap_offsets);
    }
}
