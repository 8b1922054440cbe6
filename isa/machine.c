/* The keys of a machine description. One table gives each key's field, unit and limits, and drives
 * setting, printing, checking and comparing. Every value passes through a double, which holds all
 * of them exactly. */
#include "isa/machine.h"

#include "isa/support/settings.h"
#include "isa/support/words.h"

#include <math.h>

typedef enum { UNIT_COUNT, UNIT_BANKS, UNIT_SIZE, UNIT_RATE, UNIT_CLOCK, UNIT_ENERGY } Unit;

typedef struct {
    const char *name;
    size_t offset;
    Unit unit;
    bool structural;
    double least, most;
    const char *meaning;
} Key;

#define KB 1024.0
#define MB (KB * KB)
#define STRUCTURE(field, unit, ...)                                                                \
#field, offsetof(GpnpuMachine, field), UNIT_##unit, true, __VA_ARGS__
#define TIMING(field, unit, ...)                                                                   \
#field, offsetof(GpnpuMachine, field), UNIT_##unit, false, __VA_ARGS__

/* clang-format off */
static const Key keys[] = {
    {STRUCTURE(pe_rows,      COUNT, 2, 32, "rows of the PE array")},
    {STRUCTURE(pe_cols,      COUNT, 2, 32, "columns of the PE array")},
    {STRUCTURE(macs_per_pe,  COUNT, 4, 64, "int8 products of one PE in a cycle")},
    {STRUCTURE(lrm_size,     SIZE,  256, 32 * KB, "local memory of one PE")},
    {STRUCTURE(ocm_size,     SIZE,  16 * KB, 64 * MB, "on-chip memory of one core")},
    {STRUCTURE(num_cores,    COUNT, 1, 8, "cores in a cluster")},
    {STRUCTURE(num_clusters, COUNT, 1, 8, "clusters, each with its own external links")},

    {TIMING(clock_freq_ghz,         CLOCK, 0.001, 100, "the clock, in GHz")},
    {TIMING(ext_rd_bw,              RATE,  1e6, 1e14, "a cluster's rate from external memory")},
    {TIMING(ext_wr_bw,              RATE,  1e6, 1e14, "a cluster's rate to external memory")},
    {TIMING(lrm_port_width,         SIZE,  1, 256, "bytes that the pipeline moves in LRM in a cycle")},
    {TIMING(bus_width,              SIZE,  1, 256, "bytes that the broadcast bus carries in a cycle")},
    {TIMING(array_dma_piece_size,   SIZE,  1, 256, "the most bytes that a DMA lane moves at once")},
    {TIMING(array_dma_piece_cycles, COUNT, 1, 1000, "cycles that a lane takes for a piece")},
    {TIMING(ext_min_run_size,       SIZE,  1, 4 * KB, "bytes that the shortest external run costs")},
    {TIMING(int16_operand_cost,     COUNT, 1, 16, "what each 16-bit operand multiplies products by")},

    {TIMING(bus_restart_cycles,     COUNT, 1, 1000, "from bus.seek to the first data")},
    {TIMING(array_dma_start_cycles, COUNT, 1, 1e5, "to start a transfer between OCM and LRM")},
    {TIMING(ext_start_cycles,       COUNT, 1, 1e5, "to start an external transfer")},
    {TIMING(barrier_cycles,         COUNT, 1, 1e5, "from the last core's arrival at a barrier")},
    {TIMING(alu_latency,            COUNT, 1, 100, "of a simple operation or a neighbour move")},
    {TIMING(multiply_latency,       COUNT, 1, 100, "of a multiplication or requantisation")},
    {TIMING(mac_latency,            COUNT, 1, 100, "from a MAC's last cycle")},
    {TIMING(lrm_latency,            COUNT, 1, 100, "of a load from LRM")},
    {TIMING(scalar_access_latency,  COUNT, 1, 100, "of a scalar read of OCM or of the array")},
    {TIMING(divide_cycles,          COUNT, 1, 1000, "of a division, a square root or an exponential")},
    {TIMING(branch_cycles,          COUNT, 1, 100, "of a taken branch or a jump")},
    {TIMING(dma_queue_depth,        COUNT, 1, 64, "unfinished transfers that an engine holds")},

    {TIMING(icache_size,        SIZE,  KB, 16 * MB, "the instruction cache")},
    {TIMING(icache_ways,        COUNT, 1, 16, "its associativity")},
    {TIMING(icache_line_size,   SIZE,  32, 64 * KB, "its line, a power of two")},
    {TIMING(icache_miss_cycles, COUNT, 0, 1e5, "a miss's stall before the line starts to arrive")},

    {TIMING(energy_register, ENERGY, 0, 1e6, "relative energy of 32 bits in a register")},
    {TIMING(energy_lrm,      ENERGY, 0, 1e6, "the same in LRM")},
    {TIMING(energy_ocm,      ENERGY, 0, 1e6, "the same in OCM")},
    {TIMING(energy_external, ENERGY, 0, 1e6, "the same in external memory")},

    {TIMING(ocm_banks,   BANKS, 0, MACHINE_MAX_BANKS, "banks of OCM; `ideal` has no conflicts")},
    {TIMING(sine_cycles, COUNT, 1, 1000, "of a sine or a cosine")},
    {TIMING(log_cycles,  COUNT, 1, 1000, "of a logarithm")},
};

/* Printing takes the first of PRINTED_SUFFIXES that leaves a whole number, or else none. */
static const struct {
    const char *example;
    struct { const char *text; double factor; } suffixes[13];
} units[] = {
    [UNIT_COUNT] = {"a whole number", {{0}}},
    [UNIT_BANKS] = {"a whole number, auto or ideal", {{0}}},
    [UNIT_SIZE] = {"a whole number of bytes, such as 16, 4kB or 4MB",
        {{"GB", KB * MB}, {"MB", MB}, {"kB", KB}, {"GiB", KB * MB}, {"MiB", MB}, {"KiB", KB},
         {"G", KB * MB}, {"M", MB}, {"k", KB}, {"", 1}, {"B", 1}, {"bytes", 1}}},
    [UNIT_RATE] = {"a rate such as 8GBps",
        {{"TBps", 1e12}, {"GBps", 1e9}, {"MBps", 1e6}, {"TB/s", 1e12}, {"GB/s", 1e9}, {"MB/s", 1e6},
         {"GB", 1e9}, {"MB", 1e6}, {"G", 1e9}, {"M", 1e6}, {"Bps", 1}, {"B/s", 1}}},
    [UNIT_CLOCK] = {"a clock such as 1.2, 1.2GHz or 800MHz", {{"GHz", 1}, {"MHz", 1e-3}}},
    [UNIT_ENERGY] = {"a number", {{0}}},
};
/* clang-format on */

enum { KEY_COUNT = G_N_ELEMENTS(keys), PRINTED_SUFFIXES = 3, LEAST_AUTOMATIC_WIDTH = 16 };

static bool is_whole(Unit unit) {
    return unit != UNIT_CLOCK && unit != UNIT_ENERGY;
}

int gpnpu_machine_key_count(void) {
    return KEY_COUNT;
}

const char *gpnpu_machine_key_name(int key) {
    return keys[key].name;
}

const char *machine_key_meaning(int key) {
    return keys[key].meaning;
}

bool machine_key_is_structural(int key) {
    return keys[key].structural;
}

int gpnpu_machine_key_find(const char *name, GError **error) {
    g_autofree char *wanted = g_strdelimit(settings_trim(name), "-", '_');
    const char *names[KEY_COUNT + 1] = {0};
    for (int key = 0; key < KEY_COUNT; key++) {
        if (g_ascii_strcasecmp(wanted, keys[key].name) == 0)
            return key;
        names[key] = keys[key].name;
    }
    gpnpu_fail(error, GPNPU_ERROR_INPUT, "unknown machine key '%.60s'; did you mean '%s'?", name,
               words_nearest(wanted, names));
    return -1;
}

double gpnpu_machine_value(const GpnpuMachine *machine, int key) {
    const void *field = (const char *)machine + keys[key].offset;
    if (keys[key].unit == UNIT_RATE)
        return (double)*(const int64_t *)field;
    return is_whole(keys[key].unit) ? *(const int *)field : *(const double *)field;
}

static void store(GpnpuMachine *machine, int key, double value) {
    void *field = (char *)machine + keys[key].offset;
    if (keys[key].unit == UNIT_RATE)
        *(int64_t *)field = (int64_t)value;
    else if (is_whole(keys[key].unit))
        *(int *)field = (int)value;
    else
        *(double *)field = value;
}

static char *quantity_text(Unit unit, double value) {
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    if (unit == UNIT_BANKS && value == 0)
        return g_strdup("ideal");
    for (int i = 0; i < PRINTED_SUFFIXES && is_whole(unit) && units[unit].suffixes[i].text; i++) {
        double multiple = value / units[unit].suffixes[i].factor;
        if (multiple >= 1 && multiple == floor(multiple))
            return g_strdup_printf("%.0f%s", multiple, units[unit].suffixes[i].text);
    }
    g_ascii_formatd(digits, sizeof digits, "%.15g", value);
    if (g_ascii_strtod(digits, NULL) != value)
        g_ascii_dtostr(digits, sizeof digits, value);
    return g_strdup(digits);
}

char *gpnpu_machine_value_text(const GpnpuMachine *machine, int key) {
    return quantity_text(keys[key].unit, gpnpu_machine_value(machine, key));
}

/* NAN where `text` is not a quantity of `unit`. */
static double parse_quantity(Unit unit, const char *text) {
    if (unit == UNIT_BANKS && g_ascii_strcasecmp(text, "ideal") == 0)
        return 0;
    char *suffix = NULL;
    double number = g_ascii_strtod(text, &suffix);
    if (suffix == text)
        return NAN;
    suffix += strspn(suffix, " \t");
    double value = *suffix ? NAN : number;
    for (int i = 0; units[unit].suffixes[i].text; i++)
        if (g_ascii_strcasecmp(suffix, units[unit].suffixes[i].text) == 0)
            value = number * units[unit].suffixes[i].factor;
    if (unit == UNIT_RATE)
        return round(value);
    if (unit == UNIT_CLOCK)
        return round(value * 1e9) / 1e9;
    return is_whole(unit) && value != floor(value) ? NAN : value;
}

static bool check_limits(int key, double value, GError **error) {
    const Key *row = &keys[key];
    if (value >= row->least && value <= row->most)
        return true;
    g_autofree char *given = quantity_text(row->unit, value);
    g_autofree char *least = quantity_text(row->unit, row->unit == UNIT_BANKS ? 1 : row->least);
    g_autofree char *most = quantity_text(row->unit, row->most);
    return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s is %s, but must be from %s to %s", row->name,
                      given, least, most);
}

/* "8Gbps" is bits to a network engineer, and bytes to whoever was careless with the shift key. */
static bool check_bytes_are_meant(const Key *key, const char *text, double bytes, GError **error) {
    char *suffix = NULL;
    g_ascii_strtod(text, &suffix);
    suffix += strspn(suffix, " ");
    const char *small_b = strchr(suffix, 'b');
    if (!small_b || !g_ascii_isupper(*suffix))
        return true;
    g_autofree char *as_bytes = g_strdup(text);
    as_bytes[small_b - text] = 'B';
    g_autofree char *as_bits = quantity_text(key->unit, bytes / 8);
    return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "%s is '%.60s', which is ambiguous; write %.60s if that is bytes, or %s if "
                      "it is bits",
                      key->name, text, as_bytes, as_bits);
}

/* For a key that follows another until it is set, the flag that says so. */
static bool *set_flag(GpnpuMachine *machine, int key) {
    switch (keys[key].offset) {
    case offsetof(GpnpuMachine, lrm_port_width): return &machine->lrm_port_width_is_set;
    case offsetof(GpnpuMachine, bus_width): return &machine->bus_width_is_set;
    case offsetof(GpnpuMachine, ocm_banks): return &machine->ocm_banks_is_set;
    default: return NULL;
    }
}

static int automatic_value(const GpnpuMachine *machine, int key) {
    return keys[key].unit == UNIT_BANKS ? 2 * machine->pe_rows
                                        : MAX(LEAST_AUTOMATIC_WIDTH, machine->macs_per_pe);
}

bool gpnpu_machine_set(GpnpuMachine *machine, const char *key, const char *value, GError **error) {
    int index = gpnpu_machine_key_find(key, error);
    if (index < 0)
        return false;
    g_autofree char *text = settings_trim(value);
    GpnpuMachine changed = *machine;
    bool *is_set = set_flag(&changed, index);
    bool automatic = is_set && g_ascii_strcasecmp(text, "auto") == 0;
    double number =
        automatic ? automatic_value(machine, index) : parse_quantity(keys[index].unit, text);
    if (isnan(number))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s is '%.60s', but must be %s",
                          keys[index].name, text, units[keys[index].unit].example);
    if (!check_bytes_are_meant(&keys[index], text, number, error) ||
        !check_limits(index, number, error))
        return false;

    store(&changed, index, number);
    if (is_set)
        *is_set = !automatic;
    for (int other = 0; other < KEY_COUNT; other++)
        if (set_flag(&changed, other) && !*set_flag(&changed, other))
            store(&changed, other, automatic_value(&changed, other));
    /* No report may pass a changed machine off as the preset. */
    if (!machine_equal(machine, &changed) && !g_str_has_suffix(changed.name, MACHINE_MODIFIED))
        g_strlcat(changed.name, MACHINE_MODIFIED, sizeof changed.name);
    *machine = changed;
    return true;
}

bool gpnpu_machine_assign(GpnpuMachine *machine, const char *assignment, GError **error) {
    g_auto(GStrv) sides = g_strsplit(assignment, "=", 2);
    if (g_strv_length(sides) != 2)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "'%.60s' is not KEY=VALUE", assignment);
    return gpnpu_machine_set(machine, sides[0], sides[1], error);
}

bool gpnpu_machine_check(const GpnpuMachine *machine, GError **error) {
    for (int key = 0; key < KEY_COUNT; key++)
        if (!check_limits(key, gpnpu_machine_value(machine, key), error))
            return false;
    if (machine->lrm_size % 64 || machine->ocm_size % 64)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s must be a multiple of 64 bytes",
                          machine->lrm_size % 64 ? "lrm_size" : "ocm_size");
    if (machine->ocm_banks_is_set && machine->ocm_banks &&
        machine->ocm_banks * 16 < machine->bus_width)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "ocm_banks must be enough to feed bus_width, at 16 bytes each");
    if (machine->icache_line_size & (machine->icache_line_size - 1))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "icache_line_size must be a power of two");
    if (machine->icache_size % (machine->icache_ways * machine->icache_line_size))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "icache_size must be a multiple of icache_ways x icache_line_size");
    return true;
}

bool machine_equal(const GpnpuMachine *first, const GpnpuMachine *second) {
    for (int key = 0; key < KEY_COUNT; key++)
        if (gpnpu_machine_value(first, key) != gpnpu_machine_value(second, key))
            return false;
    return true;
}

bool gpnpu_machine_compatible(const GpnpuMachine *compiled_for, const GpnpuMachine *run_on,
                              GError **error) {
    g_autoptr(GString) differences = g_string_new("");
    for (int key = 0; key < KEY_COUNT; key++) {
        g_autofree char *wanted = gpnpu_machine_value_text(compiled_for, key);
        g_autofree char *given = gpnpu_machine_value_text(run_on, key);
        if (keys[key].structural && strcmp(wanted, given) != 0)
            g_string_append_printf(differences, "%s%s = %s, not %s", differences->len ? "; " : "",
                                   keys[key].name, wanted, given);
    }
    return !differences->len ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "the program was compiled for %s; only timing may differ at run time",
                      differences->str);
}

char *gpnpu_machine_text(const GpnpuMachine *machine) {
    GpnpuMachine copy = *machine;
    GString *text = g_string_new("[machine]\n");
    g_string_append_printf(text, "name = %s\n", machine->name);
    for (int key = 0; key < KEY_COUNT; key++) {
        const bool *is_set = set_flag(&copy, key);
        g_autofree char *value = gpnpu_machine_value_text(machine, key);
        bool automatic = is_set && !*is_set &&
                         gpnpu_machine_value(machine, key) == automatic_value(machine, key);
        g_string_append_printf(text, "%s = %s\n", keys[key].name, automatic ? "auto" : value);
    }
    return g_string_free(text, FALSE);
}
