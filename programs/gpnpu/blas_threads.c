/* Keeps OpenBLAS from starting its threads, which the float reference never uses.
 *
 * It starts one for each processor as it is loaded. Each reserves 128 MB of address space, and
 * tries for ever if that is refused, so under `ulimit -v` on a large host no command would end. By
 * main it is too late to set OPENBLAS_NUM_THREADS. Instead the process shows just one processor
 * while its libraries load. */
#include <sched.h>

static cpu_set_t allowed;

static void keep_one_processor(void) {
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
}

/* The loader calls what is in this section before the libraries' constructors, and ours after. */
__attribute__((section(".preinit_array"),
               used)) static void (*const before_libraries)(void) = keep_one_processor;

__attribute__((constructor)) static void restore_processors(void) {
    sched_setaffinity(0, sizeof allowed, &allowed);
}
