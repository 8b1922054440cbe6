# y = max(3 * x - 10, 0) for 256 integers, four on each of the 64 PEs.
#
#     gpnpu asm scale.s -o scale.elf && gpnpu run scale.elf x.npy

.input  {"name": "x", "shape": [256], "type": "i32", "address": "x"}
.output {"name": "y", "shape": [256], "type": "i32", "address": "y"}

.equ BYTES, 256 * 4
.equ SHARE, BYTES / 64                  # of one PE

    region fetch
    li a0, OCM
    la a1, x                            # a run starts with its inputs in external memory
    dma.set read, bytes, BYTES
    dma.start read, a1, a0

    dma.set load, bytes, SHARE          # while that runs, describe the next step:
    dma.set load, count1, 64            # 64 runs, each for the next PE
    dma.set load, source_stride1, SHARE
    dma.set load, target_stride1, PE
    dma.wait read, 0                    # leave this out, and the simulator reports the race
    dma.start load, a0, zero
    dma.wait load, 0

    region compute
    li t0, 0                            # an address in every PE's LRM
    loop 4, next
    vload v0, i32[t0]
    vmul v0, v0, 3
    vsub v0, v0, 10
    vmax v0, v0, 0
    vstore i32[t0]+=4, v0
next:

    region deliver
    dma.set store, bytes, SHARE
    dma.set store, count1, 64
    dma.set store, source_stride1, PE
    dma.set store, target_stride1, SHARE
    dma.start store, zero, a0
    la a1, y
    dma.set write, bytes, BYTES
    dma.wait store, 0
    dma.start write, a0, a1
    dma.wait write, 0

    li a0, 0                            # exit with status 0
    li a7, 93
    ecall

.data
x:  .zero BYTES
y:  .zero BYTES
