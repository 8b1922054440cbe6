/* For programs that run on the device, built by a stock clang or GCC with start.c and gpnpu.ld
 * (docs/device-programs.md).
 *
 * Those compilers do not know the extension, so each macro puts an instruction's bits together
 * itself. The numbers of v registers, types, counts and shifts must be constant expressions. Any
 * other argument is an ordinary C value, in whatever x register the compiler likes. */
#ifndef GPNPU_DEVICE_H
#define GPNPU_DEVICE_H

#include <stddef.h>
#include <stdint.h>

/* qc-n, which is what a linked program runs on. */
enum { GPNPU_PE_ROWS = 8, GPNPU_PE_COLS = 8, GPNPU_PES = 64, GPNPU_LRM_BYTES = 4096 };

/* To the array DMA, byte `offset` of a PE's LRM is at pe * GPNPU_PE_STRIDE + offset. */
enum { GPNPU_PE_STRIDE = 1 << 16 };

/* Variables are in OCM. One marked with this is in external memory, which only DMA can reach. */
#define GPNPU_EXTERNAL __attribute__((section(".external")))

enum { GPNPU_I8, GPNPU_U8, GPNPU_I16, GPNPU_U16, GPNPU_I32 };

/* The host. */
_Noreturn void gpnpu_exit(int status);
void gpnpu_write(const void *bytes, size_t size);
void gpnpu_print(const char *text);
void gpnpu_print_int(int32_t value);

/* clang-format off */

/* Lets the assembler turn the name of an x register into its number. */
__asm__(".set .Lgpnpu_number, 0\n"
        ".irp name, zero,ra,sp,gp,tp,t0,t1,t2,s0,s1,a0,a1,a2,a3,a4,a5,a6,a7,"
        "s2,s3,s4,s5,s6,s7,s8,s9,s10,s11,t3,t4,t5,t6\n"
        ".set .Lgpnpu_\\name, .Lgpnpu_number\n"
        ".set .Lgpnpu_number, .Lgpnpu_number + 1\n"
        ".endr");

/* Issues `bits`, with the register of `a` at bit 21 and that of `b` at bit 26. */
#define GPNPU_SHORT_(bits, a, b)                                                                   \
    __asm__ volatile(".4byte %0 + (.Lgpnpu_%1 << 21) + (.Lgpnpu_%2 << 26)"                         \
                     : : "i"(bits), "r"(a), "r"(b) : "memory")
#define GPNPU_PLAIN_(bits) __asm__ volatile(".4byte %0" : : "i"(bits) : "memory")
/* Issues 64 bits, with the register of `x` times `place` in the upper word. */
#define GPNPU_LONG_(low, high, x, place)                                                           \
    __asm__ volatile(".4byte %0, %1 + .Lgpnpu_%2 * %3"                                             \
                     : : "i"((int32_t)(0x3FU | (low))), "i"((int32_t)(high)), "r"(x), "i"(place)   \
                     : "memory")
/* Gives the x register that an instruction writes, with the register of `b` times `place`. */
#define GPNPU_RESULT_(bits, b, place) __extension__({                                              \
    int32_t gpnpu_result_;                                                                         \
    __asm__ volatile(".4byte %1 + (.Lgpnpu_%0 << 16) + .Lgpnpu_%2 * %3"                            \
                     : "=r"(gpnpu_result_) : "i"(bits), "r"(b), "i"(place));                       \
    gpnpu_result_; })
#define GPNPU_MISC_(operation) (0x7B | (operation) << 10)

/* Cycles from here on count for region `index`, a number from 1, which is called `name`. */
#define gpnpu_region(index, name)                                                                  \
    __asm__ volatile(".4byte %0\n"                                                                 \
                     ".pushsection .gpnpu.region_names, \"\", @progbits\n"                         \
                     ".asciz \"%1 " name "\"\n"                                                    \
                     ".popsection" : : "i"(GPNPU_MISC_(0) | (index) << 15), "i"(index) : "memory")
#define gpnpu_core() GPNPU_RESULT_(GPNPU_MISC_(1), 0, 0)
#define gpnpu_barrier() GPNPU_PLAIN_(GPNPU_MISC_(2))

/* DMA. An engine keeps its fields from one transfer to the next. */
enum { GPNPU_LOAD, GPNPU_STORE, GPNPU_READ, GPNPU_WRITE };
enum {
    GPNPU_SOURCE, GPNPU_TARGET, GPNPU_BYTES, GPNPU_PATTERN,
    GPNPU_COUNT1, GPNPU_SOURCE_STRIDE1, GPNPU_TARGET_STRIDE1,
    GPNPU_COUNT2, GPNPU_SOURCE_STRIDE2, GPNPU_TARGET_STRIDE2,
    GPNPU_COUNT3, GPNPU_SOURCE_STRIDE3, GPNPU_TARGET_STRIDE3,
};
#define gpnpu_dma_set(engine, field, value)                                                        \
    __asm__ volatile(".4byte %0 + (.Lgpnpu_%1 << 21)"                                              \
                     : : "i"(GPNPU_MISC_(14) | (engine) << 7 | (field) << 16),                     \
                         "r"(gpnpu_in_register_((intptr_t)(value))))
#define gpnpu_dma_start(engine, from, to) GPNPU_SHORT_(GPNPU_MISC_(3) | (engine) << 7, from, to)
#define gpnpu_dma_fill(engine, from, to) GPNPU_SHORT_(GPNPU_MISC_(4) | (engine) << 7, from, to)
#define gpnpu_dma_wait(engine, unfinished)                                                         \
    GPNPU_PLAIN_(GPNPU_MISC_(5) | (engine) << 7 | (unfinished) << 16)
#define gpnpu_bus_seek(address)                                                                    \
    __asm__ volatile(".4byte %0 + (.Lgpnpu_%1 << 21)"                                              \
                     : : "i"(GPNPU_MISC_(15)), "r"(address) : "memory")

/* Hides a constant from the compiler, which might give x0 for 0: that form of dma.set has none. */
static inline intptr_t gpnpu_in_register_(intptr_t value) {
    __asm__("" : "+r"(value));
    return value;
}

/* The last operand of an ALU instruction: its form, upper word, x value, and that value's place. */
#define GPNPU_V(number) 0, (number), 0, 0
#define GPNPU_X(value) 1, 0, (value), 1
#define GPNPU_BUS(type) 2, (type), 0, 0
#define GPNPU_CONSTANT(value) 3, (value), 0, 0
#define GPNPU_LRM(type, address) 4, (type) << 22, (address), 1 << 16

/* Add GPNPU_PREDICATED to an operation, and only PEs whose predicate is set write. */
enum {
    GPNPU_VADD, GPNPU_VSUB, GPNPU_VAND, GPNPU_VOR, GPNPU_VXOR, GPNPU_VMIN, GPNPU_VMAX, GPNPU_VSLL,
    GPNPU_VSRL, GPNPU_VSRA, GPNPU_VSLT, GPNPU_VSEQ, GPNPU_VSEL, GPNPU_VMUL, GPNPU_VFMUL,
    GPNPU_VDIV, GPNPU_VPLT, GPNPU_VPEQ, GPNPU_VMOV, GPNPU_VCLZ, GPNPU_VSQRT, GPNPU_VLOG,
    GPNPU_VEXP, GPNPU_VSIN, GPNPU_VCOS, GPNPU_VRQ, GPNPU_VRQ_WIDE, GPNPU_PREDICATED = 32,
    GPNPU_VRQ_EVEN = GPNPU_VRQ | 1 << 16, GPNPU_VRQ_WIDE_EVEN,
};
#define GPNPU_ALU_(operation, d, a, shift, form, high, x, place)                                   \
    GPNPU_LONG_((form) << 7 | (operation) << 10 | (d) << 16 | (a) << 21 | (uint32_t)(shift) << 26, \
                high, x, place)
#define gpnpu_binary(operation, d, a, b) GPNPU_ALU_(operation, d, a, 0, b)
#define gpnpu_binary_shifted(operation, d, a, b, shift) GPNPU_ALU_(operation, d, a, shift, b)
#define gpnpu_unary(operation, d, b) GPNPU_ALU_(operation, d, 0, 0, b)
#define gpnpu_unary_shifted(operation, d, b, shift) GPNPU_ALU_(operation, d, 0, shift, b)
#define gpnpu_compare(operation, a, b) GPNPU_ALU_(operation, 0, a, 0, b)
#define gpnpu_vbounds(low, high) GPNPU_SHORT_(GPNPU_MISC_(6), low, high)

/* v[d] (+)= the dot product of `count` elements of LRM at `address` with the bus, or with the
 * registers from v[b] on. */
enum { GPNPU_VMAC = 28, GPNPU_VDOT };
#define GPNPU_MAC_(operation, form, d, lrm_type, address, b_type, b, count)                        \
    GPNPU_LONG_((form) << 7 | (operation) << 10 | (d) << 16 | (b) << 21 | ((count) & 63U) << 26,   \
                (lrm_type) << 22 | (b_type) << 24 | (uint32_t)(count) >> 6 << 26, address, 1 << 16)
#define gpnpu_mac_bus(operation, d, lrm_type, address, bus_type, count)                            \
    GPNPU_MAC_(operation, 0, d, lrm_type, address, bus_type, 0, count)
#define gpnpu_mac_registers(operation, d, lrm_type, address, b_type, b, count)                     \
    GPNPU_MAC_(operation, 1, d, lrm_type, address, b_type, b, count)

/* `count` is 1, or up to 4 registers of GPNPU_I32. With _indexed, each PE adds its v[index]. */
#define GPNPU_ACCESS_(operation, v, type, address, count, per_pe, index)                           \
    GPNPU_LONG_((operation) << 10 | (v) << 16 | (index) << 21 | (count) << 26,                     \
                (type) << 22 | (per_pe) << 25, address, 1 << 16)
#define gpnpu_vload(d, type, address, count) GPNPU_ACCESS_(30, d, type, address, count, 0, 0)
#define gpnpu_vstore(type, address, a, count) GPNPU_ACCESS_(31, a, type, address, count, 0, 0)
#define gpnpu_vload_indexed(d, type, address, index) GPNPU_ACCESS_(30, d, type, address, 1, 1, index)
#define gpnpu_vstore_indexed(type, address, index, a) GPNPU_ACCESS_(31, a, type, address, 1, 1, index)

/* v[d] = v[a] of a neighbour, or 0 at the edge. */
enum { GPNPU_VNORTH = 7, GPNPU_VSOUTH, GPNPU_VEAST, GPNPU_VWEST };
#define gpnpu_neighbour(direction, d, a) GPNPU_PLAIN_(GPNPU_MISC_(direction) | (d) << 16 | (a) << 21)
#define gpnpu_vid(d) GPNPU_PLAIN_(GPNPU_MISC_(11) | (d) << 16)
#define gpnpu_vread(a, pe) GPNPU_RESULT_(GPNPU_MISC_(12) | (a) << 21, pe, 1 << 26)
#define gpnpu_vany() GPNPU_RESULT_(GPNPU_MISC_(13), 0, 0)

/* clang-format on */

#endif
