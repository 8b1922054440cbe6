/* A run as its caller sees it: tensors in and out, counters, records, traces and callbacks. */
#include "tests/sim/harness.h"

#include <gpnpu/sim.h>

/* Adds 10 to four bytes on each core, in three regions. */
#define ADD_TEN                                                                                    \
    ".input {\"name\":\"x\",\"shape\":[4],\"type\":\"i8\",\"scale\":0.5,\"address\":\"x\"};"       \
    ".output {\"name\":\"y\",\"shape\":[2,2],\"type\":\"i8\",\"scale\":0.5,\"address\":\"y\"};"    \
    "region fetch; li x5, OCM; core x4; slli x4, x4, 2; la x6, x; add x6, x6, x4;"                 \
    "dma.set read, bytes, 4; dma.start read, x6, x5; dma.wait read, 0;"                            \
    "region add; bus.seek x5; loop 4, .Lend; vmov v1, bus.i8; vadd v2, v1, 10;"                    \
    "vstore i8[x8]+=1, v2; .Lend:;"                                                                \
    "dma.set store, bytes, 4; dma.start store, x0, x5; dma.wait store, 0;"                         \
    "region put; la x6, y; add x6, x6, x4; dma.set write, bytes, 4; dma.start write, x5, x6;"      \
    "dma.wait write, 0; sw x0, 0(x5)" EXIT ".data; x: .zero 16; y: .zero 16"

static GpnpuTensor *four(float a, float b, float c, float d) {
    GpnpuTensor *tensor = gpnpu_tensor_new(&(GpnpuShape){1, {4}});
    memcpy(tensor->data, (float[]){a, b, c, d}, 4 * sizeof(float));
    return tensor;
}

static void assert_values(const GpnpuTensor *tensor, float a, float b, float c, float d) {
    const float expected[] = {a, b, c, d};
    ck_assert_int_eq(gpnpu_shape_elements(&tensor->shape), 4);
    for (int i = 0; i < 4; i++)
        ck_assert_float_eq(tensor->data[i], expected[i]);
}

static Trial *add_ten(GpnpuProgram *program, const GpnpuRunOptions *options) {
    g_autoptr(GpnpuTensor) input = four(1, -2.4F, 0, -100);
    return trial_of_program(program, (const GpnpuTensor *[]){input}, 1, options);
}

START_TEST(tensors_go_in_and_come_out) {
    g_autoptr(Trial) trial = add_ten(assemble("", ADD_TEN), NULL);
    ck_assert_int_eq(trial->run->output_count, 1);
    ck_assert_int_eq(trial->run->outputs[0]->shape.rank, 2);
    assert_values(trial->run->outputs[0], 6, 2.5F, 5, -59);
    ck_assert_int_eq(trial->run->clipped_inputs, 1);
}

START_TEST(each_part_has_its_own_gain) {
    GpnpuProgram *program = assemble("", ADD_TEN);
    static const GpnpuPart in[] = {{1, 1000}, {0, 1}, {3, 0.25}};
    static const GpnpuPart out[] = {{1, 2}, {1, 1}};
    GpnpuPort *input = gpnpu_program_input(program, 0), *output = gpnpu_program_output(program, 0);
    input->parts = g_memdup2(in, sizeof in), input->part_count = 3;
    output->parts = g_memdup2(out, sizeof out), output->part_count = 2, output->part_axis = 1;
    g_autoptr(GpnpuTensor) values = four(1500, 0.25F, -0.125F, 100);
    g_autoptr(Trial) trial = trial_of_program(program, (const GpnpuTensor *[]){values}, 1, NULL);
    /* Stored as 3, 2, -1 and 127, and the last wraps round to -119. */
    assert_values(trial->run->outputs[0], 13, 6, 9, -59.5F);
    ck_assert_int_eq(trial->run->clipped_inputs, 1);
}

START_TEST(whole_ports_are_exact_throughout_int32) {
#define WHOLE "\"shape\":[2],\"type\":\"i32\",\"whole\":true,\"address\":\"x\"};"
    GpnpuProgram *program = assemble("", ".input {\"name\":\"x\"," WHOLE
                                         ".output {\"name\":\"y\"," WHOLE EXIT ".data; x: .zero 8");
    g_autoptr(GpnpuTensor) input = gpnpu_tensor_new_integers(&(GpnpuShape){1, {2}});
    gpnpu_tensor_set(input, 0, INT32_MAX);
    gpnpu_tensor_set(input, 1, -16777217);
    const GpnpuTensor *inputs[] = {input};
    g_autoptr(Trial) trial = trial_of_program(program, inputs, 1, NULL);
    ck_assert_mem_eq(trial->run->outputs[0]->integers, input->integers, 2 * sizeof(int32_t));
    input->data[1] = 3e9F;
    g_autoptr(GError) error = NULL;
    ck_assert(!gpnpu_simulator_run(trial->simulator, inputs, 1, NULL, &error));
    ck_assert_contains(error->message, "element 1 of input 'x' is beyond int32");
}

START_TEST(each_core_of_a_batch_takes_its_own_input) {
    GpnpuProgram *program = assemble("num_cores=3", ADD_TEN);
    program->core_mode = GPNPU_CORES_BATCH;
    gpnpu_program_input(program, 0)->core_stride_bytes = 4;
    gpnpu_program_output(program, 0)->core_stride_bytes = 4;
    g_autoptr(GpnpuTensor) first = four(1, 2, 3, 4);
    g_autoptr(GpnpuTensor) second = four(5, 6, 7, 8);
    g_autoptr(Trial) trial =
        trial_of_program(program, (const GpnpuTensor *[]){first, second}, 2, NULL);
    ck_assert_int_eq(trial->run->output_count, 2);
    assert_values(trial->run->outputs[0], 6, 7, 8, 9);
    assert_values(trial->run->outputs[1], 10, 11, 12, 13);
}

static void assert_refused(GpnpuSimulator *simulator, const GpnpuTensor *input,
                           const GpnpuRunOptions *options, const char *message) {
    g_autoptr(GError) error = NULL;
    ck_assert(!gpnpu_simulator_run(simulator, &input, input != NULL, options, &error));
    ck_assert_contains(error->message, message);
}

START_TEST(bad_requests_are_refused) {
    g_autoptr(GpnpuProgram) program = assemble("", ADD_TEN);
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, NULL);
    g_autoptr(GpnpuTensor) good = four(0, 0, 0, 0);
    g_autoptr(GpnpuTensor) not_a_number = four(0, 0, NAN, 0);
    g_autoptr(GpnpuTensor) too_long = gpnpu_tensor_new(&(GpnpuShape){2, {1, 5}});
    assert_refused(simulator, NULL, NULL, "takes 1 input, but got 0");
    assert_refused(simulator, too_long, NULL, "input 'x' is 1x5, but the program takes 4");
    assert_refused(simulator, not_a_number, NULL, "element 2 of input 'x'");
    assert_refused(simulator, good, &(GpnpuRunOptions){.trace_region = "sub"}, "no region 'sub'");
    assert_refused(simulator, good, &(GpnpuRunOptions){.capture = (const char *[]){"z", NULL}},
                   "cannot capture 'z'");
}

START_TEST(a_frozen_input_takes_only_its_compiled_values) {
    g_autoptr(GpnpuProgram) program = assemble("", ADD_TEN);
    gpnpu_program_input(program, 0)->frozen = g_strdup("1 2 0 4.5");
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, NULL);
    g_autoptr(GpnpuTensor) same = four(1, 2, -0.0F, 4.5F);
    g_autoptr(GpnpuTensor) other = four(2, 1, 0, 4.5F);
    g_autoptr(GpnpuRun) run =
        gpnpu_simulator_run(simulator, (const GpnpuTensor *[]){same}, 1, NULL, NULL);
    ck_assert(run);
    assert_refused(simulator, other, NULL,
                   "input 'x' is 2 1 0 4.5, but the program was compiled for 1 2 0 4.5");
}

START_TEST(a_negative_scale_clips_no_more_than_a_positive_one) {
    GpnpuProgram *program = assemble("", ADD_TEN);
    gpnpu_program_input(program, 0)->format.scale = -0.5;
    g_autoptr(Trial) trial = add_ten(program, NULL);
    ck_assert_int_eq(trial->run->clipped_inputs, 1);
}

START_TEST(only_timing_may_differ_from_the_program) {
    g_autoptr(GpnpuProgram) program = assemble("", EXIT);
    GpnpuMachine machine = program->machine;
    machine.ext_rd_bw *= 2;
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, &machine, NULL);
    g_autoptr(GpnpuRun) run = gpnpu_simulator_run(simulator, NULL, 0, NULL, NULL);
    ck_assert_int_eq(run->total_cycles, 100 + 256 + 3);
    machine.pe_rows = 4;
    g_autoptr(GError) error = NULL;
    ck_assert(!gpnpu_simulator_new(program, &machine, &error));
    ck_assert_contains(error->message, "pe_rows");
}

/* The program adds up what it finds in each kind of storage, and then spoils it all. */
START_TEST(every_run_starts_cold) {
    g_autoptr(GpnpuProgram) program = assemble(
        "", "li x5, OCM + 0x300000; la x6, seven; lw a0, 8(x5); add a0, a0, x9;"
            "vadd v1, v1, i32[x0+4000]; vread x7, v1, x0; add a0, a0, x7;"
            "dma.set read, bytes, 4; dma.start read, x6, x5; dma.wait read, 0; lw x7, 0(x5);"
            "add a0, a0, x7; li x9, 1; sw x9, 8(x5); vmov v1, 1; vstore i32[x0+4000], v1;"
            "dma.set write, bytes, 4; dma.fill write, x0, x6; dma.set read, source, 4;"
            "li a7, 93; ecall; .data; seven: .word 7");
    program->external_bytes = GPNPU_PROGRAM_MAX_BYTES;
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, NULL);
    g_autoptr(GpnpuRun) first = gpnpu_simulator_run(simulator, NULL, 0, NULL, NULL);
    assert_refused(simulator, NULL, &(GpnpuRunOptions){.cycle_limit = 700}, "cycle limit");
    g_autoptr(GpnpuRun) second = gpnpu_simulator_run(simulator, NULL, 0, NULL, NULL);
    ck_assert_int_eq(first->exit_status, 7);
    ck_assert_int_eq(second->exit_status, 7);
    ck_assert_mem_eq(&first->counters, &second->counters, sizeof first->counters);
}

START_TEST(traffic_is_as_counted_by_hand) {
    g_autoptr(Trial) trial = trial_run(
        "", "li x5, OCM; region counted; bus.seek x5; vmac v0, i16[x0], bus.i8, 10;"
            "vstore i32[x0], v4, 2; veast v1, v2; vadd v1, v2, x5; lh x7, 0(x5); sw x5, 0(x5);"
            "dma.set load, bytes, 100; dma.start load, x5, x0; dma.wait load, 0;"
            "dma.fill load, x0, x0; region after");
    const GpnpuCounters *counters = &trial_region(trial, 0, "counted")->counters;
    ck_assert_int_eq(counters->instructions, 12);
    ck_assert_mem_eq(counters->mix, ((int64_t[]){2, 1, 5, 1, 1, 1, 1}), sizeof counters->mix);
    ck_assert_int_eq(counters->products, 64 * 10);
    ck_assert_int_eq(counters->bus_bytes, 10);
    ck_assert_int_eq(counters->register_bytes, 4 * (64 * (2 + 2 + 2 + 2) + (1 + 1 + 2 + 2 + 1)));
    ck_assert_int_eq(counters->lrm_read_bytes, 64 * 20);
    ck_assert_int_eq(counters->lrm_write_bytes, 64 * 8 + 200);
    ck_assert_int_eq(counters->ocm_read_bytes, 10 + 2 + 100);
    ck_assert_int_eq(counters->ocm_write_bytes, 4);
    ck_assert_int_eq(counters->dma_transfers[GPNPU_DMA_LOAD], 2);
    ck_assert_int_eq(counters->dma_busy_cycles[GPNPU_DMA_LOAD], 2 * (16 + 25));
}

START_TEST(records_add_up_to_the_counters) {
    g_autoptr(Trial) trial =
        add_ten(assemble("", ADD_TEN), &(GpnpuRunOptions){.record_instructions = true});
    const GpnpuRun *run = trial->run;
    GpnpuCounters sum = {0};
    for (int i = 0; i < run->instruction_count; i++) {
        sum.instructions += run->instructions[i].executions;
        for (int category = 0; category < GPNPU_CATEGORY_COUNT; category++)
            sum.cycles[category] += run->instructions[i].cycles[category];
    }
    ck_assert_int_eq(sum.instructions, run->counters.instructions);
    ck_assert_mem_eq(sum.cycles, run->counters.cycles, sizeof sum.cycles);

    ck_assert_int_eq(run->span_count, 3);
    ck_assert_int_eq(run->spans[2].end_cycle, run->total_cycles);
    ck_assert_int_eq(run->transfer_count, 3);
    const GpnpuTransfer *store = &run->transfers[1];
    ck_assert_str_eq(gpnpu_dma_engine_name(store->engine), "store");
    ck_assert_int_eq(store->start_cycle, store->issue_cycle + 1);
    ck_assert_int_eq(store->end_cycle, store->start_cycle + 17);
    ck_assert_int_eq(store->wait_cycles, 17);
}

static void note_event(void *lines, const GpnpuTraceEvent *event) {
    g_string_append_printf(lines, "%d %s", (int)event->cycles, event->text);
    for (GpnpuStall stall = 0; stall < GPNPU_STALL_COUNT; stall++)
        if (event->stall_cycles[stall])
            g_string_append_printf(lines, " <%s>", gpnpu_stall_name(stall));
    g_string_append_c(lines, '\n');
}

static char *trace(GpnpuRunOptions options) {
    g_autoptr(GpnpuProgram) program =
        assemble("", "region a; vmul v1, v1, v1; region b; vmov v2, v1; ebreak");
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, NULL);
    options.trace = note_event;
    options.user = g_string_new("");
    ck_assert(!gpnpu_simulator_run(simulator, NULL, 0, &options, NULL));
    return g_string_free(options.user, FALSE);
}

START_TEST(a_trace_keeps_to_its_region_or_cycles) {
    g_autofree char *by_region = trace((GpnpuRunOptions){.trace_region = "b"});
    ck_assert_contains(by_region, "\n2 vmov v2, v1 <result>\n");
    ck_assert(!strstr(by_region, "vmul"));
    g_autofree char *by_cycle =
        trace((GpnpuRunOptions){.trace_from_cycle = 613, .trace_to_cycle = 614});
    ck_assert_str_eq(by_cycle, "1 vmul v1, v1, v1\n");
}

static void list_tensor(GpnpuProgram *program, const char *name, uint32_t address, int region) {
    GpnpuProgramTensor tensor = {.name = g_strdup(name),
                                 .shape = {2, {2, 2}},
                                 .format = gpnpu_format_plain(GPNPU_I8, 1),
                                 .address = address,
                                 .stride_bytes = {1, 2},
                                 .region = (int)program->regions->len - 3 + region};
    g_array_append_val(program->tensors, tensor);
}

START_TEST(tensors_are_captured_when_their_region_ends) {
    GpnpuProgram *program = assemble("", ADD_TEN);
    list_tensor(program, "before", ISA_OCM_BASE, 0);
    list_tensor(program, "after", ISA_OCM_BASE, 1);
    list_tensor(program, "fused", 0, 1);
    list_tensor(program, "out", gpnpu_program_output(program, 0)->address, 2);
    g_autoptr(Trial) trial = add_ten(program, &(GpnpuRunOptions){.capture_all = true});
    ck_assert_int_eq(trial->run->capture_count, 3);
    assert_values(trial->run->captures[0].tensor, 2, 0, -5, -128);
    assert_values(trial->run->captures[1].tensor, 12, 10, 5, -118);
    assert_values(trial->run->captures[2].tensor, 12, 10, 5, -118);

    g_autoptr(GpnpuTensor) input = four(0, 0, 0, 0);
    GpnpuRunOptions options = {.capture = (const char *[]){"after", NULL}};
    g_autoptr(GpnpuRun) one =
        gpnpu_simulator_run(trial->simulator, (const GpnpuTensor *[]){input}, 1, &options, NULL);
    ck_assert_int_eq(one->capture_count, 1);
    ck_assert_str_eq(one->captures[0].name, "after");
    options.capture = (const char *[]){"fused", NULL};
    assert_refused(trial->simulator, input, &options, "never lies whole");
}

/* Each core writes its byte; after the barrier, the first core spoils them all. */
START_TEST(a_capture_has_the_work_of_every_core) {
    GpnpuProgram *program =
        assemble("num_cores=4",
                 "region make; core x4; la x6, room; add x7, x6, x4; dma.set write, pattern, x4+1;"
                 "dma.set write, bytes, 1; dma.fill write, x0, x7; dma.wait write, 0; barrier;"
                 "region reuse; bnez x4, .Lend; dma.set write, bytes, 4; dma.fill write, x0, x6;"
                 ".Lend: region end" EXIT ".data; room: .zero 4");
    list_tensor(program, "all", program->data_address, 0);
    g_autoptr(Trial) trial =
        trial_of_program(program, NULL, 0, &(GpnpuRunOptions){.capture_all = true});
    assert_values(trial->run->captures[0].tensor, 1, 3, 2, 4);
}

static bool cancel_second(void *calls, G_GNUC_UNUSED const char *stage, G_GNUC_UNUSED int64_t done,
                          G_GNUC_UNUSED int64_t total) {
    return ++*(int *)calls < 2;
}

START_TEST(the_observer_can_cancel) {
    g_autoptr(GpnpuProgram) program = assemble("", ".Lagain: j .Lagain");
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, NULL);
    int calls = 0;
    GpnpuRunOptions options = {.engine = _i,
                               .observer = &(GpnpuObserver){cancel_second, NULL, &calls}};
    assert_refused(simulator, NULL, &options, "cancelled");
    ck_assert_int_eq(calls, 2);
}

START_TEST(counters_have_names) {
    ck_assert_str_eq(gpnpu_category_name(GPNPU_CATEGORY_DATA_EXTERNAL), "data_external");
    ck_assert_str_eq(gpnpu_stall_name(GPNPU_STALL_BARRIER), "barrier");
}

Suite *runs_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("runs", &tests);
    tcase_add_test(tests, tensors_go_in_and_come_out);
    tcase_add_test(tests, each_part_has_its_own_gain);
    tcase_add_test(tests, whole_ports_are_exact_throughout_int32);
    tcase_add_test(tests, each_core_of_a_batch_takes_its_own_input);
    tcase_add_test(tests, bad_requests_are_refused);
    tcase_add_test(tests, a_frozen_input_takes_only_its_compiled_values);
    tcase_add_test(tests, a_negative_scale_clips_no_more_than_a_positive_one);
    tcase_add_test(tests, only_timing_may_differ_from_the_program);
    tcase_add_test(tests, every_run_starts_cold);
    tcase_add_test(tests, traffic_is_as_counted_by_hand);
    tcase_add_test(tests, records_add_up_to_the_counters);
    tcase_add_test(tests, a_trace_keeps_to_its_region_or_cycles);
    tcase_add_test(tests, tensors_are_captured_when_their_region_ends);
    tcase_add_test(tests, a_capture_has_the_work_of_every_core);
    tcase_add_loop_test(tests, the_observer_can_cancel, 0, 2);
    tcase_add_test(tests, counters_have_names);
    return suite;
}
