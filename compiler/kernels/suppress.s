# Greedy non-maximum suppression, on the control core: how much there is to do depends on the data.
# suppress.c defines the capitals, and the three load_... mnemonics.
#
# For each batch it lists the live boxes. For each class it then makes a heap of those that score
# above the floor, and takes them from it, best first, until enough have been kept.
#
#   t1 boxes    t2 scores of the class    s0 live flags    s1 next result    a0 scratch
#   s2 how many boxes are listed          s3 bytes in the heap
#   s4 the end of the kept boxes          s5 the position of the class's first score
#   a1..a4 the ends of the box at hand, low then high      a5, a6 its area, low word first
#
# A box is known by the offset of its scores. An entry of the heap is a score and such an offset.

.equ FIRST_RESULT, 0                    # the scratch begins with these three words
.equ BATCHES_LEFT, 4
.equ CLASSES_LEFT, 8
.equ HEAP, 8                            # entry k, from 1 on, is at HEAP + 8 * k
.equ LIST, HEAP + 8 * (BOXES + 2)
.equ KEPT, LIST + 4 * (BOXES + 2)
.equ KEPT_BYTES, 24                     # a1..a6
.equ ROW_BYTES, CLASSES * SCORE_BYTES

    sw s1, FIRST_RESULT(a0)
    sw zero, 0(s1)
    li t0, BATCHES
    sw t0, BATCHES_LEFT(a0)
    li s5, 0

.Lbatch:
    li s6, LIST
    add s6, s6, a0
    mv t4, s6
    li t0, -ROW_BYTES
    li t5, ROW_BYTES
    li t6, LIVE_ZERO
    li t3, BOXES
    loop t3, .Llisted
    load_live t3, 0(s0)
    add t0, t0, t5
    addi s0, s0, LIVE_BYTES
    blt t6, t3, .Llist                  # seldom taken
.Llisted:
    sw zero, 0(t4)                      # the loop below reads two ahead
    sw zero, 4(t4)
    sub s2, t4, s6
    srli s2, s2, 2
    li t0, CLASSES
    sw t0, CLASSES_LEFT(a0)

.Lclass:
    lw t0, 0(s6)
    lw a1, 4(s6)
    li t5, LEAST_SCORE
    mv t4, a0
    mv t6, s6
    add t0, t2, t0
    loop s2, .Lgathered
    load_score t3, 0(t0)
    add t0, t2, a1
    lw a1, 8(t6)
    addi t6, t6, 4
    bge t3, t5, .Lgather                # seldom taken
.Lgathered:
    sub s3, t4, a0
    beqz s3, .Lnext_class
    li s4, KEPT
    add s4, s4, a0
    srli s7, s3, 4
    slli s7, s7, 3
.Lheapify:
    beqz s7, .Lcandidate
    mv t0, s7
    jal gp, .Lsift
    addi s7, s7, -8
    j .Lheapify

.Lcandidate:
    lw s7, HEAP + 12(a0)
    add t0, a0, s3
    lw t3, HEAP(t0)
    lw t4, HEAP + 4(t0)
    addi s3, s3, -8
    li t0, 8
    sw t3, HEAP + 8(a0)
    sw t4, HEAP + 12(a0)
    jal gp, .Lsift

    li t0, ROW_BYTES
    divu t0, s7, t0
    slli t0, t0, 2 + CORNER_SHIFT
    add t0, t0, t1
    load_corner a1, 0(t0)
    load_corner a3, 2 << CORNER_SHIFT(t0)
    load_corner a2, 1 << CORNER_SHIFT(t0)
    load_corner a4, 3 << CORNER_SHIFT(t0)
    ble a1, a3, .Lrows_in_order
    mv t0, a1
    mv a1, a3
    mv a3, t0
.Lrows_in_order:
    ble a2, a4, .Lcolumns_in_order
    mv t0, a2
    mv a2, a4
    mv a4, t0
.Lcolumns_in_order:
    sub t3, a3, a1
    sub t4, a4, a2
    mul a5, t3, t4
    mulhu a6, t3, t4

    li a7, KEPT - KEPT_BYTES
    add a7, a7, a0
.Lnext_kept:
    addi a7, a7, KEPT_BYTES
    beq a7, s4, .Lkeep
    lw t3, 0(a7)
    lw t5, 8(a7)
    lw t4, 4(a7)
    lw t6, 12(a7)
    bge t3, a3, .Lnext_kept             # most pairs lie apart
    bge a1, t5, .Lnext_kept
    bge t4, a4, .Lnext_kept
    bge a2, t6, .Lnext_kept
    bge t3, a1, .Ltop
    mv t3, a1
.Ltop:
    bge t4, a2, .Lleft
    mv t4, a2
.Lleft:
    ble t5, a3, .Lbottom
    mv t5, a3
.Lbottom:
    ble t6, a4, .Lright
    mv t6, a4
.Lright:
    sub t3, t5, t3
    sub t4, t6, t4
    lw t5, 16(a7)
    lw t6, 20(a7)
    mul s8, t3, t4                      # s8, s9: the area that they share
    mulhu s9, t3, t4
    add t5, t5, a5                      # t5, t6: the sum of their areas
    sltu t0, t5, a5
    add t6, t6, a6
    add t6, t6, t0
    li t0, SHARE                        # t5, t6: what they may share
    mulhu t3, t5, t0
    mul t5, t6, t0
    mulhu t6, t6, t0
    add t5, t5, t3
    sltu t0, t5, t3
    add t6, t6, t0
    bltu s9, t6, .Lnext_kept
    bltu t6, s9, .Ljudged
    bgeu t5, s8, .Lnext_kept
    j .Ljudged

.Lkeep:
    sw a1, 0(s4)
    sw a2, 4(s4)
    sw a3, 8(s4)
    sw a4, 12(s4)
    sw a5, 16(s4)
    sw a6, 20(s4)
    addi s4, s4, KEPT_BYTES
    srli t0, s7, SCORE_BYTES / 2
    add t0, t0, s5
    sw t0, 0(s1)
    addi s1, s1, 4
    li t0, KEPT + MOST * KEPT_BYTES
    add t0, t0, a0
    beq s4, t0, .Lnext_class
.Ljudged:
    bnez s3, .Lcandidate

.Lnext_class:
    lw t0, CLASSES_LEFT(a0)
    addi t2, t2, SCORE_BYTES
    addi s5, s5, 1
    addi t0, t0, -1
    sw t0, CLASSES_LEFT(a0)
    bnez t0, .Lclass

    li t0, (BOXES - 1) * ROW_BYTES
    add t2, t2, t0
    li t0, (BOXES - 1) * CLASSES
    add s5, s5, t0
    li t0, BOXES << (2 + CORNER_SHIFT)
    add t1, t1, t0
    lw t0, BATCHES_LEFT(a0)
    addi t0, t0, -1
    sw t0, BATCHES_LEFT(a0)
    bnez t0, .Lbatch

    lw t0, FIRST_RESULT(a0)             # the first result fills the rest, and the count follows
    sub t3, s1, t0
    lw t0, 0(t0)
    srli t3, t3, 2
    li t4, RESULTS
    sub t4, t4, t3
    loop t4, .Lfilled
    sw t0, 0(s1)
    addi s1, s1, 4
.Lfilled:
    sw t3, 0(s1)
    j .Ldone

.Llist:
    sw t0, 0(t4)
    addi t4, t4, 4
    j .Llisted                          # which turns the loop

.Lgather:
    lw a2, -4(t6)
    addi t4, t4, 8
    sw t3, HEAP(t4)
    sw a2, HEAP + 4(t4)
    j .Lgathered                        # likewise

# Sinks the heap's entry at byte t0, which is held in a1 and a2, below every better one. Of equal
# scores, the earlier box is the better. Returns to gp.
.Lsift:
    add t5, a0, t0
    lw a1, HEAP(t5)
    lw a2, HEAP + 4(t5)
.Lsink:
    slli t0, t0, 1
    bgtu t0, s3, .Lsettled
    add t6, a0, t0
    lw t3, HEAP(t6)
    lw t4, HEAP + 4(t6)
    beq t0, s3, .Lchosen
    lw a3, HEAP + 8(t6)
    lw a4, HEAP + 12(t6)
    blt a3, t3, .Lchosen
    bgt a3, t3, .Lsecond
    bgtu a4, t4, .Lchosen
.Lsecond:
    mv t3, a3
    mv t4, a4
    addi t0, t0, 8
.Lchosen:
    blt t3, a1, .Lsettled
    bgt t3, a1, .Lraise
    bgtu t4, a2, .Lsettled
.Lraise:
    sw t3, HEAP(t5)
    sw t4, HEAP + 4(t5)
    add t5, a0, t0
    j .Lsink
.Lsettled:
    sw a1, HEAP(t5)
    sw a2, HEAP + 4(t5)
    jr gp

.Ldone:
