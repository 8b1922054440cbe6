/* GDB's packets, given to the debugger without a socket. A fuzzer would never hit on a checksum, so
 * each line of the input is framed as a packet, unless it starts with a "!", which sends it raw. */
#include "sim/gdb/debugger.h"
#include "tests/fuzz/fuzz.h"

#include <gpnpu/assembly.h>
#include <gpnpu/sim.h>
#include <string.h>

static const char source[] = ".machine pe_rows=4\n.machine pe_cols=4\n.machine num_cores=2\n"
                             ".machine ocm_size=256kB\n"
                             "region first\nli x5, OCM\nloop 5, end\nvadd v1, v1, 1\n"
                             "sw x5, 0(x5)\nend:\nbarrier\nregion second\nli a7, 93\necall\n";

static void frame(GString *packet, const uint8_t *line, size_t length) {
    if (length && line[0] == '!') {
        g_string_append_len(packet, (const char *)line + 1, (gssize)length - 1);
        return;
    }
    unsigned sum = 0;
    for (size_t i = 0; i < length; i++)
        sum += line[i];
    g_string_append_len(g_string_append_c(packet, '$'), (const char *)line, (gssize)length);
    g_string_append_printf(packet, "#%02x", sum % 256);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuProgram) program = gpnpu_assemble(source, strlen(source), "fuzz", NULL, &error);
    g_assert_no_error(error);
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, NULL);
    GpnpuRunOptions options = {.cycle_limit = 5000};
    g_autoptr(GpnpuDebugger) debugger = gpnpu_debugger_new(simulator, NULL, 0, &options, &error);
    g_assert_no_error(error);

    for (size_t at = 0; at < size;) {
        const uint8_t *end = memchr(data + at, '\n', size - at);
        size_t length = end ? (size_t)(end - data) - at : size - at;
        g_autoptr(GString) packet = g_string_new(NULL);
        g_autoptr(GString) reply = g_string_new(NULL);
        frame(packet, data + at, length);
        if (!gdb_receive(debugger, (const uint8_t *)packet->str, packet->len, reply))
            break;
        at += length + 1;
    }
    g_autoptr(GpnpuRun) run = gpnpu_debugger_finish(debugger, &error);
    fuzz_accepted(run, &error);
    return 0;
}
