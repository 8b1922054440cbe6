/* GDB's `monitor` commands, which show what it has no notion of: the PE array, the DMA queues and
 * the clock. They look at the selected core and change nothing. */
#include "sim/dma.h"
#include "sim/gdb/debugger.h"

#include <inttypes.h>

enum { MAX_ARGUMENTS = 3, NOT_GIVEN = -1, LINE_BYTES = 16, DEFAULT_LRM_BYTES = 64 };

static void show_status(const Core *core, G_GNUC_UNUSED const int *arguments, GString *output) {
    g_autofree char *text = simulator_instruction_text(core->simulator, core->pc, NULL);
    g_string_append_printf(output, "core %d, cycle %" PRId64 ", region '%s'\n", core->number,
                           core->now,
                           simulator_region_name(core->simulator, core->profile.region->region));
    g_string_append_printf(output, "next 0x%08x: %s\nbus at 0x%08x\nbounds %d to %d\n", core->pc,
                           text, core->bus_address, core->bound_low, core->bound_high);
    for (const Loop *loop = core->loops + 1; loop <= core->loops + core->loop_depth; loop++)
        g_string_append_printf(output, "loop 0x%08x to 0x%08x, %u to go\n", loop->start, loop->end,
                               loop->repeats_left);
}

static void show_code(const Core *core, const int *arguments, GString *output) {
    uint32_t address = core->pc;
    int size = 4;
    for (int i = 0; size && i < (arguments[0] == NOT_GIVEN ? 8 : arguments[0]); i++) {
        g_autofree char *text = simulator_instruction_text(core->simulator, address, &size);
        g_string_append_printf(output, "0x%08x: %s\n", address, text);
        address += (uint32_t)size;
    }
}

static void show_pe(const Core *core, const int *arguments, GString *output) {
    const Tile *tile = core_tile(core, arguments[0]);
    int lane = arguments[0] % LANES;
    for (int number = 0; number < ISA_REGISTERS; number++)
        g_string_append_printf(output, "v%-2d %11d%s", number, tile->v[number].lane[lane],
                               number % 4 == 3 ? "\n" : "    ");
    g_string_append_printf(output, "predicate %d\n", tile->predicate.lane[lane]);
}

static void show_register(const Core *core, const int *arguments, GString *output) {
    int columns = core->simulator->machine.pe_cols;
    for (int pe = 0; pe < core->simulator->pe_count; pe++)
        g_string_append_printf(output, "%11d%c",
                               core_tile(core, pe)->v[arguments[0]].lane[pe % LANES],
                               (pe + 1) % columns ? ' ' : '\n');
}

static void show_lrm(const Core *core, const int *arguments, GString *output) {
    int pe = arguments[0];
    int start = MAX(arguments[1], 0);
    int length = arguments[2] == NOT_GIVEN ? DEFAULT_LRM_BYTES : arguments[2];
    int end = MIN(start + length, core->simulator->machine.lrm_size);
    for (int line = start; line < end; line += LINE_BYTES) {
        g_string_append_printf(output, "0x%04x:", line);
        for (int offset = line; offset < MIN(line + LINE_BYTES, end); offset++)
            g_string_append_printf(
                output, " %02x", lane_load(core_tile(core, pe)->lrm, pe % LANES, offset, GPNPU_U8));
        g_string_append_c(output, '\n');
    }
}

static void show_dma(const Core *core, G_GNUC_UNUSED const int *arguments, GString *output) {
    for (IsaEngine engine = 0; engine < ISA_ENGINE_COUNT; engine++) {
        g_string_append_printf(output, "%s: %d in flight\n", isa_engine_name(engine),
                               core->engines[engine].count);
        EACH_TRANSFER (core, engine, transfer) {
            const IsaTransfer *shape = &transfer->shape;
            g_string_append_printf(
                output, "  0x%08x: %s 0x%08x to 0x%08x, %u x %u x %u runs of %u bytes\n",
                transfer->address, transfer->fill ? "fill" : "copy", shape->source, shape->target,
                shape->counts[2], shape->counts[1], shape->counts[0], shape->run_bytes);
        }
    }
}

typedef enum { NO_ARGUMENT, A_PE, A_REGISTER, AN_OFFSET, A_COUNT } ArgumentKind;

typedef struct {
    const char *name, *usage, *meaning;
    void (*show)(const Core *core, const int *arguments, GString *output);
    int required;
    ArgumentKind kinds[MAX_ARGUMENTS + 1];
} Command;

static const Command commands[] = {
    {"status", "", "the cycle, region, next instruction, bus and loops", show_status, 0, {0}},
    {"code", "[COUNT]", "the next instructions", show_code, 0, {A_COUNT}},
    {"pe", "PE", "the registers of one PE", show_pe, 1, {A_PE}},
    {"v", "NUMBER", "one register of every PE", show_register, 1, {A_REGISTER}},
    {"lrm", "PE [OFFSET [BYTES]]", "the LRM of one PE", show_lrm, 1, {A_PE, AN_OFFSET, A_COUNT}},
    {"dma", "", "the transfers that no wait has covered", show_dma, 0, {0}},
};

static int largest_value(const Simulator *simulator, ArgumentKind kind) {
    switch (kind) {
    case A_PE: return simulator->pe_count - 1;
    case A_REGISTER: return ISA_REGISTERS - 1;
    case AN_OFFSET: return simulator->machine.lrm_size - 1;
    default: return MAX_LRM_BYTES;
    }
}

static void run_command(const Core *core, const Command *command, char **words, GString *output) {
    int arguments[MAX_ARGUMENTS] = {NOT_GIVEN, NOT_GIVEN, NOT_GIVEN};
    int count = 0;
    for (; words[count] && command->kinds[count] != NO_ARGUMENT; count++) {
        int largest = largest_value(core->simulator, command->kinds[count]);
        char *end;
        gint64 value = g_ascii_strtoll(words[count], &end, strchr(words[count], 'x') ? 16 : 10);
        if (*end || value < 0 || value > largest) {
            g_string_append_printf(output, "'%s' is not a number from 0 to %d\n", words[count],
                                   largest);
            return;
        }
        arguments[count] = (int)value;
    }
    if (words[count] || count < command->required)
        g_string_append_printf(output, "usage: monitor %s %s\n", command->name, command->usage);
    else
        command->show(core, arguments, output);
}

void gdb_monitor(const Core *core, const char *command, GString *output) {
    g_auto(GStrv) words = NULL;
    if (g_shell_parse_argv(command, NULL, &words, NULL))
        for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
            if (strcmp(words[0], commands[i].name) == 0) {
                run_command(core, &commands[i], words + 1, output);
                return;
            }
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        g_string_append_printf(output, "monitor %-6s %-19s  %s\n", commands[i].name,
                               commands[i].usage, commands[i].meaning);
}
