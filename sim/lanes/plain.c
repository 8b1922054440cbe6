/* The plain C back end: one lane at a time, straight from the definitions in isa/arithmetic.h. It
 * runs on any host, and the vector back ends are tested against it. The functions that reach
 * into a single lane, which all back ends share, are here too. */
#include "sim/lanes/lanes.h"

void lane_read(const Row *memory, int lane, int offset, uint8_t *bytes, int length) {
    const uint8_t *from = (const uint8_t *)memory;
    int i = 0;
    for (; i < length && (offset + i) % 4; i++)
        bytes[i] = from[lane_byte_index(lane, offset + i)];
    for (; i + 4 <= length; i += 4)
        memcpy(bytes + i, &memory[(offset + i) / 4].lane[lane], 4);
    for (; i < length; i++)
        bytes[i] = from[lane_byte_index(lane, offset + i)];
}

void lane_write(Row *memory, int lane, int offset, const uint8_t *bytes, int length) {
    uint8_t *to = (uint8_t *)memory;
    int i = 0;
    for (; i < length && (offset + i) % 4; i++)
        to[lane_byte_index(lane, offset + i)] = bytes[i];
    for (; i + 4 <= length; i += 4)
        memcpy(&memory[(offset + i) / 4].lane[lane], bytes + i, 4);
    for (; i < length; i++)
        to[lane_byte_index(lane, offset + i)] = bytes[i];
}

/* Has no branch, so that compilers can vectorise a loop over lanes. */
static inline int32_t element(const Row *memory, int lane, unsigned offset, GpnpuType type) {
    const Row *row = &memory[offset / 4];
    unsigned first_bit = offset % 4 * 8;
    uint32_t mask = UINT32_MAX >> (32 - 8 * gpnpu_type_bytes(type));
    uint32_t sign = (mask / 2 + 1) * element_is_signed(type);
    uint32_t bits = (uint32_t)row[0].lane[lane] >> first_bit | (uint32_t)row[1].lane[lane]
                                                                   << 1 << (31 - first_bit);
    return (int32_t)(((bits & mask) ^ sign) - sign);
}

int32_t lane_load(const Row *memory, int lane, int offset, GpnpuType type) {
    return element(memory, lane, offset, type);
}

static void look_up(Row *d, const Row *memory, const Row *offsets, GpnpuType type) {
    for (int lane = 0; lane < LANES; lane++)
        d->lane[lane] = element(memory, lane, offsets->lane[lane], type);
}

static void extremes(const Row *a, int32_t *least, int32_t *greatest) {
    for (int lane = 0; lane < LANES; lane++) {
        *least = MIN(*least, a->lane[lane]);
        *greatest = MAX(*greatest, a->lane[lane]);
    }
}

static void splat(Row *d, int32_t value) {
    for (int lane = 0; lane < LANES; lane++)
        d->lane[lane] = value;
}

static void load(Row *restrict d, const Row *restrict memory, int offset, GpnpuType type) {
    for (int lane = 0; lane < LANES; lane++)
        d->lane[lane] = element(memory, lane, offset, type);
}

static void store(Row *memory, int offset, GpnpuType type, const Row *value) {
    for (int lane = 0; lane < LANES; lane++)
        lane_write(memory, lane, offset, (const uint8_t *)&value->lane[lane],
                   gpnpu_type_bytes(type));
}

static void operate(IsaOpcode opcode, Row *d, const Row *a, const Row *b, int shift) {
    for (int lane = 0; lane < LANES; lane++)
        d->lane[lane] = isa_operate(opcode, a->lane[lane], b->lane[lane], shift, false);
}

static void select_rows(Row *d, const Row *predicate, const Row *a, const Row *b) {
    for (int lane = 0; lane < LANES; lane++)
        d->lane[lane] = predicate->lane[lane] ? a->lane[lane] : b->lane[lane];
}

static void requantise(Row *d, const Row *a, const IsaRequantiser *by, IsaRounding rounding) {
    for (int lane = 0; lane < LANES; lane++)
        d->lane[lane] = isa_requantise(a->lane[lane], by, rounding);
}

static void requantise_each(Row *d, const Row *a, const Row *by, IsaRounding rounding) {
    for (int lane = 0; lane < LANES; lane++) {
        IsaRequantiser own = {by[0].lane[lane], by[1].lane[lane], by[2].lane[lane],
                              by[3].lane[lane]};
        d->lane[lane] = isa_requantise(a->lane[lane], &own, rounding);
    }
}

static uint64_t outside(const Row *a, int32_t low, int32_t high) {
    uint64_t lanes = 0;
    for (int lane = 0; lane < LANES; lane++)
        lanes |= (uint64_t)(a->lane[lane] < low || a->lane[lane] > high) << lane;
    return lanes;
}

static void dot_product(Row *d, const Row *start, const Dot *dot) {
    Row sum = start ? *start : (Row){{0}};
    for (int i = 0; i < dot->count; i++) {
        Row a;
        Row b;
        int b_offset = i * gpnpu_type_bytes(dot->b_type);
        load(&a, dot->a, dot->a_offset + i * gpnpu_type_bytes(dot->a_type), dot->a_type);
        if (dot->stream)
            splat(&b, isa_load_element(dot->stream + b_offset, dot->b_type));
        else
            load(&b, dot->b, b_offset, dot->b_type);
        for (int lane = 0; lane < LANES; lane++)
            sum.lane[lane] = isa_add(sum.lane[lane], isa_multiply(a.lane[lane], b.lane[lane]));
    }
    *d = sum;
}

static void scatter(Row *memory, int offset, const uint8_t *ocm, const LaneMap *map, int bytes) {
    for (int lane = 0; lane < LANES; lane++)
        if (map->active >> lane & 1)
            lane_write(memory, lane, offset, ocm + map->ocm_offsets[lane], bytes);
}

static void gather(const Row *memory, int offset, uint8_t *ocm, const LaneMap *map, int bytes) {
    for (int lane = 0; lane < LANES; lane++)
        if (map->active >> lane & 1)
            lane_read(memory, lane, offset, ocm + map->ocm_offsets[lane], bytes);
}

const Backend lanes_plain = {
    .splat = splat,
    .load = load,
    .look_up = look_up,
    .extremes = extremes,
    .store = store,
    .operate = operate,
    .select = select_rows,
    .requantise = requantise,
    .requantise_each = requantise_each,
    .outside = outside,
    .dot = dot_product,
    .scatter = scatter,
    .gather = gather,
};
