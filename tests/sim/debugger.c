/* The GDB stub: packet by packet, over its socket, and under gdb-multiarch itself. */
#include "sim/gdb/debugger.h"
#include "tests/sim/harness.h"

#define PROGRAM                                                                                    \
    "region first; core x4; li x5, OCM; li x6, 0x1234; sw x6, 0(x5); vid v1; vadd v2, v1, 1000;"   \
    "vstore i16[x0+16], v2; dma.set store, bytes, 2; addi x7, x5, 64; dma.start store, x0, x7;"    \
    "region \"/block.0/Conv + max\"; loop 3, .Lend; vmov v3, 123456; addi x9, x9, 1; .Lend:;"      \
    "barrier; region last; lw a0, 4(x5); li a7, 93; ecall"

typedef struct {
    GpnpuProgram *program;
    GpnpuSimulator *simulator;
    GpnpuDebugger *debugger;
    GString *reply;
} Debugged;

static void release(Debugged *debugged) {
    gpnpu_debugger_free(debugged->debugger);
    gpnpu_simulator_free(debugged->simulator);
    gpnpu_program_free(debugged->program);
    g_string_free(debugged->reply, TRUE);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Debugged, release)

static Debugged debug(const char *settings, const char *source) {
    Debugged debugged = {.program = assemble(settings, source), .reply = g_string_new("")};
    debugged.simulator = gpnpu_simulator_new(debugged.program, NULL, NULL);
    debugged.debugger = gpnpu_debugger_new(debugged.simulator, NULL, 0, NULL, NULL);
    return debugged;
}

static const char *send_bytes(Debugged *debugged, const char *bytes) {
    g_string_truncate(debugged->reply, 0);
    for (; *bytes; bytes++)
        gdb_receive(debugged->debugger, (const uint8_t *)bytes, 1, debugged->reply);
    return debugged->reply->str;
}

/* The body of the answer's last packet. */
static const char *ask(Debugged *debugged, const char *request) {
    g_autoptr(GString) packet = g_string_new("");
    gdb_send(packet, "%s", request);
    send_bytes(debugged, packet->str);
    g_string_truncate(debugged->reply, debugged->reply->len - 3);
    return strrchr(debugged->reply->str, '$') + 1;
}

START_TEST(packets_are_framed_and_checked) {
    g_auto(Debugged) debugged = debug("", PROGRAM);
    ck_assert_str_eq(send_bytes(&debugged, "+noise$qC#b4"), "+$QC1#c5");
    ck_assert_str_eq(send_bytes(&debugged, "-"), "$QC1#c5");
    ck_assert_str_eq(send_bytes(&debugged, "$qC#b5$qC#zz"), "--");
    ck_assert_str_eq(send_bytes(&debugged, "$cut short$qC#b4"), "+$QC1#c5");
    g_autofree char *filler = g_strnfill(GDB_PACKET_BYTES + 256, 'x');
    g_autofree char *too_long = g_strconcat("$", filler, "#00", NULL);
    ck_assert_str_eq(send_bytes(&debugged, too_long), "-");
    ck_assert_str_eq(ask(&debugged, "qUnheardOf"), "");
}

START_TEST(bad_requests_get_errors) {
    static const char *const requests[] = {"m0,4",
                                           "m10000000",
                                           "m100000000,1",
                                           "mffffffff,ffffffff",
                                           "M10000000,2:00",
                                           "M103fffff,2:0000",
                                           "M40000000,1:00",
                                           "M10000000,1:0g",
                                           "P21=00000000",
                                           "P20=02000040",
                                           "P1=00",
                                           "Hg9",
                                           "Z0,",
                                           "z0,x",
                                           "vCont;t",
                                           "vCont;s:7",
                                           "qRcmd,1",
                                           "qThreadExtraInfo,5",
                                           "qXfer:features:read:target.xml:0"};
    g_auto(Debugged) debugged = debug("", PROGRAM);
    for (size_t i = 0; i < G_N_ELEMENTS(requests); i++)
        ck_assert_msg(strcmp(ask(&debugged, requests[i]), "E01") == 0, "%s", requests[i]);
    ck_assert_str_eq(ask(&debugged, "m103ffffe,ffffffff"), "0000");
}

START_TEST(monitor_commands_explain_their_mistakes) {
    static const char *const cases[][2] = {{"", "monitor lrm"},
                                           {"pe 64", "from 0 to 63"},
                                           {"lrm 0 0x1000", "from 0 to 4095"},
                                           {"v", "usage: monitor v NUMBER"},
                                           {"lrm 1 4095 99", "0x0fff: 00\n"},
                                           {"code 9999", "outside the code"}};
    g_auto(Debugged) debugged = debug("", PROGRAM);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        gdb_monitor(debugged.simulator->cores, cases[i][0], g_string_truncate(debugged.reply, 0));
        ck_assert_contains(debugged.reply->str, cases[i][1]);
    }
}

START_TEST(stepping_does_not_change_the_cycles) {
    g_autoptr(Trial) plain = trial_run("num_cores=2", PROGRAM);
    g_auto(Debugged) debugged = debug("num_cores=2", PROGRAM);
    for (int i = 0; i < 20; i++)
        ck_assert_str_eq(ask(&debugged, "vCont;s:2"), "T05thread:2;");
    ck_assert_str_eq(ask(&debugged, "D"), "OK");
    g_autoptr(GpnpuRun) run = gpnpu_debugger_finish(debugged.debugger, NULL);
    ck_assert_mem_eq(&run->counters, &plain->run->counters, sizeof run->counters);
}

START_TEST(an_ebreak_pauses_and_a_fault_ends) {
    g_auto(Debugged) debugged = debug("", "ebreak; lw x1, 0(x0)");
    ck_assert_str_eq(ask(&debugged, "c"), "T05thread:1;");
    ck_assert_str_eq(ask(&debugged, "s"), "T0bthread:1;");
    ck_assert_contains(debugged.reply->str, "$O6661756c74"); /* "fault" */
    ck_assert_str_eq(ask(&debugged, "vCont;C0b"), "X0b");
    g_autoptr(GError) error = NULL;
    ck_assert(!gpnpu_debugger_finish(debugged.debugger, &error));
    ck_assert_contains(error->message, "address out of range");
}

static void *serve(void *debugger) {
    return GINT_TO_POINTER(gpnpu_debugger_serve(debugger, NULL));
}

START_TEST(a_running_program_can_be_interrupted_and_killed) {
    g_auto(Debugged) debugged = debug("", ".Lagain: j .Lagain");
    int port = gpnpu_debugger_listen(debugged.debugger, 0, NULL);
    g_autoptr(GError) error = NULL;
    ck_assert_int_eq(gpnpu_debugger_listen(debugged.debugger, port, &error), -1);
    ck_assert_contains(error->message, "cannot listen for GDB");
    g_clear_error(&error);

    GThread *server = g_thread_new("stub", serve, debugged.debugger);
    g_autoptr(GSocket) client = g_socket_new(G_SOCKET_FAMILY_IPV4, G_SOCKET_TYPE_STREAM, 0, NULL);
    g_autoptr(GSocketAddress) address = g_inet_socket_address_new_from_string("127.0.0.1", port);
    ck_assert(g_socket_connect(client, address, NULL, NULL));
    char answer[64] = {0};
    g_socket_send(client, "$c#63", 5, NULL, NULL);
    do
        g_socket_send(client, "\3", 1, NULL, NULL);
    while (!g_socket_condition_timed_wait(client, G_IO_IN, 20000, NULL, NULL));
    g_socket_receive(client, answer, sizeof answer - 1, NULL, NULL);
    ck_assert_contains(answer, "$T02");
    g_socket_send(client, "$k#6b", 5, NULL, NULL);
    ck_assert(g_thread_join(server));
    ck_assert(!gpnpu_debugger_finish(debugged.debugger, &error));
    ck_assert(g_error_matches(error, GPNPU_ERROR, GPNPU_ERROR_CANCELLED));
}

/* What GDB prints, on both of its streams, for a script. NULL where there is no GDB. */
static char *run_gdb(Debugged *debugged, const char *commands) {
    g_autofree char *gdb = support_tool("gdb-multiarch");
    if (!gdb)
        return NULL;
    g_autofree char *path = support_scratch_file("program.elf", "", 0);
    ck_assert(gpnpu_program_save(debugged->program, path, NULL));
    int port = gpnpu_debugger_listen(debugged->debugger, 0, NULL);
    g_autofree char *text = g_strdup_printf("target remote 127.0.0.1:%d\n%s", port, commands);
    g_autofree char *script = support_scratch_file("script", text, -1);
    GThread *server = g_thread_new("stub", serve, debugged->debugger);
    g_autoptr(GSubprocess) process = g_subprocess_new(
        G_SUBPROCESS_FLAGS_STDOUT_PIPE | G_SUBPROCESS_FLAGS_STDERR_MERGE, NULL, gdb, "-batch",
        "-nx", "-iex", "set debuginfod enabled off", "-x", script, path, NULL);
    char *output = NULL;
    ck_assert(g_subprocess_communicate_utf8(process, NULL, NULL, &output, NULL, NULL));
    ck_assert_msg(g_subprocess_get_successful(process), "%.3000s", output);
    ck_assert(g_thread_join(server));
    return output;
}

static void assert_in_order(const char *output, const char *const *parts) {
    for (; *parts; parts++) {
        ck_assert_contains(output, *parts);
        output = strstr(output, *parts) + strlen(*parts);
    }
}

START_TEST(another_engine_is_refused) {
    g_auto(Debugged) debugged = debug("", PROGRAM);
    g_autoptr(GError) error = NULL;
    GpnpuRunOptions options = {.engine = GPNPU_ENGINE_STEPPING};
    ck_assert_ptr_null(gpnpu_debugger_new(debugged.simulator, NULL, 0, &options, &error));
    ck_assert_contains(error->message, "only with the fast engine");
}

START_TEST(gdb_calls_a_function_and_the_run_goes_on) {
    g_auto(Debugged) debugged =
        debug("", "li sp, OCM + 4096; li a0, 9; region last; li a7, 93; ecall;"
                  "region times; mul a0, a0, a1; ret");
    g_autofree char *output = run_gdb(
        &debugged, "break *last\n continue\n print ((int (*)(int, int))times)(2, 3)\n continue\n");
    if (output)
        assert_in_order(output, (const char *[]){"$1 = 6", "exited with code 011", NULL});
}

START_TEST(gdb_breaks_steps_and_looks) {
    g_auto(Debugged) debugged = debug("", PROGRAM);
    g_autofree char *output =
        run_gdb(&debugged,
                "break *'/block.0/Conv + max'\n continue\n print/x $x6\n x/wx 0x10000000\n"
                "monitor pe 5\n monitor v 2\n monitor lrm 5 16 2\n monitor dma\n"
                "stepi 6\n print $x9\n monitor status\n monitor code 1\n"
                "set $x9 = 40\n set *(int *)0x10000004 = 7\n break *last\n continue\n print $x9\n"
                "continue\n");
    if (!output)
        return;
    assert_in_order(
        output, (const char *[]){"Breakpoint 1, ", "$1 = 0x1234", "0x00001234", "v2         1005",
                                 "1063\n", "0x0010: ed 03\n", "store: 1 in flight", "$2 = 2",
                                 "region '/block.0/Conv + max'", "1 to go", "vmov v3, 0x1e240",
                                 "Breakpoint 2, ", "$3 = 41", "exited with code 07", NULL});
    g_autoptr(GpnpuRun) run = gpnpu_debugger_finish(debugged.debugger, NULL);
    ck_assert_int_eq(run->exit_status, 7);
}

START_TEST(gdb_sees_cores_as_threads) {
    g_auto(Debugged) debugged = debug("num_cores=2", PROGRAM);
    g_autofree char *output = run_gdb(
        &debugged, "break *'/block.0/Conv + max' + 24\n info threads\n continue\n print/d $x4\n"
                   "continue\n print/d $x4\n thread 1\n print/d $x4\n continue\n");
    if (output)
        assert_in_order(output,
                        (const char *[]){"(core 1)", "Thread 1 hit", "$1 = 0", "Thread 2 hit",
                                         "$2 = 1", "$3 = 0", "exited normally", NULL});
}

Suite *debugger_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("debugger", &tests);
    tcase_add_test(tests, packets_are_framed_and_checked);
    tcase_add_test(tests, bad_requests_get_errors);
    tcase_add_test(tests, monitor_commands_explain_their_mistakes);
    tcase_add_test(tests, stepping_does_not_change_the_cycles);
    tcase_add_test(tests, an_ebreak_pauses_and_a_fault_ends);
    tcase_add_test(tests, a_running_program_can_be_interrupted_and_killed);
    tcase_add_test(tests, another_engine_is_refused);
    tcase_add_test(tests, gdb_calls_a_function_and_the_run_goes_on);
    tcase_add_test(tests, gdb_breaks_steps_and_looks);
    tcase_add_test(tests, gdb_sees_cores_as_threads);
    return suite;
}
