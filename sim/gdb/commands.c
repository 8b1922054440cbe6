/* The requests of GDB's remote protocol that the stub understands: one function and one row of a
 * table each. A function returns false for a malformed or impossible request. Core c is thread
 * c + 1, and the program counter is register 32. */
#include "sim/gdb/debugger.h"
#include "sim/guard.h"

enum { PC_REGISTER = ISA_REGISTERS, REGISTER_COUNT, MEMORY_PIECE_BYTES = GDB_PACKET_BYTES / 4 };

typedef struct {
    GpnpuDebugger *debugger;
    const char *rest; /* of the request, still to be read */
    GString *reply;
} Request;

static bool take_text(Request *request, const char *text) {
    if (!g_str_has_prefix(request->rest, text))
        return false;
    request->rest += strlen(text);
    return true;
}

/* A hexadecimal number of up to 32 bits, and then `separator`. */
static bool take_number(Request *request, uint32_t *number, const char *separator) {
    if (!g_ascii_isxdigit(*request->rest))
        return false;
    char *end;
    guint64 value = g_ascii_strtoull(request->rest, &end, 16);
    request->rest = end;
    *number = (uint32_t)value;
    return value <= UINT32_MAX && take_text(request, separator);
}

/* "Any thread" and "all threads" give the selected one. */
static Core *take_thread(Request *request) {
    const Simulator *simulator = request->debugger->simulator;
    uint32_t thread = 0;
    if (!take_text(request, "-1") && !take_number(request, &thread, ""))
        return NULL;
    if (thread > (uint32_t)simulator->core_count)
        return NULL;
    return thread ? &simulator->cores[thread - 1] : request->debugger->selected;
}

static bool answer(Request *request, const char *text) {
    gdb_send(request->reply, "%s", text);
    return true;
}

static bool answer_bytes(Request *request, const void *bytes, size_t length) {
    g_autofree char *text = gdb_encode(bytes, length);
    return answer(request, text);
}

/* The target and its threads. */

static bool list_features(Request *request) {
    gdb_send(request->reply, "PacketSize=%x;QStartNoAckMode+;qXfer:features:read+;vContSupported+",
             GDB_PACKET_BYTES);
    return true;
}

static bool stop_acknowledging(Request *request) {
    request->debugger->acknowledges = false;
    return answer(request, "OK");
}

/* With no operating system, GDB lets us step, instead of guessing where an instruction leads. */
static bool describe_target(Request *request) {
    uint32_t offset;
    uint32_t length;
    if (!take_number(request, &offset, ",") || !take_number(request, &length, ""))
        return false;
    g_autoptr(GString) xml = g_string_new("<target><architecture>riscv:rv32</architecture>"
                                          "<osabi>none</osabi>"
                                          "<feature name='org.gnu.gdb.riscv.cpu'>");
    for (int number = 0; number < ISA_REGISTERS; number++)
        g_string_append_printf(xml, "<reg name='x%d' bitsize='32'/>", number);
    g_string_append(xml, "<reg name='pc' bitsize='32' type='code_ptr'/></feature></target>");
    offset = MIN(offset, xml->len);
    length = MIN(length, xml->len - offset);
    gdb_send(request->reply, "%c%.*s", offset + length < xml->len ? 'm' : 'l', (int)length,
             xml->str + offset);
    return true;
}

static bool list_threads(Request *request) {
    g_autoptr(GString) list = g_string_new("");
    EACH_CORE (request->debugger->simulator, core)
        g_string_append_printf(list, "%c%x", core->number ? ',' : 'm', core->number + 1);
    return answer(request, list->str);
}

static bool describe_thread(Request *request) {
    const Core *core = take_thread(request);
    if (!core)
        return false;
    g_autofree char *text =
        g_strdup_printf("core %d%s", core->number, core->exited ? ", exited" : "");
    return answer_bytes(request, text, strlen(text));
}

static bool name_current_thread(Request *request) {
    gdb_send(request->reply, "QC%x", request->debugger->selected->number + 1);
    return true;
}

static bool select_thread(Request *request) {
    Core *core = take_thread(request);
    if (core)
        request->debugger->selected = core;
    return core && answer(request, "OK");
}

static bool confirm_thread(Request *request) {
    return take_thread(request) && answer(request, "OK");
}

/* Registers and memory. */

static uint32_t register_value(const Core *core, uint32_t number) {
    return number == PC_REGISTER ? core->pc : core->x[number];
}

static bool read_registers(Request *request) {
    uint32_t values[REGISTER_COUNT];
    for (uint32_t number = 0; number < REGISTER_COUNT; number++)
        values[number] = register_value(request->debugger->selected, number);
    return answer_bytes(request, values, sizeof values);
}

static bool write_register(Request *request) {
    Core *core = request->debugger->selected;
    uint32_t number;
    uint32_t value;
    if (!take_number(request, &number, "=") || number >= REGISTER_COUNT)
        return false;
    g_autoptr(GString) bytes = gdb_decode(request->rest);
    if (!bytes || bytes->len != sizeof value)
        return false;
    memcpy(&value, bytes->str, sizeof value);
    if (number != PC_REGISTER) {
        core_set_x(core, (int)number, value);
    } else if (value % 4 == 0 && !core->clock.awaited && !core->exited) {
        fast_forget_turn(core);
        core->pc = value;
    }
    return (!number || register_value(core, number) == value) && answer(request, "OK");
}

static Memory *memory_around(GpnpuDebugger *debugger, int64_t address, int64_t length) {
    Memory *memory =
        address < ISA_EXTERNAL_BASE ? &debugger->selected->ocm : &debugger->simulator->external;
    return memory_holds(memory, address, address + length) ? memory : NULL;
}

/* The protocol allows an answer shorter than was asked for. */
static bool read_memory(Request *request) {
    uint32_t address;
    uint32_t length;
    if (!take_number(request, &address, ",") || !take_number(request, &length, ""))
        return false;
    const Memory *memory = memory_around(request->debugger, address, 1);
    if (!memory)
        return false;
    int64_t available = MIN(memory->base + memory->size - address, MEMORY_PIECE_BYTES);
    return answer_bytes(request, memory_at(memory, address), (size_t)MIN(length, available));
}

static bool write_memory(Request *request) {
    const GpnpuProgram *program = request->debugger->simulator->program;
    Core *core = request->debugger->selected;
    uint32_t address;
    uint32_t length;
    if (!take_number(request, &address, ",") || !take_number(request, &length, ":"))
        return false;
    g_autoptr(GString) bytes = gdb_decode(request->rest);
    Memory *memory = memory_around(request->debugger, address, length);
    if (!bytes || bytes->len != length || !memory)
        return false;
    if (address < program->code_address + program->code->len &&
        address + length > program->code_address)
        return false;
    memcpy(memory_to_write(memory, address, length), bytes->str, length);
    if (memory == &core->ocm)
        guard_note_ocm_written(core, address, length);
    return answer(request, "OK");
}

/* Running. */

static bool add_breakpoint(Request *request) {
    GHashTable *breakpoints = request->debugger->breakpoints;
    uint32_t address;
    if (!take_number(request, &address, ",") ||
        g_hash_table_size(breakpoints) >= GDB_MAX_BREAKPOINTS)
        return false;
    g_hash_table_add(breakpoints, GUINT_TO_POINTER(address));
    return answer(request, "OK");
}

static bool remove_breakpoint(Request *request) {
    uint32_t address;
    if (!take_number(request, &address, ","))
        return false;
    g_hash_table_remove(request->debugger->breakpoints, GUINT_TO_POINTER(address));
    return answer(request, "OK");
}

static bool report_stop(Request *request) {
    const GpnpuDebugger *debugger = request->debugger;
    const Simulator *simulator = debugger->simulator;
    if (!simulator->error && gpnpu_simulator_has_exited(simulator))
        gdb_send(request->reply, "W%02x", simulator_exit_status(simulator) & 0xff);
    else
        gdb_send(request->reply, "T%02xthread:%x;", debugger->signal,
                 debugger->stopped->number + 1);
    return true;
}

/* A fault stops the program where it is, to be looked at. Going on from there ends it. */
static bool resume(Request *request, Core *stepped) {
    GpnpuDebugger *debugger = request->debugger;
    const Simulator *simulator = debugger->simulator;
    if (simulator->error) {
        gdb_send(request->reply, "X%02x", debugger->signal);
        return true;
    }
    gdb_resume(debugger, stepped);
    if (simulator->error) {
        g_autofree char *message = g_strconcat(simulator->error->message, "\n", NULL);
        gdb_send_console(request->reply, message);
    }
    return report_stop(request);
}

static bool continue_all(Request *request) {
    return resume(request, NULL);
}

static bool step_selected(Request *request) {
    return resume(request, request->debugger->selected);
}

/* Cores cannot be held back from each other, so only the first action matters: whom to step. */
static bool resume_by_actions(Request *request) {
    uint32_t signal;
    if (take_text(request, "c") || take_text(request, "C"))
        return continue_all(request);
    if (!take_text(request, "s") && !(take_text(request, "S") && take_number(request, &signal, "")))
        return false;
    Core *core = take_text(request, ":") ? take_thread(request) : request->debugger->selected;
    return core && resume(request, core);
}

static bool detach(Request *request) {
    request->debugger->is_over = true;
    return answer(request, "OK");
}

static bool kill_silently(Request *request) {
    Simulator *simulator = request->debugger->simulator;
    if (!simulator->error && !gpnpu_simulator_has_exited(simulator))
        gpnpu_fail(&simulator->error, GPNPU_ERROR_CANCELLED, "GDB killed the program");
    request->debugger->is_over = true;
    return true;
}

static bool kill_and_confirm(Request *request) {
    return kill_silently(request) && answer(request, "OK");
}

static bool run_monitor_command(Request *request) {
    g_autoptr(GString) command = gdb_decode(request->rest);
    if (!command)
        return false;
    g_autoptr(GString) output = g_string_new("");
    gdb_monitor(request->debugger->selected, command->str, output);
    gdb_send_console(request->reply, output->str);
    return answer(request, "OK");
}

/* Each has a function or a fixed answer. The first whose prefix matches is taken. */
static const struct {
    const char *prefix;
    bool (*handle)(Request *request);
    const char *fixed_answer;
} commands[] = {
    {"qSupported", list_features, NULL},
    {"QStartNoAckMode", stop_acknowledging, NULL},
    {"qXfer:features:read:target.xml:", describe_target, NULL},
    {"qAttached", NULL, "0"},
    {"qfThreadInfo", list_threads, NULL},
    {"qsThreadInfo", NULL, "l"},
    {"qThreadExtraInfo,", describe_thread, NULL},
    {"qCRC", NULL, ""},
    {"qC", name_current_thread, NULL},
    {"qRcmd,", run_monitor_command, NULL},
    {"Hg", select_thread, NULL},
    {"Hc", confirm_thread, NULL},
    {"T", confirm_thread, NULL},
    {"g", read_registers, NULL},
    {"P", write_register, NULL},
    {"m", read_memory, NULL},
    {"M", write_memory, NULL},
    {"Z0,", add_breakpoint, NULL},
    {"Z1,", add_breakpoint, NULL},
    {"z0,", remove_breakpoint, NULL},
    {"z1,", remove_breakpoint, NULL},
    {"?", report_stop, NULL},
    {"c", continue_all, NULL},
    {"s", step_selected, NULL},
    {"vCont?", NULL, "vCont;c;C;s;S"},
    {"vCont;", resume_by_actions, NULL},
    {"D", detach, NULL},
    {"k", kill_silently, NULL},
    {"vKill", kill_and_confirm, NULL},
    {"", NULL, ""}, /* an empty answer says that a request is not supported */
};

void gdb_command(GpnpuDebugger *debugger, const char *text, GString *reply) {
    Request request = {debugger, text, reply};
    size_t i = 0;
    while (!take_text(&request, commands[i].prefix))
        i++;
    if (commands[i].fixed_answer)
        answer(&request, commands[i].fixed_answer);
    else if (!commands[i].handle(&request))
        answer(&request, "E01");
}
