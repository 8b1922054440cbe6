/* A module's name is its shape: rows, columns, LRM and OCM. The keys of what lies outside the core
 * go to the harness. Every other key is in the design, and must be as on qc-n. */
#include "sim/cosim/loader.h"

#include <dlfcn.h>
#include <gmodule.h>

/* The core's own cycles are a part of each start, and it takes this much in a cycle. */
enum { LEAST_START_CYCLES = 8, AXI_BYTES = 16 };

static const char *const shape_keys[] = {"pe_rows", "pe_cols", "lrm_size", "ocm_size", NULL};
static const char *const outside_keys[] = {
    "clock_freq_ghz",   "ext_rd_bw",          "ext_wr_bw",      "ext_min_run_size",
    "ext_start_cycles", "icache_miss_cycles", "barrier_cycles", NULL};

static bool check_design(const GpnpuMachine *machine, GError **error) {
    GpnpuMachine design = gpnpu_machine_default();
    design.ocm_banks = 2 * machine->pe_rows;
    for (int key = 0; key < gpnpu_machine_key_count(); key++) {
        const char *name = gpnpu_machine_key_name(key);
        if (gpnpu_machine_value(machine, key) == gpnpu_machine_value(&design, key) ||
            g_strv_contains(shape_keys, name) || g_strv_contains(outside_keys, name) ||
            g_str_has_prefix(name, "energy_"))
            continue;
        g_autofree char *wanted = gpnpu_machine_value_text(machine, key);
        g_autofree char *built = gpnpu_machine_value_text(&design, key);
        return gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED,
                          "the RTL cannot be built with %s = %s, only with %s; run this machine "
                          "on the stepping engine",
                          name, wanted, built);
    }
    return true;
}

static bool check_outside(const GpnpuMachine *machine, GError **error) {
    if (MIN(machine->ext_start_cycles, machine->icache_miss_cycles) < LEAST_START_CYCLES)
        return gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED,
                          "the RTL needs ext_start_cycles and icache_miss_cycles of at least %d",
                          LEAST_START_CYCLES);
    if ((double)MAX(machine->ext_rd_bw, machine->ext_wr_bw) >
        AXI_BYTES * machine->clock_freq_ghz * 1e9)
        return gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED,
                          "the RTL's AXI port carries %d bytes a cycle, which is less than "
                          "ext_rd_bw or ext_wr_bw",
                          AXI_BYTES);
    return true;
}

/* Modules are installed in a folder beside the library, and built in one beside the library's. */
static char *find_module(const char *name) {
    const char *chosen = g_getenv("GPNPU_RTL");
    if (chosen && *chosen)
        return g_build_filename(chosen, name, NULL);
    Dl_info library = {.dli_fname = "."};
    dladdr(shape_keys, &library);
    g_autofree char *folder = g_path_get_dirname(library.dli_fname);
    g_autofree char *installed = g_build_filename(folder, "gpnpu", name, NULL);
    return g_file_test(installed, G_FILE_TEST_EXISTS)
               ? g_steal_pointer(&installed)
               : g_build_filename(folder, "..", "rtl", name, NULL);
}

static char *build_command(const GpnpuMachine *machine) {
    GpnpuMachine usual = gpnpu_machine_default();
    GString *command = g_string_new("./bootstrap rtl");
    for (const char *const *name = shape_keys; *name; name++) {
        int key = gpnpu_machine_key_find(*name, NULL);
        if (gpnpu_machine_value(machine, key) != gpnpu_machine_value(&usual, key))
            g_string_append_printf(command, " %s=%.0f", *name, gpnpu_machine_value(machine, key));
    }
    return g_string_free(command, FALSE);
}

const RtlModule *cosim_load(const GpnpuMachine *machine, GError **error) {
    if (!check_design(machine, error) || !check_outside(machine, error))
        return NULL;
    g_autofree char *name = g_strdup_printf("%dx%d-%d-%d.so", machine->pe_rows, machine->pe_cols,
                                            machine->lrm_size, machine->ocm_size);
    g_autofree char *path = find_module(name);
    g_autofree char *command = build_command(machine);
    if (!g_file_test(path, G_FILE_TEST_EXISTS)) {
        gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED,
                   "the RTL is not built for this machine; in gpnpu's source folder, run: %s",
                   command);
        return NULL;
    }
    GModule *file = g_module_open(path, G_MODULE_BIND_LOCAL);
    void *module = NULL;
    if (!file || !g_module_symbol(file, G_STRINGIFY(RTL_MODULE), &module))
        gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED,
                   "%s is not this version's RTL (%s); in gpnpu's source folder, run: %s", path,
                   g_module_error(), command);
    if (file && !module)
        g_module_close(file);
    return module;
}
