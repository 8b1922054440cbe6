/* Each rule of the machine's timing, with its cycles counted by hand. A case has a set-up, which
 * also takes the first cache miss, and a timed part, whose categories are compared. */
#ifndef TESTS_SIM_RULES_H
#define TESTS_SIM_RULES_H

#include <glib.h>

typedef struct {
    const char *settings, *set_up, *timed;
    int compute, mac, data_array, data_ocm, data_external;
} Case;

/* In every case x5 is OCM, x6 is external memory past the code, and the bus is running. */
#define COMMON "li x5, OCM; la x6, room; bus.seek x5; loop 5, .Lwarm; nop; .Lwarm:;"
#define LOAD(bytes, pes, stride)                                                                   \
    "dma.set load, bytes, " #bytes "; dma.set load, count1, " #pes                                 \
    "; dma.set load, target_stride1, " #stride
#define STORE_ALL                                                                                  \
    "dma.set store, bytes, 16; dma.set store, count1, 64; dma.set store, source_stride1, PE;"      \
    "dma.set store, target_stride1, 16; li x7, OCM + 4096; li x8, 64"
#define LOAD_AND_WAIT "dma.start load, x5, x0; dma.wait load, 0"
#define IDEAL "ocm_banks=ideal"
/* The first PE of each row takes its bytes from so far after the last one's. */
#define ROWS(bytes, distance) LOAD(bytes, 8, 8 * PE) "; dma.set load, source_stride1, " #distance
#define WORD_EACH_WAY(offset)                                                                      \
    LOAD(4, 1, 0) "; dma.set store, bytes, 4; li x7, OCM + 16; li x8, " #offset
#define LOAD_THEN_STORE "dma.start load, x5, x0; nop; dma.start store, x8, x7; dma.wait store, 0"
#define READ_AND_WAIT "dma.start read, x6, x5; dma.wait read, 0"

/* clang-format off */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers" /* trailing zeros are left out */
static const Case cases[] = {
    /* One instruction a cycle, of any kind; simple results are usable at once. */
    {"", "", "addi x7, x0, 1; vadd v1, v1, x7; dma.set load, bytes, x7; vxor v2, v1, v1", 4},
    {"", "", "vsll v1, v1, 1; vslt v1, v1, 2; vmin v1, v1, 3; vmax v1, v1, 0; vclz v1, v1;"
             "vplt v1, 40; vsel v1, v1, 2; vadd.p v1, v1, 1", 8},
    {"alu_latency=2", "", "vadd v1, v1, 1; vadd v2, v1, 1", 1 + 1 + 1},
    {"", "", "vnorth v1, v1; veast v1, v1; vadd v1, v1, 1", 1, 0, 2},

    /* Multiplications hold 1 and are usable after 3. */
    {"", "", "mul x7, x5, x5; add x7, x7, x7", 3 + 1},
    {"", "", "vmul v1, v1, v1; vadd v2, v1, v1", 3 + 1},
    {"", "", "vfmul v1, v1, v1, 15; nop; vadd v2, v1, v1", 3 + 1},
    {"", "", "vrq v1, v1, bus.i32; vmul v2, v2, v2; vmul v3, v3, v3; vmov v4, v1", 4},
    {"", "", "vmul v7, v1, v1; vrq v1, v1, v4; vmov v2, v1", 3 + 3 + 1},
    {"", "", "vmul v1, v1, v1; vmov v1, 0; vmov v2, v1", 3},
    {"", "", "vmul v1, v1, v1; vmov.p v1, 0", 3 + 1},
    {"multiply_latency=6", "", "vmul v1, v1, v1; vmov v2, v1", 6 + 1},

    /* A MAC holds 1 for each 16 products, and is usable 3 after its last cycle began. */
    {"", "", "vdot v0, i8[x0], bus.i8, 16", 0, 1},
    {"", "", "vdot v0, i8[x0], bus.i8, 17", 0, 2},
    {"", "", "vdot v0, u8[x0+3], bus.i8, 576", 0, 36},
    {"", "", "vdot v0, i16[x0], bus.i8, 64", 0, 8},
    {"", "", "vdot v0, i16[x0], bus.i16, 64", 0, 16},
    {"", "", "vdot v0, v4.i8, v8.i8, 32", 0, 2},
    {"", "", "vdot v0, i8[x0], bus.i8, 64; vmov v1, v0", 2 + 1, 4},
    {"", "", "vdot v0, i8[x0], bus.i8, 16; vmac v0, i8[x0], bus.i8, 16", 0, 2},
    {"", "", "vmul v0, v0, v0; vmac v0, i8[x0], bus.i8, 16", 3, 1},
    {"", "", "vdot v0, i8[x0], bus.i8, 4; vmac v0, v0.i8, bus.i8, 4", 2, 2},
    {"macs_per_pe=8", "", "vdot v0, i8[x0], bus.i8, 64", 0, 8},
    {"macs_per_pe=32", "", "vdot v0, i8[x0], bus.i8, 64", 0, 2},
    {"lrm_port_width=4", "", "vdot v0, i8[x0], bus.i8, 64", 0, 16},

    /* LRM: one access of up to 16 bytes a cycle, at any alignment; usable after 2. */
    {"", "", "vload v4, i32[x0+3], 4; vstore i32[x0+21], v8, 4; vload v1, i8[x0+7]", 0, 0, 3},
    {"", "", "vload v4, i32[x0], 4; vmov v1, v7", 1 + 1, 0, 1},
    {"", "", "vadd v1, v1, i16[x0+2]; vadd i8[x0], v1, v1", 2},
    {"lrm_port_width=8", "", "vload v4, i32[x0], 4", 0, 0, 2},

    /* A result has its latency in LRM too, for whoever may read some of the same bytes. */
    {"", "", "vmul i32[x0], v0, v1; vadd v2, v3, i8[x0+3]", 3 + 1},
    {"", "", "vmul i32[x0], v0, v1; vadd v2, v3, i8[x0+4]", 2},
    {"", "", "vmul i32[x7]+=4, v0, v1; vmul i32[x7]+=4, v0, v1; vadd v2, v3, i32[x0]", 3 + 1},
    {"", "", "vmul i32[x0], v0, v1; vadd i32[x0], v0, v1; vadd v2, v3, i32[x0]", 3 + 1},
    {"", "", "vrq i8[x0+63], v0, v4; vdot v1, i8[x0], bus.i8, 64", 3, 4},
    {"", "", "vadd i8[x0], v0, v1; vload v2, i8[x0]", 1, 0, 1},
    {"", "", "vstore i8[x0], v0; vload v2, i8[x0]", 1, 0, 2},
    {"", "", "vstore i8[x0+99], v0; vload v1, i8[x0+v2]", 1, 0, 2},

    /* A PE's own index, and a loop's count, are needed a cycle early. */
    {"", "", "vadd v2, v2, 1; vload v1, i8[x0+v2]", 2, 0, 1},
    {"", "", "vadd v2, v2, 1; nop; vload v1, i8[x0+v2]", 2, 0, 1},
    {"", "", "vmul v2, v2, v2; nop; nop; vstore i8[x0+v2], v1", 4, 0, 1},
    {"", "", "li x7, 2; loop x7, .Lend; nop; .Lend:", 1 + 1 + 1 + 2},
    {"", "", "vload v1, i8[x7]+=2; loop x7, .Lend; nop; .Lend:", 1 + 1 + 2, 0, 1},
    {"", "", "lw x7, 0(x5); loop x7+1, .Lend; nop; .Lend:", 1 + 1 + 1 + 1, 0, 0, 3},

    /* The bus gives 16 bytes a cycle, from 4 cycles after a seek. */
    {"", "", "bus.seek x5+64; vmov v1, bus.i8", 2, 0, 0, 3},
    {"", "", "bus.seek x5+64; nop; nop; vmov v1, bus.i8", 4, 0, 0, 1},
    {"", "", "bus.seek x5; vdot v0, v4.i8, v8.i8, 48; vdot v0, i8[x0], bus.i8, 16", 1, 4},
    {"bus_width=8", "", "vdot v0, i8[x0], bus.i8, 64", 0, 4, 0, 4},
    {"bus_width=8", "", "vdot v0, i16[x0], bus.i8, 64; vrq v1, v1, bus.i32", 1, 8, 0, 1},
    {"bus_restart_cycles=9", "", "bus.seek x5; vmov v1, bus.i8", 2, 0, 0, 8},

    /* Division, the square root and the exponential hold 16, and the other functions longer. */
    {"", "", "div x7, x5, x5; add x7, x7, x7", 16 + 1},
    {"", "", "vdiv v1, v1, v2, 0; vsqrt v1, v1, 0; vlog v1, v1; vexp v1, v1, 0; vsin v1, v1;"
             "vcos v1, v1", 3 * 16 + 25 + 2 * 18},

    /* The scalar core's reads are usable after 4. Only OCM's wait is data_ocm. */
    {"", "", "lw x7, 0(x5); add x7, x7, x7", 2, 0, 0, 3},
    {"", "", "sw x5, 0(x5); sw x5, 4(x5); lw x7, 0(x5)", 3},
    {"", "", "lw x7, 0(x5); nop; mul x8, x5, x5; add x7, x7, x8", 3 + 1 + 1, 0, 0, 1},
    {"", "", "vread x7, v1, x0; add x7, x7, x7", 4 + 1},
    {"", "", "vany x7; add x7, x7, x7", 4 + 1},

    /* A taken branch or a jump holds 4. */
    {"", "", "bne x0, x0, .Lnext; .Lnext:", 1},
    {"", "", "beq x0, x0, .Lnext; nop; .Lnext:", 4},
    {"", "", "jal ra, .Lcall; j .Lnext; .Lcall: ret; .Lnext:", 3 * 4},
    {"", "li x7, 10", ".Lagain: addi x7, x7, -1; bnez x7, .Lagain", 10 * 2 + 9 * 3},
    {"branch_cycles=2", "", "j .Lnext; .Lnext:", 2},

    /* Going round a hardware loop and post-incrementing are free. Skipping one is a branch. */
    {"", "", "loop 100, .Lend; vload v1, i8[x7]+=1; .Lend:", 1, 0, 100},
    {"", "", "loop 3, .Lend; loop 5, .Lend; nop; .Lend:", 1 + 3 * (1 + 5)},
    {"", "", "loop 2, .Lend; loop 0, .Lend; nop; .Lend:", 1 + 2 * 4},
    {"", "", "loop 2, .Lend; jal ra, .Lcall; .Lend: j .Lnext; .Lcall: ret; .Lnext:", 1 + 2 * 8 + 4},

    /* Array DMA: 16 to start, then a piece of up to 4 bytes a cycle on each row's lane. */
    {IDEAL, LOAD(64, 64, PE), LOAD_AND_WAIT, 2, 0, 0, 16 + 8 * 16},
    {IDEAL, LOAD(64, 8, PE), LOAD_AND_WAIT, 2, 0, 0, 16 + 8 * 16},
    {IDEAL, LOAD(64, 8, 8 * PE), LOAD_AND_WAIT, 2, 0, 0, 16 + 16},
    {IDEAL, LOAD(1, 64, PE), LOAD_AND_WAIT, 2, 0, 0, 16 + 8},
    {IDEAL, LOAD(5, 11, PE), LOAD_AND_WAIT, 2, 0, 0, 16 + 8 * 2},
    {IDEAL, LOAD(0, 1, 0), LOAD_AND_WAIT, 2, 0, 0, 16},
    {IDEAL, LOAD(64, 64, PE), "dma.fill load, x0, x0; dma.wait load, 0", 2, 0, 0, 16 + 128},
    {IDEAL " pe_rows=16 pe_cols=16", LOAD(64, 256, PE), LOAD_AND_WAIT, 2, 0, 0, 16 + 16 * 16},
    {IDEAL " array_dma_piece_cycles=2", LOAD(64, 64, PE), LOAD_AND_WAIT, 2, 0, 0, 16 + 2 * 128},
    {IDEAL, STORE_ALL, "dma.start store, x0, x7; dma.wait store, 0", 2, 0, 0, 16 + 8 * 4},
    /* It overlaps the pipeline, which has its own LRM port, and the other engine. */
    {IDEAL, LOAD(64, 64, PE), "dma.start load, x5, x0; vdot v0, i8[x0+64], bus.i8, 1600;"
                           "dma.wait load, 0", 2, 100, 0, 144 - 100},
    {IDEAL, LOAD(64, 64, PE) ";" STORE_ALL, "dma.start load, x5, x0; dma.start store, x8, x7;"
                                         "dma.wait store, 0; dma.wait load, 0", 4, 0, 0, 144 - 2},
    /* One engine's transfers run in turn. The ninth waits for the first, which ends 144 after the
     * second was issued. */
    {IDEAL, LOAD(64, 64, PE), "dma.start load, x5, x0; dma.start load, x5, x0; dma.wait load, 1",
     3, 0, 0, 144 - 1},
    {IDEAL, LOAD(64, 64, PE), "dma.start load, x5, x0;" LOAD_AND_WAIT, 3, 0, 0, 2 * 144 - 1},
    {IDEAL, LOAD(64, 64, PE), "loop 8, .Lend; dma.start load, x5, x0; .Lend:", 1 + 8},
    {IDEAL, LOAD(64, 64, PE), "loop 9, .Lend; dma.start load, x5, x0; .Lend:", 1 + 9, 0, 0, 144 - 7},

    /* Real banks. A lane asks for a line two cycles before it needs it, and a loser asks again. */
    {"", ROWS(16, 16), LOAD_AND_WAIT, 2, 0, 0, 16 + 4},
    {"", ROWS(16, 256), LOAD_AND_WAIT, 2, 0, 0, 16 + 4 + 7},
    {"", ROWS(16, 0), LOAD_AND_WAIT, 2, 0, 0, 16 + 4 + 7},
    {"ocm_banks=32", ROWS(16, 256), LOAD_AND_WAIT, 2, 0, 0, 16 + 4 + 3},
    {"ocm_banks=17", ROWS(16, 256), LOAD_AND_WAIT, 2, 0, 0, 16 + 4},
    {"", LOAD(1, 64, PE), LOAD_AND_WAIT, 2, 0, 0, 16 + 64},
    {"", LOAD(1, 64, PE), "dma.fill load, x0, x0; dma.wait load, 0", 2, 0, 0, 16 + 8},
    {"", LOAD(4, 1, 0) "; addi x5, x5, 14", LOAD_AND_WAIT, 2, 0, 0, 16 + 2},
    {"", STORE_ALL "; dma.set store, count1, 8; dma.set store, source_stride1, 8 * PE;"
         "dma.set store, target_stride1, 256", "dma.start store, x0, x7; dma.wait store, 0",
     2, 0, 0, 16 + 4 + 7},
    /* The bus goes before the scalar core and before a lane. */
    {"", "", "bus.seek x5; lw x7, 16(x5)", 2, 0, 0, 1},
    {"", "", "bus.seek x5; sw x5, 14(x5)", 2, 0, 0, 1},
    {"", "", "bus.seek x5; lw x7, 32(x5)", 2},
    {"", LOAD(4, 1, 0), "dma.start load, x5, x0; loop 12, .Lend; nop; .Lend: bus.seek x5;"
                        "dma.wait load, 0", 16, 0, 0, 3 + 1},
    {"", LOAD(4, 1, 0), "dma.start load, x5, x0; loop 12, .Lend; nop; .Lend: bus.seek x5+16;"
                        "dma.wait load, 0", 16, 0, 0, 3},
    /* In one bank of one LRM, a load goes before a store. */
    {"", WORD_EACH_WAY(32), LOAD_THEN_STORE, 4, 0, 0, 17 + 1},
    {"", WORD_EACH_WAY(36), LOAD_THEN_STORE, 4, 0, 0, 17},

    /* External DMA: 100 to start, then 8 bytes a cycle, and at least 32 bytes a run. */
    {"", "dma.set read, bytes, 4096", READ_AND_WAIT, 2, 0, 0, 0, 100 + 512},
    {"", "dma.set read, bytes, 33", READ_AND_WAIT, 2, 0, 0, 0, 100 + 5},
    {"", "dma.set read, bytes, 1; dma.set read, count1, 5; dma.set read, count2, 3;"
         "dma.set read, count3, 2", READ_AND_WAIT, 2, 0, 0, 0, 100 + 30 * 4},
    {"clock_freq_ghz=2", "dma.set read, bytes, 4096", READ_AND_WAIT, 2, 0, 0, 0, 100 + 1024},
    {"ext_wr_bw=3GBps", "dma.set write, bytes, 1000", "dma.start write, x5, x6; dma.wait write, 0",
     2, 0, 0, 0, 100 + 334},
    {"", "dma.set read, bytes, 800; dma.set write, bytes, 800; dma.set write, source, 800;"
         "dma.set write, target, 800",
     "dma.start read, x6, x5; dma.start write, x5, x6; dma.wait write, 0; dma.wait read, 0",
     4, 0, 0, 0, 200},

    /* A cache miss is 100 and 4 kB at 8 a cycle. A line stays until two others take its set. */
    {"", "", "j .Lfar; .zero 4096; .Lfar: nop", 4 + 1, 0, 0, 0, 612},
    {"", "", "loop 3, .Lend; jal ra, .Lb; .Lend: j .Lnext; .zero 131072; .Lb: ret; .Lnext: nop",
     1 + 3 * 8 + 4 + 1, 0, 0, 0, 612},
    {"", "", "loop 3, .Lend; j .Lb; .Lback: nop; .Lend: j .Lnext; .zero 131072; .Lb: j .Lc;"
             ".zero 131072; .Lc: j .Lback; .Lnext: nop", 1 + 3 * 13 + 4 + 1, 0, 0, 0, 9 * 612},
    {"icache_line_size=1kB icache_miss_cycles=7", "", "j .Lfar; .zero 1024; .Lfar: nop",
     4 + 1, 0, 0, 0, 7 + 128},
    /* The line shares the link with the read engine. */
    {"", "dma.set read, bytes, 8192", "dma.start read, x6, x5; j .Lfar; .zero 4096; .Lfar:"
         "dma.wait read, 0", 1 + 4 + 1, 0, 0, 0, 100 + 1024 + 512 - 4},

    {"", "", "barrier", 1, 0, 0, 0, 99},
};
/* clang-format on */

/* Lines parted by ';', which end in the data and have no exit. The caller frees them. */
static inline char *case_source(const Case *one) {
    return g_strdup_printf(COMMON "%s; region timed; %s; region after; .data; room: .zero 8192",
                           one->set_up, one->timed);
}

#endif
