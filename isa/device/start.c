/* The start of a C program on the device. A run begins with everything in external memory, which
 * loads and stores cannot reach, so the variables are brought into OCM before main. */
#include "gpnpu_device.h"

enum { CALL_WRITE = 64, CALL_EXIT = 93 };

/* From gpnpu.ld. */
extern char gpnpu_data_image[], gpnpu_data_start[], gpnpu_data_end[], gpnpu_zeros_end[];

int main(void);
_Noreturn void gpnpu_start(void);

__asm__(".pushsection .gpnpu.version, \"\", @progbits\n"
        ".4byte 1\n"
        ".popsection\n"
        ".pushsection .text.entry, \"ax\"\n"
        ".globl _start\n"
        "_start:\n"
        "    lui sp, %hi(gpnpu_stack_top)\n"
        "    j gpnpu_start\n"
        ".popsection");

void gpnpu_start(void) {
    gpnpu_dma_set(GPNPU_READ, GPNPU_BYTES, (uintptr_t)gpnpu_data_end - (uintptr_t)gpnpu_data_start);
    gpnpu_dma_start(GPNPU_READ, gpnpu_data_image, gpnpu_data_start);
    gpnpu_dma_wait(GPNPU_READ, 0);
    gpnpu_dma_set(GPNPU_READ, GPNPU_BYTES, (uintptr_t)gpnpu_zeros_end - (uintptr_t)gpnpu_data_end);
    gpnpu_dma_fill(GPNPU_READ, gpnpu_data_image, gpnpu_data_end);
    gpnpu_dma_wait(GPNPU_READ, 0);
    gpnpu_exit(main());
}

static void call_host(int number, intptr_t first, const void *second, size_t third) {
    register intptr_t a0 __asm__("a0") = first;
    register const void *a1 __asm__("a1") = second;
    register size_t a2 __asm__("a2") = third;
    register int a7 __asm__("a7") = number;
    __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a7) : "memory");
}

void gpnpu_exit(int status) {
    call_host(CALL_EXIT, status, NULL, 0);
    __builtin_unreachable();
}

void gpnpu_write(const void *bytes, size_t size) {
    call_host(CALL_WRITE, 1, bytes, size);
}

void gpnpu_print(const char *text) {
    size_t length = 0;
    while (((const volatile char *)text)[length])
        length++;
    gpnpu_write(text, length);
}

void gpnpu_print_int(int32_t value) {
    char digits[11];
    size_t first = sizeof digits;
    uint32_t rest = value < 0 ? -(uint32_t)value : (uint32_t)value;
    do {
        digits[--first] = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest);
    if (value < 0)
        digits[--first] = '-';
    gpnpu_write(digits + first, sizeof digits - first);
}

/* A compiler may call these four even in a freestanding program. The volatile pointers keep it from
 * turning their own loops into calls. */

__attribute__((weak)) void *memset(void *target, int byte, size_t size) {
    for (volatile char *to = target; size--;)
        *to++ = (char)byte;
    return target;
}

__attribute__((weak)) void *memmove(void *target, const void *source, size_t size) {
    volatile char *to = target;
    const char *from = source;
    for (size_t i = 0; i < size; i++) {
        size_t index = (uintptr_t)target < (uintptr_t)source ? i : size - 1 - i;
        to[index] = from[index];
    }
    return target;
}

__attribute__((weak)) void *memcpy(void *target, const void *source, size_t size) {
    return memmove(target, source, size);
}

__attribute__((weak)) int memcmp(const void *first, const void *second, size_t size) {
    const volatile unsigned char *left = first;
    for (const unsigned char *right = second; size--; left++, right++)
        if (*left != *right)
            return *left - *right;
    return 0;
}
