/* A stream, in assembly, for the tests of each engine. */
#ifndef TESTS_SUPPORT_COUNTER_H
#define TESTS_SUPPORT_COUNTER_H

/* `sum`, in OCM, gains each `x`. The first PE counts the steps in its LRM, and `report` has that
 * count and what x9 and v9 held at the warm entry. */
#define COUNTER_STREAM                                                                             \
    ".program {\"warm_entry\":\"warm\"};"                                                          \
    ".input {\"name\":\"x\",\"shape\":[],\"type\":\"i32\",\"whole\":true,\"address\":\"x\"};"      \
    ".input {\"name\":\"sum\",\"shape\":[],\"type\":\"i32\",\"whole\":true,\"address\":\"sum\"};"  \
    ".output {\"name\":\"report\",\"shape\":[3],\"type\":\"i32\",\"address\":\"report\"};"         \
    ".output "                                                                                     \
    "{\"name\":\"next\",\"shape\":[],\"type\":\"i32\",\"whole\":true,\"address\":\"sum\"};"        \
    ".feed {\"output\":1,\"input\":1,\"address\":\"OCM\"};"                                        \
    "li x5, OCM; la x6, sum; dma.set read, bytes, 4; dma.start read, x6, x5; dma.wait read, 0;"    \
    "vmov v1, 0; vstore i32[x0], v1;"                                                              \
    "warm: li x5, OCM; la x6, x; addi x7, x5, 16; dma.set read, bytes, 4; dma.start read, x6, x7;" \
    "dma.wait read, 0; lw x10, 0(x5); lw x11, 16(x5); add x10, x10, x11; sw x10, 0(x5);"           \
    "vload v1, i32[x0]; vadd v1, v1, 1; vstore i32[x0], v1; vstore i32[x0+4], v9;"                 \
    "addi x7, x5, 32; dma.set store, bytes, 8; dma.start store, x0, x7; dma.wait store, 0;"        \
    "sw x9, 40(x5); la x6, report; dma.set write, bytes, 12; dma.start write, x7, x6;"             \
    "li x9, 77; vmov v9, 55; li a7, 93; li a0, 0; ecall;"                                          \
    ".data; x: .zero 16; sum: .zero 16; report: .zero 16"

#endif
