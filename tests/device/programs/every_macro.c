/* Every macro of the device header. The comment after each is a pattern for its disassembly. */
#include <gpnpu_device.h>

volatile int32_t sink;

int main(void) {
    int32_t x = sink;
    /* clang-format off */
    gpnpu_region(3, "all of them"); /* region "all of them" */
    sink = gpnpu_core(); /* core * */
    gpnpu_barrier(); /* barrier */
    gpnpu_dma_set(GPNPU_WRITE, GPNPU_TARGET_STRIDE3, 0); /* dma.set write, target_stride3, * */
    gpnpu_dma_set(GPNPU_LOAD, GPNPU_PATTERN, x); /* dma.set load, pattern, * */
    gpnpu_dma_start(GPNPU_STORE, x, &sink); /* dma.start store, *, * */
    gpnpu_dma_fill(GPNPU_READ, 0, &sink); /* dma.fill read, *, * */
    gpnpu_dma_wait(GPNPU_READ, 7); /* dma.wait read, 7 */
    gpnpu_bus_seek(&sink); /* bus.seek * */
    gpnpu_binary(GPNPU_VADD, 1, 2, GPNPU_V(31)); /* long vadd v1, v2, v31 */
    gpnpu_binary(GPNPU_VSUB, 31, 30, GPNPU_X(x)); /* long vsub v31, v30, * */
    gpnpu_binary(GPNPU_VAND, 1, 2, GPNPU_BUS(GPNPU_U16)); /* long vand v1, v2, bus.u16 */
    gpnpu_binary(GPNPU_VOR, 1, 2, GPNPU_CONSTANT(-1000)); /* vor v1, v2, -1000 */
    gpnpu_binary(GPNPU_VXOR, 1, 2, GPNPU_LRM(GPNPU_I32, x)); /* vxor v1, v2, i32[*] */
    gpnpu_binary(GPNPU_VMIN + GPNPU_PREDICATED, 1, 2, GPNPU_V(3)); /* long vmin.p v1, v2, v3 */
    gpnpu_binary(GPNPU_VMAX, 1, 2, GPNPU_V(3)); /* long vmax v1, v2, v3 */
    gpnpu_binary(GPNPU_VSLL, 1, 2, GPNPU_V(3)); /* long vsll v1, v2, v3 */
    gpnpu_binary(GPNPU_VSRL, 1, 2, GPNPU_V(3)); /* long vsrl v1, v2, v3 */
    gpnpu_binary(GPNPU_VSRA, 1, 2, GPNPU_V(3)); /* long vsra v1, v2, v3 */
    gpnpu_binary(GPNPU_VSLT, 1, 2, GPNPU_V(3)); /* long vslt v1, v2, v3 */
    gpnpu_binary(GPNPU_VSEQ, 1, 2, GPNPU_V(3)); /* long vseq v1, v2, v3 */
    gpnpu_binary(GPNPU_VSEL, 1, 2, GPNPU_V(3)); /* long vsel v1, v2, v3 */
    gpnpu_binary(GPNPU_VMUL, 1, 2, GPNPU_V(3)); /* long vmul v1, v2, v3 */
    gpnpu_binary_shifted(GPNPU_VFMUL, 1, 2, GPNPU_V(3), 63); /* vfmul v1, v2, v3, 63 */
    gpnpu_binary_shifted(GPNPU_VDIV, 1, 2, GPNPU_V(3), 8); /* vdiv v1, v2, v3, 8 */
    gpnpu_compare(GPNPU_VPLT, 2, GPNPU_V(3)); /* long vplt v2, v3 */
    gpnpu_compare(GPNPU_VPEQ, 2, GPNPU_V(3)); /* long vpeq v2, v3 */
    gpnpu_unary(GPNPU_VMOV, 1, GPNPU_V(3)); /* long vmov v1, v3 */
    gpnpu_unary(GPNPU_VCLZ, 1, GPNPU_V(3)); /* long vclz v1, v3 */
    gpnpu_unary_shifted(GPNPU_VSQRT, 1, GPNPU_V(3), 16); /* vsqrt v1, v3, 16 */
    gpnpu_unary(GPNPU_VLOG, 1, GPNPU_V(3)); /* long vlog v1, v3 */
    gpnpu_unary_shifted(GPNPU_VEXP, 1, GPNPU_V(3), 24); /* vexp v1, v3, 24 */
    gpnpu_unary(GPNPU_VSIN, 1, GPNPU_V(3)); /* long vsin v1, v3 */
    gpnpu_unary(GPNPU_VCOS, 1, GPNPU_V(3)); /* long vcos v1, v3 */
    gpnpu_binary(GPNPU_VRQ, 1, 2, GPNPU_BUS(GPNPU_I32)); /* long vrq v1, v2, bus.i32 */
    gpnpu_binary(GPNPU_VRQ_WIDE, 1, 2, GPNPU_V(4)); /* long vrq.wide v1, v2, v4 */
    gpnpu_binary(GPNPU_VRQ_EVEN, 1, 2, GPNPU_V(4)); /* vrq.even v1, v2, v4 */
    gpnpu_binary(GPNPU_VRQ_WIDE_EVEN, 1, 2, GPNPU_V(4)); /* vrq.wide.even v1, v2, v4 */
    gpnpu_vbounds(-128, 127); /* vbounds *, * */
    gpnpu_mac_bus(GPNPU_VMAC, 5, GPNPU_U16, x, GPNPU_I16, 4095); /* vmac v5, u16[*], bus.i16, 4095 */
    gpnpu_mac_registers(GPNPU_VDOT, 5, GPNPU_I8, x, GPNPU_U8, 8, 65); /* vdot v5, i8[*], v8.u8, 65 */
    gpnpu_vload(4, GPNPU_I32, x, 3); /* vload v4, i32[*], 3 */
    gpnpu_vstore(GPNPU_I16, x, 4, 1); /* long vstore i16[*], v4 */
    gpnpu_vload_indexed(4, GPNPU_U8, x, 9); /* vload v4, u8[*+v9] */
    gpnpu_vstore_indexed(GPNPU_U8, x, 9, 4); /* vstore u8[*+v9], v4 */
    gpnpu_neighbour(GPNPU_VNORTH, 1, 2); /* vnorth v1, v2 */
    gpnpu_neighbour(GPNPU_VSOUTH, 1, 2); /* vsouth v1, v2 */
    gpnpu_neighbour(GPNPU_VEAST, 1, 2); /* veast v1, v2 */
    gpnpu_neighbour(GPNPU_VWEST + GPNPU_PREDICATED, 1, 2); /* vwest.p v1, v2 */
    gpnpu_vid(6); /* vid v6 */
    sink = gpnpu_vread(6, x); /* vread *, v6, * */
    sink = gpnpu_vany(); /* vany * */
    /* clang-format on */
    return 0;
}
