/* The PE array's data as the host holds it, and the back ends that compute on it.
 *
 * PEs run in lockstep, so the host treats them as the lanes of its vectors. A Row is one 32-bit
 * word of each of 64 PEs: a register, or a word of LRM. Memory is an array of rows, so that an
 * access at a common address is a few aligned vector loads. A back end works on whole rows and
 * knows nothing of instructions, time or faults. A destination register may be one of the sources.
 */
#ifndef SIM_LANES_LANES_H
#define SIM_LANES_LANES_H

#include "isa/arithmetic.h"

#include <gpnpu/sim.h>

_Static_assert(G_BYTE_ORDER == G_LITTLE_ENDIAN, "a lane's bytes are used as the device's");

enum {
    LANES = 64,
    /* Vector loads may stray this many bytes either side of the OCM that they were given. */
    LANES_STRAY_BYTES = 64,
    /* Rows past the end of an LRM that may be read, and written back unchanged. */
    LANES_STRAY_ROWS = 4,
};

typedef struct {
    _Alignas(64) int32_t lane[LANES];
} Row;

static inline bool element_is_signed(GpnpuType type) {
    return type % 2 == 0;
}

_Static_assert(GPNPU_I8 == 0 && GPNPU_I16 == 2 && GPNPU_I32 == 4, "see element_is_signed");

/* Where byte `offset` of one lane's memory lies, in bytes from the first row. */
static inline size_t lane_byte_index(int lane, int offset) {
    return (size_t)offset / 4 * sizeof(Row) + (size_t)lane * 4 + (size_t)offset % 4;
}

/* Copies between one lane's memory and ordinary bytes. */
void lane_read(const Row *memory, int lane, int offset, uint8_t *bytes, int length);
void lane_write(Row *memory, int lane, int offset, const uint8_t *bytes, int length);
int32_t lane_load(const Row *memory, int lane, int offset, GpnpuType type);

/* The operands of a MAC. The second is `stream`, common to all lanes, or else `b`. */
typedef struct {
    const Row *a, *b;
    const uint8_t *stream;
    int a_offset;
    GpnpuType a_type, b_type;
    int count;
} Dot;

/* Which lanes take part in a DMA transfer, and where each one's run lies in OCM. */
typedef struct {
    uint64_t active;
    int32_t ocm_offsets[LANES]; /* 0 for the other lanes */
} LaneMap;

typedef struct {
    void (*splat)(Row *d, int32_t value);
    void (*load)(Row *d, const Row *memory, int offset, GpnpuType type);
    /* A load at each lane's own offset. `d` is not `offsets`. */
    void (*look_up)(Row *d, const Row *memory, const Row *offsets, GpnpuType type);
    /* Widens [least, greatest] to hold every lane. */
    void (*extremes)(const Row *a, int32_t *least, int32_t *greatest);
    void (*store)(Row *memory, int offset, GpnpuType type, const Row *value);
    /* isa_operate, for any opcode but vsel. */
    void (*operate)(IsaOpcode opcode, Row *d, const Row *a, const Row *b, int shift);
    void (*select)(Row *d, const Row *predicate, const Row *a, const Row *b);
    void (*requantise)(Row *d, const Row *a, const IsaRequantiser *by, IsaRounding rounding);
    /* The same, by four rows that hold each lane's own IsaRequantiser. */
    void (*requantise_each)(Row *d, const Row *a, const Row *by, IsaRounding rounding);
    /* A bit for each lane that is below `low` or above `high`. */
    uint64_t (*outside)(const Row *a, int32_t low, int32_t high);
    /* d = start + the dot product. `start` may be NULL for 0. */
    void (*dot)(Row *d, const Row *start, const Dot *dot);
    /* One run of `bytes` for each active lane, to and from `offset` in its memory. */
    void (*scatter)(Row *memory, int offset, const uint8_t *ocm, const LaneMap *map, int bytes);
    void (*gather)(const Row *memory, int offset, uint8_t *ocm, const LaneMap *map, int bytes);
} Backend;

extern const Backend lanes_plain;

#if defined(__x86_64__)
#define LANES_X86 1
extern const Backend lanes_avx2, lanes_avx512_vnni;
/* Both of those move data with these. */
void lanes_avx2_scatter(Row *memory, int offset, const uint8_t *ocm, const LaneMap *map, int bytes);
void lanes_avx2_gather(const Row *memory, int offset, uint8_t *ocm, const LaneMap *map, int bytes);
#endif

/* NULL where this host lacks it. */
const Backend *lanes_backend(GpnpuBackend backend);

#endif
