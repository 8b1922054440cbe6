/* Leaves an image in the array, from one convolution to the very next.
 *
 * It can lie there in two ways. By pixels, each PE has a tile of all channels, and gets the pixels
 * around that from its neighbours. By channels, each PE has whole planes, which is all that a
 * depthwise layer needs. Either fixes the dataflow of both layers, so the way for each image along
 * a run of layers is chosen by dynamic programming over their costs. An image that others read too
 * is also stored. */
#include "compiler/schedule/stage.h"
#include "compiler/schedule/tiling/product.h"
#include "isa/integer.h"

#include <string.h>

enum { IN_OCM, BY_PIXELS, BY_CHANNELS, WAYS };
enum { IMAGES, CHANNEL_AXIS = 3 };
enum { BORDER_CYCLES = 15 }; /* for starting a fill, which an image that is not stored is spared */

/* The image between a call and the next. */
typedef struct {
    Buffer images[WAYS]; /* of 0 bytes where it cannot lie so */
    bool has_other_readers;
    int64_t least_cycles[WAYS]; /* of all calls up to this one */
    int way_before[WAYS];
} Link;

static const Layer *first_layer(const KernelCall *call) {
    return &((const Chain *)call->details)->layers[0];
}

static bool is_whole_conv(const Statement *statement) {
    const KernelCall *call = statement->kernel;
    return statement->kind == STATEMENT_KERNEL && call == call->whole && call_is_product(call) &&
           call_node(call, 0)->operation == OP_CONV && call->box.shape.extents[IMAGES] == 1;
}

/* Fills in how the reader pads what the writer makes. False where it sees anything else of it. */
static bool find_padding(const Operand *made, const Operand *seen, Distribution *over) {
    const int64_t *strides = made->view.strides;
    int64_t start = made->view.offset - seen->view.offset;
    if (made->buffer != seen->buffer || start < 0 ||
        made->shape.extents[CHANNEL_AXIS] != seen->shape.extents[CHANNEL_AXIS] ||
        made->node->format.type != seen->node->format.type)
        return false;
    for (int axis = 1; axis <= CHANNEL_AXIS; axis++)
        if (strides[axis] <= 0 || strides[axis] != seen->view.strides[axis] ||
            (axis < CHANNEL_AXIS &&
             strides[axis] < seen->shape.extents[axis + 1] * strides[axis + 1]))
            return false;
    for (int axis = 0; axis < IMAGE_AXES; axis++) {
        over->before[axis] = start / strides[1 + axis];
        start %= strides[1 + axis];
        int64_t end = over->before[axis] + made->shape.extents[1 + axis];
        over->after[axis] = MAX(seen->shape.extents[1 + axis] - end, 0);
        if (axis == COLUMNS && end * strides[1 + COLUMNS] > strides[1 + ROWS])
            return false;
    }
    const GArray *borders = made->buffer->borders;
    for (guint index = 0; borders && index < borders->len; index++) {
        over->padding = g_array_index(borders, Border, index).fill.pattern;
        if (over->padding != g_array_index(borders, Border, 0).fill.pattern)
            return false;
    }
    return start == 0;
}

static int64_t greatest_divisor(int64_t extent, int64_t most) {
    while (extent % most)
        most--;
    return most;
}

static int64_t lay_by_pixels(const GpnpuMachine *machine, const KernelCall *writer,
                             const KernelCall *reader, Distribution *over) {
    const Layer *layer = first_layer(reader);
    const int64_t sides[] = {machine->pe_rows, machine->pe_cols},
                  *extents = writer->output.shape.extents;
    over->pes[UNITS] = 1;
    over->share[UNITS] = extents[CHANNEL_AXIS];
    over->pitch_bytes[UNITS] = operand_element_bytes(&writer->output);
    int64_t bytes = over->share[UNITS] * over->pitch_bytes[UNITS];
    for (int axis = COLUMNS; axis >= ROWS; axis--) {
        int64_t outputs = reader->box.shape.extents[1 + axis];
        over->pes[axis] = greatest_divisor(outputs, sides[axis]);
        over->share[axis] = extents[1 + axis] / over->pes[axis];
        int64_t widest = MAX(over->before[axis], over->after[axis]);
        if (outputs * layer->stride[axis] * layer->pool[axis] != extents[1 + axis] ||
            widest > over->share[axis] ||
            (widest > 0 && over->share[UNITS] * over->pitch_bytes[UNITS] % WORD_BYTES))
            return 0;
        over->pitch_bytes[axis] = bytes;
        bytes *= over->before[axis] + over->share[axis] + over->after[axis];
    }
    return over->pes[ROWS] * over->pes[COLUMNS] * 2 >= gpnpu_machine_pes(machine) ? bytes : 0;
}

/* One row's padding at its end is the next one's at its start, which brings the taps closer. */
static int64_t lay_by_channels(const GpnpuMachine *machine, const KernelCall *writer,
                               const KernelCall *reader, Distribution *over) {
    const int64_t *extents = writer->output.shape.extents, channels = extents[CHANNEL_AXIS];
    const Layer *made_by = first_layer(writer);
    if (first_layer(reader)->groups != channels ||
        (made_by->groups != 1 && made_by->groups != channels))
        return 0;
    over->pes[ROWS] = over->pes[COLUMNS] = 1;
    over->pes[UNITS] = greatest_divisor(channels, gpnpu_machine_pes(machine));
    for (int axis = 0; axis < PE_AXES; axis++)
        over->share[axis] = extents[1 + axis] / over->pes[axis];
    int64_t *pitches = over->pitch_bytes;
    pitches[COLUMNS] = operand_element_bytes(&writer->output);
    pitches[ROWS] = (over->share[COLUMNS] + MAX(over->before[COLUMNS], over->after[COLUMNS])) *
                    pitches[COLUMNS];
    pitches[UNITS] =
        (over->share[ROWS] + MAX(over->before[ROWS], over->after[ROWS])) * pitches[ROWS];
    int64_t bytes = over->share[UNITS] * pitches[UNITS] + over->before[ROWS] * pitches[ROWS] +
                    over->before[COLUMNS] * pitches[COLUMNS];
    return over->pes[UNITS] * 2 >= gpnpu_machine_pes(machine) ? round_up(bytes, WORD_BYTES) : 0;
}

typedef struct {
    Schedule *schedule;
    GHashTable *uses;
    const GArray *statements, *spans;
    Link *links; /* by statement */
} Keeper;

/* A call that takes or keeps an image cannot be cut into pieces. */
static bool fits_ocm(const Keeper *keeper, guint index) {
    const Span *span = &g_array_index(keeper->spans, Span, index);
    const KernelCall *call = statement_at(keeper->statements, index)->kernel;
    return 4 * (staging_of(keeper->schedule->tiles, call).bytes + call->constant_bytes) <
           span->end - span->start;
}

static void find_ways(const Keeper *keeper, guint index) {
    const GpnpuMachine *machine = keeper->schedule->machine;
    const Statement *statement = statement_at(keeper->statements, index);
    if (!is_whole_conv(statement) || !is_whole_conv(statement + 1))
        return;
    const KernelCall *writer = statement->kernel, *reader = statement[1].kernel;
    const Buffer *buffer = writer->output.buffer;
    const Uses *uses = g_hash_table_lookup(keeper->uses, buffer);
    Distribution padded = {0};
    if (uses->writers > 1 || !find_padding(&writer->output, &reader->inputs[0], &padded) ||
        !fits_ocm(keeper, index) || !fits_ocm(keeper, index + 1))
        return;
    Link *link = &keeper->links[index];
    link->has_other_readers = !uses_are_private(keeper->uses, buffer);
    for (int input = 1; input < reader->input_count; input++)
        link->has_other_readers |= reader->inputs[input].buffer == buffer;
    for (int way = BY_PIXELS; way < WAYS; way++) {
        Buffer *image = &link->images[way];
        *image = (Buffer){buffer->name,          MEMORY_LRM,
                          ROLE_TENSOR,           .slots = 1,
                          .address = NO_ADDRESS, .distribution = padded};
        image->bytes = (way == BY_PIXELS ? lay_by_pixels : lay_by_channels)(machine, writer, reader,
                                                                            &image->distribution);
        image->bytes = image->bytes * 4 <= machine->lrm_size * 3L ? image->bytes : 0;
    }
}

static int64_t cost_between(const Keeper *keeper, guint index, int way_in, int way_out) {
    Link *link = &keeper->links[index];
    KernelCall call = *statement_at(keeper->statements, index)->kernel;
    call.takes = way_in == IN_OCM ? NULL : &link[-1].images[way_in];
    call.keeps = way_out == IN_OCM ? NULL : &link->images[way_out];
    call.stores = !call.keeps || link->has_other_readers;
    if (call.takes && call.keeps &&
        (memcmp(call.takes->distribution.pes, call.keeps->distribution.pes,
                sizeof call.keeps->distribution.pes) != 0 ||
         buffer_all_bytes(call.takes) + buffer_all_bytes(call.keeps) >
             keeper->schedule->machine->lrm_size))
        return COST_NEVER;
    const GArray *borders = call.stores ? call.output.buffer->borders : NULL;
    return call_cost(keeper->schedule, &call, 0, NULL) +
           (borders ? borders->len * BORDER_CYCLES : 0);
}

static bool has_ways(const Link *link) {
    return link->images[BY_PIXELS].bytes || link->images[BY_CHANNELS].bytes;
}

static void weigh_ways(const Keeper *keeper, guint index) {
    Link *link = &keeper->links[index];
    const bool starts_run = index == 0 || !has_ways(link - 1);
    for (int way_out = 0; way_out < WAYS && (has_ways(link) || !starts_run); way_out++) {
        link->least_cycles[way_out] = COST_NEVER;
        for (int way_in = 0; way_in < (starts_run ? 1 : WAYS); way_in++) {
            int64_t before = starts_run ? 0 : link[-1].least_cycles[way_in];
            if (before >= COST_NEVER || (way_out != IN_OCM && !link->images[way_out].bytes))
                continue;
            int64_t cycles = before + cost_between(keeper, index, way_in, way_out);
            if (cycles < link->least_cycles[way_out]) {
                link->least_cycles[way_out] = cycles;
                link->way_before[way_out] = way_in;
            }
        }
    }
}

/* The images that a call takes and keeps lie at the two ends of the LRM. */
static void keep_image(const Keeper *keeper, guint index, int way) {
    const Link *link = &keeper->links[index];
    KernelCall *writer = statement_at(keeper->statements, index)->kernel;
    KernelCall *reader = statement_at(keeper->statements, index + 1)->kernel;
    Buffer *image = tile_program_buffer(keeper->schedule->tiles, NULL, MEMORY_LRM, ROLE_TENSOR, 0);
    *image = link->images[way];
    bool is_low = !reader->keeps || reader->keeps->address > 0;
    image->address = is_low ? 0 : keeper->schedule->machine->lrm_size - buffer_all_bytes(image);
    writer->keeps = reader->takes = image;
    writer->stores = link->has_other_readers;
}

bool pass_keep(Schedule *schedule, GError **error) {
    const TileProgram *tiles = schedule->tiles;
    const GArray *statements = tiles->cores[0];
    if (!(schedule->options.tuning & TUNE_KEEP_IN_LRM) || schedule->cores > 1)
        return true;
    g_autoptr(GHashTable) uses = uses_count(tiles);
    g_autoptr(GArray) spans = free_spans(tiles, 0, memory_span(tiles->machine, MEMORY_OCM));
    g_autofree Link *links = g_new0(Link, statements->len + 1);
    const Keeper keeper = {schedule, uses, statements, spans, links};
    for (guint index = 0; index < statements->len; index++) {
        if (!gpnpu_observer_progress(schedule->options.observer, "planning", index, statements->len,
                                     error))
            return false;
        if (index + 1 < statements->len)
            find_ways(&keeper, index);
        weigh_ways(&keeper, index);
    }
    int way = IN_OCM;
    for (guint index = statements->len; index-- > 0; way = links[index].way_before[way])
        if (way != IN_OCM)
            keep_image(&keeper, index, way);
    return true;
}
