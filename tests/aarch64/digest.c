/* digest PROGRAM.elf...: runs each program on seeded inputs, and prints its cycles and a checksum
 * of its outputs and counters. It needs only isa/ and sim/, so it is easy to build for another
 * host. */
#include <gpnpu/sim.h>

static GpnpuTensor *seeded_input(const GpnpuPort *port, GRand *random) {
    GpnpuTensor *tensor = gpnpu_tensor_new(&port->shape);
    int32_t low = MAX(port->format.low, -1000);
    int32_t high = MIN(port->format.high, 1000);
    for (int64_t i = 0; i < gpnpu_shape_elements(&port->shape); i++)
        tensor->data[i] =
            (float)gpnpu_format_decode(&port->format, g_rand_int_range(random, low, high + 1));
    return tensor;
}

static void print_digest(const GpnpuRun *run) {
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    for (int i = 0; i < run->output_count; i++)
        g_checksum_update(sum, (const guchar *)run->outputs[i]->data,
                          gpnpu_shape_elements(&run->outputs[i]->shape) * (gssize)sizeof(float));
    for (int i = 0; i < run->region_count; i++)
        g_checksum_update(sum, (const guchar *)&run->regions[i].counters, sizeof(GpnpuCounters));
    g_print("%" G_GINT64_FORMAT " %s\n", run->total_cycles, g_checksum_get_string(sum));
}

static bool digest(const char *path, GError **error) {
    g_autoptr(GpnpuProgram) program = gpnpu_program_load(path, error);
    g_autoptr(GpnpuSimulator) simulator =
        program ? gpnpu_simulator_new(program, NULL, error) : NULL;
    if (!simulator)
        return false;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_tensor_free);
    for (guint i = 0; i < program->inputs->len; i++)
        g_ptr_array_add(inputs, seeded_input(gpnpu_program_input(program, i), random));
    g_autoptr(GpnpuRun) run = gpnpu_simulator_run(
        simulator, (const GpnpuTensor *const *)inputs->pdata, (int)inputs->len, NULL, error);
    if (run)
        print_digest(run);
    return run;
}

int main(int count, char **arguments) {
    g_autoptr(GError) error = NULL;
    g_print("%s\n", gpnpu_backend_name(gpnpu_backend_best()));
    for (int i = 1; i < count; i++)
        if (!digest(arguments[i], &error)) {
            g_printerr("%s\n", error->message);
            return 1;
        }
    return 0;
}
