/* What array and DMA instructions do, against values worked out by hand. */
#include "tests/sim/harness.h"

/* After `source`, v1 of PE `pe` holds `expected`. Before it, v0 is the PE's number and x5 is OCM,
 * whose first 256 bytes count up from 0. */
typedef struct {
    const char *settings, *source;
    int pe;
    int32_t expected;
} Case;

#define SET_UP                                                                                     \
    "vid v0; li x5, OCM; loop 256, .Lcount; add x7, x5, x6; sb x6, 0(x7); addi x6, x6, 1;"         \
    ".Lcount: li x6, 0; li x7, 0;"
#define FOUR_BYTES_EACH                                                                            \
    "dma.set load, bytes, 4; dma.set load, count1, 64; dma.set load, source_stride1, 4;"           \
    "dma.set load, target_stride1, PE;"
#define LOAD_NOW "dma.start load, x5, x0; dma.wait load, 0;"

/* clang-format off */
static const Case cases[] = {
    {"", "li x6, 100; vsub v1, v0, x6", 7, -93},
    {"", "bus.seek x5+200; vadd v1, v0, bus.i8; vadd v1, v1, bus.u16", 1, 1 - 56 + 0xcac9},
    {"", "vplt v0, 10; vsel v1, v0, -1", 9, 9},
    {"", "vplt v0, 10; vsel v1, v0, -1", 10, -1},
    {"", "vmov v1, 5; vpeq v0, 3; vadd.p v1, v1, v0", 3, 8},
    {"", "vmov v1, 5; vpeq v0, 3; vadd.p v1, v1, v0", 4, 5},
    {"", "vplt v0, 10; vseq v2, v0, 20; vpeq.p v2, 1; vany x6; vmov v1, x6", 0, 0},
    {"", "vpeq v0, 63; vany x6; vmov v1, x6", 0, 1},
    {"pe_rows=4 pe_cols=4", "vpeq v0, 16; vany x6; vmov v1, x6", 0, 0},
    {"pe_rows=32 pe_cols=32", "li x6, 1000; vread x6, v0, x6; vmov v1, x6", 1023, 1000},

    {"", "vnorth v1, v0", 19, 11},
    {"", "vadd v0, v0, 1; vnorth v1, v0", 7, 0},
    {"", "vsouth v1, v0", 19, 27},
    {"", "vsouth v1, v0", 56, 0},
    {"", "veast v1, v0", 19, 20},
    {"", "veast v1, v0", 15, 0},
    {"", "vwest v1, v0", 19, 18},
    {"", "vwest v1, v0", 16, 0},
    {"pe_rows=5 pe_cols=7", "vsouth v1, v0", 28, 0},
    {"pe_rows=9 pe_cols=9", "vmov v1, v0; vnorth v1, v1", 70, 61},
    {"", "vmov v1, -1; vpeq v0, 0; veast.p v1, v0", 1, -1},

    {"", "vmov v2, 0x818283; vstore i32[x0+3], v2; vload v1, i16[x0+4]", 0, -0x7e7e},
    {"", "vmov v2, -1; vstore i16[x0+3], v2; vload v1, i32[x0+2]", 0, 0xffff00},
    {"", "vadd i8[x6]+=1, v0, v0; vmov i8[x6]+=1, x6; vmov v1, u16[x0]", 9, 0x0112},
    {"", "vmov v7, 77; vstore i32[x0+2], v4, 4; vload v0, i32[x0+10], 2", 0, 77},
    {"", "vplt v0, 5; vstore.p i8[x0], v0; vload v1, i8[x0]", 4, 4},
    {"", "vplt v0, 5; vstore.p i8[x0], v0; vload v1, i8[x0]", 5, 0},
    {"", "vmov v1, 9; vplt v0, 5; vload.p v1, i8[x0]", 5, 9},
    {"", "vstore u8[x0+v0+1], v0; vload v1, i16[x0+7]", 7, 0x0700},
    {"", "vmov v2, 0x04030201; vstore i32[x0], v2; vload v1, u8[x0+v0]", 2, 3},
    {"", "vmul v2, v0, 1000; vplt v0, 4; vmov v1, 9; vload.p v1, i8[x0+v2]", 63, 9},

    {"", FOUR_BYTES_EACH LOAD_NOW "vload v1, i32[x0]", 2, 0x0b0a0908},
    {"", FOUR_BYTES_EACH "dma.set load, source, 252; dma.set load, source_stride1, -4;"
         "dma.set load, target, 1;" LOAD_NOW "vload v1, i32[x0]", 62, 0x06050400},
    {"", FOUR_BYTES_EACH "dma.set load, bytes, 6; dma.set load, pattern, 0x04030201;"
         "dma.set load, target, 1; dma.fill load, x0, x0; dma.wait load, 0; vload v1, i32[x0+4]",
     5, 0x020104},
    {"", "dma.set load, bytes, 1; dma.set load, count1, 9; dma.set load, source_stride1, 1;"
         LOAD_NOW "vload v1, i8[x0]", 0, 8},
    {"", "vstore i8[x0], v0; dma.set store, bytes, 1; dma.set store, count1, 64;"
         "dma.set store, source_stride1, PE; dma.start store, x0, x5; dma.wait store, 0;"
         "lw x6, 0(x5); vmov v1, x6", 0, 0x0302013f},

    /* PE 32 holds -128, -127, -126, -125, or 128 to 131; the bus gives 1, 2, 3, 4. */
    {"", FOUR_BYTES_EACH LOAD_NOW "bus.seek x5+1; vdot v1, i8[x0], bus.i8, 4", 32, -1260},
    {"", FOUR_BYTES_EACH LOAD_NOW "bus.seek x5+1; vdot v1, u8[x0], bus.i8, 4", 32, 1300},
    {"", FOUR_BYTES_EACH LOAD_NOW "bus.seek x5+1; vmov v1, 7; vmac v1, u8[x0+1], bus.i16, 2", 0,
     7 + 1 * 0x0201 + 2 * 0x0403},
    {"", "vmov v1, 0x00030002; vdot v1, v1.i16, v1.i16, 2", 0, 13},
    {"", "vmov v2, 0x7fff7fff; vmov v1, 0x7fffffff; vmac v1, v2.i16, v2.i16, 1", 0, -0x40010000},

    /* (PE + 1) * 3 / 2, rounded half up, + 10. */
    {"", "vmov v4, 1; vmov v5, 3; vmov v6, 1; vmov v7, 10; vrq v1, v0, v4", 2, 15},
    {"", "vmov v4, 1; vmov v5, 3; vmov v6, 1; vmov v7, 11; vrq.even v1, v0, v4", 2, 15},
    {"", "vmov v4, 1; vmov v5, 3; vmov v6, 1; vmov v7, 11; vbounds x0, x0;"
         "vrq.wide.even v1, v0, v4", 4, 19},
    {"", "vmov v4, 1; vmov v5, 3; vmov v6, 1; vmov v7, 10; li x6, 20; vbounds x0, x6;"
         "vrq v1, v0, v4", 50, 20},
    {"", "li x6, 1; sw x6, 0(x5); sw x6, 8(x5); sw x0, 12(x5); li x6, 3; sw x6, 4(x5);"
         "vbounds x0, x0; bus.seek x5; vrq.wide i16[x0], v0, bus.i32; vload v1, i16[x0]", 50, 77},
};
/* clang-format on */

START_TEST(results_are_as_worked_out_by_hand) {
    const Case *one = &cases[_i];
    g_autofree char *source = g_strconcat(SET_UP, one->source, NULL);
    g_autoptr(Trial) trial = trial_run(one->settings, source);
    ck_assert_msg(trial_v(trial, 1, one->pe) == one->expected, "%s gave PE %d %d, not %d",
                  one->source, one->pe, trial_v(trial, 1, one->pe), one->expected);
}

Suite *array_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("array", &tests);
    tcase_add_loop_test(tests, results_are_as_worked_out_by_hand, 0, G_N_ELEMENTS(cases));
    return suite;
}
