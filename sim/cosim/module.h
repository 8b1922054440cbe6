/* What passes between the library and a module that Verilator has made of the RTL. A module is
 * built for one shape of core, and loaded when a run asks for it. It is written in C++, and takes
 * nothing from the library but this file. */
#ifndef SIM_COSIM_MODULE_H
#define SIM_COSIM_MODULE_H

#include <stdbool.h>
#include <stdint.h>

/* The symbol of a module's RtlModule. Its number changes with anything in this file. */
#define RTL_MODULE gpnpu_rtl_module_2

/* The world outside the core. */
typedef struct {
    uint32_t entry;
    uint8_t *external; /* which the core reads and writes in place */
    uint32_t external_base, external_bytes;
    int64_t clock_hz, read_rate, write_rate; /* in bytes a second */
    int start_cycles, miss_cycles, min_run_bytes, barrier_cycles;
    bool logs_writes;
} RtlSetup;

/* As in core_pkg.sv. */
typedef enum {
    RTL_STALL_NONE,
    RTL_STALL_RESULT,
    RTL_STALL_BRANCH,
    RTL_STALL_SCALAR_LOAD,
    RTL_STALL_BUS,
    RTL_STALL_BANK,
    RTL_STALL_ARRAY_DMA,
    RTL_STALL_EXTERNAL_DMA,
    RTL_STALL_FETCH,
    RTL_STALL_BARRIER,
} RtlStall;

typedef enum { RTL_X, RTL_V, RTL_PREDICATE, RTL_LRM, RTL_OCM } RtlPlace;

enum { RTL_MAX_AGE = 3 };

typedef struct {
    int age; /* the cycles since its instruction last held the pipeline */
    RtlPlace place;
    int pe;           /* or -1 */
    uint32_t address; /* a register's number, or an offset in its memory */
    int bytes;
    uint32_t value;
} RtlWrite;

typedef struct {
    RtlStall stall;
    bool issues, traps;
    uint32_t pc;            /* of what issues */
    uint32_t a0;            /* an exit's status */
    bool refilled;          /* a line of the instruction cache */
    unsigned transfers_end; /* a bit for each engine */
    int write_count;
    const RtlWrite *writes; /* good until the next cycle */
} RtlCycle;

typedef struct Rtl Rtl;

typedef struct {
    /* A cold core, in the cycle in which its first instruction has its turn. NULL without room. */
    Rtl *(*create)(const RtlSetup *setup);
    void (*destroy)(Rtl *rtl);
    /* The same again for a core that has exited, which keeps its memories and its cache. */
    void (*restart)(Rtl *rtl, uint32_t entry, bool logs_writes);
    /* Runs a cycle, and says what happened in it. It is false if the core broke a rule of AXI. */
    bool (*step)(Rtl *rtl, RtlCycle *cycle);
    /* A byte of one PE's LRM, or of OCM where `pe` is -1. */
    uint8_t (*peek)(const Rtl *rtl, int pe, uint32_t offset);
} RtlModule;

#endif
