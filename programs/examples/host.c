/* A host program that uses libgpnpu: it compiles a model, runs it, and asks SQL about the cycles.
 *
 *     cc host.c -o host $(pkg-config --cflags --libs gpnpu)
 *     ./host model.onnx calibration/ inputs/
 *
 * The inputs are tensors. For audio, set a decoder in the source and in the job. */
#include <gpnpu/jobs.h>

static GpnpuProgram *compile(const char *path, const char *calibration_path, GError **error) {
    g_autoptr(GPtrArray) inputs = gpnpu_inputs_list((const char *[]){calibration_path, NULL});
    GpnpuModelSource source = {.path = path, .calibration = inputs};
    g_autoptr(GPtrArray) calibration = NULL;
    g_autoptr(GpnpuModel) model = gpnpu_source_load(&source, &calibration, error);
    if (!model)
        return NULL;

    GpnpuCompileOptions options = {.calibration = calibration};
    g_autoptr(GpnpuQuantised) quantised = gpnpu_source_quantise(&source, model, &options, error);
    GpnpuMachine machine = gpnpu_machine_default();
    return quantised ? gpnpu_source_generate(&source, quantised, &machine, &options, error) : NULL;
}

static bool show_result(G_GNUC_UNUSED void *user, const GpnpuResult *result, GError **error) {
    if (result->error) {
        g_propagate_error(error, g_error_copy(result->error));
        return false;
    }
    printf("%s: %g in %" G_GINT64_FORMAT " cycles\n", result->input,
           result->run->outputs[0]->data[0], result->run->total_cycles);
    return true;
}

static bool run(const GpnpuProgram *program, const char *inputs_path, GError **error) {
    g_autoptr(GPtrArray) inputs = gpnpu_inputs_list((const char *[]){inputs_path, NULL});
    g_autoptr(GpnpuProfile) profile = gpnpu_profile_open(NULL, GPNPU_PROFILE_APPEND, error);
    GpnpuJob job = {.program = program, .profile = profile, .on_result = show_result};
    return profile && gpnpu_job_run(&job, inputs, error) &&
           gpnpu_profile_query(profile, "SELECT region, total FROM region_cycles WHERE run_id = 1",
                               NULL, GPNPU_QUERY_TABLE, stdout, error);
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fprintf(stderr, "usage: host MODEL.onnx CALIBRATION INPUTS\n");
        return 2;
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuProgram) program = compile(argv[1], argv[2], &error);
    if (program && run(program, argv[3], &error))
        return 0;
    fprintf(stderr, "host: %s\n", error->message);
    return 1;
}
