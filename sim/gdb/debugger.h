/* The GDB remote stub, in layers: server.c has the socket, packets.c the framing, commands.c the
 * protocol's requests, monitor.c our own commands, and debugger.c the run that they control. */
#ifndef SIM_GDB_DEBUGGER_H
#define SIM_GDB_DEBUGGER_H

#include "sim/engine.h"

#include <gio/gio.h>

enum { GDB_PACKET_BYTES = 0x4000, GDB_MAX_BREAKPOINTS = 4096, GDB_INTERRUPT_BYTE = 3 };

/* By GDB's own numbers. */
typedef enum { GDB_SIGINT = 2, GDB_SIGTRAP = 5, GDB_SIGSEGV = 11 } GdbSignal;

typedef enum { FRAME_OUTSIDE, FRAME_BODY, FRAME_CHECKSUM_HIGH, FRAME_CHECKSUM_LOW } FramePart;

struct GpnpuDebugger {
    Simulator *simulator;
    GHashTable *breakpoints; /* a set of addresses */
    Core *selected;          /* whose registers and OCM GDB sees */
    Core *stopped;           /* which caused the last stop... */
    GdbSignal signal;        /* ...and how */
    unsigned instructions;   /* counted, to look for an interruption now and then */
    bool is_over;

    FramePart part;
    GString *packet, *last_answer;
    bool packet_is_too_long, acknowledges;
    char checksum_high;

    GSocket *listener, *connection;
};

/* Runs until a breakpoint, an ebreak, an interruption, a fault or the end, or until `stepped`, if
 * not NULL, has executed one instruction. */
void gdb_resume(GpnpuDebugger *debugger, Core *stepped);
/* Whether GDB has asked to stop, or has gone. */
bool gdb_is_interrupted(GpnpuDebugger *debugger);

/* The protocol without a socket: takes any bytes from GDB, in any pieces, and appends the answer
 * to `reply`. Returns false once the conversation is over. */
bool gdb_receive(GpnpuDebugger *debugger, const uint8_t *bytes, size_t length, GString *reply);
/* Carries out one request, and appends the packets of its answer to `reply`. */
void gdb_command(GpnpuDebugger *debugger, const char *text, GString *reply);
void gdb_monitor(const Core *core, const char *command, GString *output);

void gdb_send(GString *reply, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Text for GDB to print. */
void gdb_send_console(GString *reply, const char *text);
/* Two hexadecimal digits a byte. The caller frees the result. */
char *gdb_encode(const void *bytes, size_t length);
/* NULL unless all of `text` is such digits. */
GString *gdb_decode(const char *text);

#endif
