/* Lays a C program out for qc-n. Code runs from external memory. Constants and variables are stored
 * there and live in OCM, where start.c copies them; the stack grows down from the top of OCM. */
OUTPUT_ARCH(riscv)
ENTRY(_start)

MEMORY {
    ocm : ORIGIN = 0x10000000, LENGTH = 4M
    external : ORIGIN = 0x40000000, LENGTH = 1024M
}

PHDRS {
    code PT_LOAD FLAGS(5);
    variables PT_LOAD FLAGS(6);
    buffers PT_LOAD FLAGS(6);
}

SECTIONS {
    .text : {
        KEEP(*(.text.entry))
        *(.text .text.*)
        . = ALIGN(64);
    } > external :code

    .data : {
        gpnpu_data_start = .;
        /* So that the section is never empty, which linkers treat differently. */
        LONG(0)
        *(.rodata .rodata.* .srodata .srodata.* .data .data.* .sdata .sdata.*)
        . = ALIGN(64);
        gpnpu_data_end = .;
    } > ocm AT> external :variables
    gpnpu_data_image = LOADADDR(.data);

    .bss (NOLOAD) : {
        *(.sbss .sbss.* .bss .bss.* COMMON)
        gpnpu_zeros_end = .;
    } > ocm :NONE

    .external : { *(.external) } > external :buffers

    gpnpu_stack_top = ORIGIN(ocm) + LENGTH(ocm);
    ASSERT(gpnpu_zeros_end + 64K <= gpnpu_stack_top, "the variables leave no room for the stack")

    /DISCARD/ : { *(.eh_frame .note .note.*) }
}
