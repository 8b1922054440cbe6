/* Uses each kind of memory, the functions of start.c, and values that go to the array and back. */
#include <gpnpu_device.h>

void *memmove(void *target, const void *source, size_t size);
void *memcpy(void *target, const void *source, size_t size);
void *memset(void *target, int byte, size_t size);
int memcmp(const void *first, const void *second, size_t size);

static char letters[] = "abcdef ";
static volatile int32_t zeros[100];
static GPNPU_EXTERNAL char far_away[] = "from afar ";

int main(void) {
    memmove(letters + 1, letters, 3);
    memcpy(letters + 4, "x", 1);
    memset(letters + 5, 'y', 1);
    gpnpu_print(letters);

    char near[sizeof far_away];
    gpnpu_dma_set(GPNPU_READ, GPNPU_BYTES, sizeof near);
    gpnpu_dma_start(GPNPU_READ, far_away, near);
    gpnpu_dma_wait(GPNPU_READ, 0);
    gpnpu_print(near);

    gpnpu_vid(0);
    gpnpu_binary(GPNPU_VMUL, 0, 0, GPNPU_X(zeros[99] - 1000));
    gpnpu_print_int(gpnpu_vread(0, 63));
    gpnpu_print_int(INT32_MIN);
    return memcmp(letters, "aabd", 4) < 0 ? 7 : 8;
}
