# A small program with something in every counter, for the tests of the profile. It copies its input
# through OCM and LRM to its output, and in between repeats a MAC 10 + x[0] times, so that its
# cycles depend on its input. Every core works, and core 0 alone writes the output.
.input {"name":"x","shape":[256],"type":"i8","address":"x","range_low":-32,"range_high":19}
.output {"name":"y","shape":[256],"type":"i8","address":"y"}
.region {"name":"fetch","array_load_bytes":256,"external_read_bytes":256,"lrm_bytes":4,"ocm_bytes":256}
.region {"name":"multiply","nodes":["Conv_1","Relu_2"],"kernel":"product","useful_macs":20480,"products":40960,"alu_operations":640,"lrm_bytes":1024,"ocm_bytes":1048576}
.region {"name":"store","nodes":["Relu_2"],"alu_operations":64,"array_store_bytes":256,"ocm_bytes":512}

.text
    region fetch
    la x5, x
    li x6, OCM
    dma.set read, bytes, x0+256
    dma.start read, x5, x6
    dma.wait read, 0
    dma.set load, bytes, x0+4
    dma.set load, count1, x0+64
    dma.set load, source_stride1, x0+4
    dma.set load, target_stride1, x0+65536
    dma.start load, x6, x0
    dma.wait load, 0

    region multiply
    lb x7, 0(x6)
    addi x7, x7, 10
again:
    bus.seek x6+0
    vdot v0, i8[x0+0], bus.i8, 64
    vadd v1, v0, 1
    veast v2, v1
    vstore i32[x0+64], v2
    addi x7, x7, -1
    bnez x7, again

    region store
    barrier
    core x8
    bnez x8, done
    addi x9, x6, 256
    dma.set store, bytes, x0+4
    dma.set store, count1, x0+64
    dma.set store, source_stride1, x0+65536
    dma.set store, target_stride1, x0+4
    dma.start store, x0, x9
    dma.wait store, 0
    la x5, y
    dma.set write, bytes, x0+256
    dma.start write, x9, x5
    dma.wait write, 0
done:
    li a0, 0
    li a7, 93
    ecall

.data
x:  .zero 256
y:  .zero 256
