/* A run that can be paused. It uses the fast engine, which asks at each instruction whether to
 * stop, so a debugged run has the same cycles as any other. */
#include "sim/gdb/debugger.h"

enum { INSTRUCTIONS_BETWEEN_LOOKS = 1 << 14 };

/* A function that GDB calls returns to a breakpoint on the stack, where there is no code. */
static bool has_returned(const GpnpuDebugger *debugger, const Core *core) {
    return core->pc < ISA_EXTERNAL_BASE &&
           g_hash_table_contains(debugger->breakpoints, GUINT_TO_POINTER(core->pc));
}

/* A breakpoint stops a core only once its instruction is ready to issue. GDB lifts the breakpoint
 * to step over it, and this way no other core has to run meanwhile and miss it. */
static bool should_pause(void *user, Core *core, const Operation *operation, bool executed) {
    GpnpuDebugger *debugger = user;
    bool is_stepped = core == debugger->simulator->watcher.favourite;
    bool is_trapped = executed ? is_stepped || operation->instruction.opcode == ISA_EBREAK ||
                                     has_returned(debugger, core)
                               : !is_stepped && g_hash_table_contains(debugger->breakpoints,
                                                                      GUINT_TO_POINTER(core->pc));
    bool should_look = ++debugger->instructions % INSTRUCTIONS_BETWEEN_LOOKS == 0;
    if (!is_trapped && !(should_look && gdb_is_interrupted(debugger)))
        return false;
    debugger->stopped = core;
    debugger->signal = is_trapped ? GDB_SIGTRAP : GDB_SIGINT;
    return true;
}

GpnpuDebugger *gpnpu_debugger_new(GpnpuSimulator *simulator, const GpnpuTensor *const *inputs,
                                  int input_count, const GpnpuRunOptions *options, GError **error) {
    if (options && options->engine != GPNPU_ENGINE_FAST) {
        gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED, "GDB works only with the fast engine");
        return NULL;
    }
    g_autoptr(GpnpuDebugger) debugger = g_new(GpnpuDebugger, 1);
    *debugger = (GpnpuDebugger){
        .simulator = simulator,
        .breakpoints = g_hash_table_new(NULL, NULL),
        .selected = simulator->cores,
        .stopped = simulator->cores,
        .signal = GDB_SIGTRAP,
        .packet = g_string_new(""),
        .last_answer = g_string_new(""),
        .acknowledges = true,
    };
    Watcher watcher = {.pauses = should_pause, .stops = debugger->breakpoints, .user = debugger};
    if (!simulator_begin(simulator, inputs, input_count, options, &watcher, error))
        return NULL;
    return g_steal_pointer(&debugger);
}

void gpnpu_debugger_free(GpnpuDebugger *debugger) {
    if (!debugger)
        return;
    g_hash_table_unref(debugger->breakpoints);
    g_string_free(debugger->packet, TRUE);
    g_string_free(debugger->last_answer, TRUE);
    g_clear_object(&debugger->listener);
    g_clear_object(&debugger->connection);
    g_free(debugger);
}

void gdb_resume(GpnpuDebugger *debugger, Core *stepped) {
    Simulator *simulator = debugger->simulator;
    simulator->watcher.favourite = stepped;
    fast_run(simulator);
    if (simulator->faulted) {
        debugger->stopped = simulator->faulted;
        debugger->signal = GDB_SIGSEGV;
    }
    debugger->selected = debugger->stopped;
}

GpnpuRun *gpnpu_debugger_finish(GpnpuDebugger *debugger, GError **error) {
    debugger->simulator->watcher = (Watcher){0};
    fast_run(debugger->simulator);
    return simulator_end(debugger->simulator, error);
}
