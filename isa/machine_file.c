/* Machine files, and the presets, which are machine files built into the library. Reading gathers
 * the settings first, so that their order does not matter and a repeated key is noticed. */
#include "isa/machine.h"

#include "isa/support/embed.h"
#include "isa/support/settings.h"

#include <ini.h>

ISA_EMBED(machine_preset_qc_n, "isa/presets/qc-n.ini");
ISA_EMBED(machine_preset_qc_n_slow, "isa/presets/qc-n-slow.ini");
ISA_EMBED(machine_preset_qc_p, "isa/presets/qc-p.ini");
ISA_EMBED(machine_preset_qc_u, "isa/presets/qc-u.ini");

static const struct {
    const char *name, *text;
} presets[] = {{"qc-n", machine_preset_qc_n},
               {"qc-n-slow", machine_preset_qc_n_slow},
               {"qc-p", machine_preset_qc_p},
               {"qc-u", machine_preset_qc_u}};

enum { PRESET_COUNT = G_N_ELEMENTS(presets), MAX_NAME_BYTES = 48 };

/* Keeps to what a machine file and a terminal can both carry. */
static void set_name(GpnpuMachine *machine, const char *name) {
    g_autofree char *valid = g_utf8_make_valid(name, -1);
    size_t length = strlen(valid);
    size_t limit =
        g_str_has_suffix(valid, MACHINE_MODIFIED) ? sizeof machine->name - 1 : MAX_NAME_BYTES;
    if (length > limit)
        *g_utf8_find_prev_char(valid, valid + MAX_NAME_BYTES + 1) = '\0';
    for (char *letter = valid; *letter; letter++)
        if (g_ascii_iscntrl(*letter) || strchr("#;\"'", *letter))
            *letter = '_';
    memset(machine->name, 0, sizeof machine->name);
    g_strlcpy(machine->name, g_strstrip(valid), sizeof machine->name);
}

static int find_preset(const char *name) {
    for (int i = 0; i < PRESET_COUNT; i++)
        if (g_ascii_strcasecmp(name, presets[i].name) == 0)
            return i;
    return -1;
}

static int apply_preset_line(void *machine, G_GNUC_UNUSED const char *section, const char *key,
                             const char *value) {
    return strcmp(key, "name") == 0 || gpnpu_machine_set(machine, key, value, NULL);
}

static GpnpuMachine preset(int index) {
    GpnpuMachine machine = {0};
    int bad_line = ini_parse_string(presets[0].text, apply_preset_line, &machine);
    if (index)
        bad_line |= ini_parse_string(presets[index].text, apply_preset_line, &machine);
    g_assert(!bad_line);
    set_name(&machine, presets[index].name);
    return machine;
}

GpnpuMachine gpnpu_machine_default(void) {
    return preset(0);
}

const char *machine_preset_name(int index) {
    return index >= 0 && index < PRESET_COUNT ? presets[index].name : NULL;
}

static bool refuse_preset(const char *name, const char *what, GError **error) {
    g_autoptr(GString) names = g_string_new("");
    for (int i = 0; i < PRESET_COUNT; i++)
        g_string_append_printf(names, "%s%s", i ? ", " : "", presets[i].name);
    return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: no such %s; the presets are %s", name, what,
                      names->str);
}

bool machine_file_apply(GpnpuMachine *machine, const char *key, const char *value, GError **error) {
    if (g_ascii_strcasecmp(key, "name") == 0) {
        if (*value)
            set_name(machine, value);
        return true;
    }
    if (g_ascii_strcasecmp(key, "preset") != 0)
        return gpnpu_machine_set(machine, key, value, error);
    if (find_preset(value) < 0)
        return refuse_preset(value, "preset", error);
    *machine = preset(find_preset(value));
    return true;
}

/* The preset replaces all keys, so it goes first. A key changes the name, so that goes last. */
static int stage_of(const Setting *setting) {
    return (strcmp(setting->key, "name") == 0) - (strcmp(setting->key, "preset") == 0);
}

static int compare_stages(const void *first, const void *second) {
    return stage_of(first) - stage_of(second);
}

static bool apply_setting(GpnpuMachine *machine, const Setting *settings, size_t index,
                          GError **error) {
    const Setting *setting = &settings[index];
    GpnpuMachine before = *machine;
    if (!machine_file_apply(machine, setting->key, setting->value, error))
        return false;
    bool changed = !machine_equal(&before, machine) || strcmp(before.name, machine->name) != 0;
    for (size_t i = 0; changed && i < index; i++)
        if (strcmp(settings[i].key, setting->key) == 0)
            return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s has another value on line %d",
                              setting->key, settings[i].line);
    return true;
}

bool gpnpu_machine_parse(GpnpuMachine *machine, const char *text, size_t size, const char *origin,
                         GError **error) {
    g_autoptr(GArray) settings = settings_parse(text, size, origin, error);
    if (!settings)
        return false;
    /* Whoever names a file means another machine, and would take qc-n's cycles for that one's. */
    if (!settings->len)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "%s: sets no key; for the default machine, write 'preset = qc-n'",
                          origin);

    GpnpuMachine result = gpnpu_machine_default();
    g_array_sort(settings, compare_stages);
    for (size_t i = 0; i < settings->len; i++)
        if (!apply_setting(&result, &g_array_index(settings, Setting, 0), i, error)) {
            g_prefix_error(error, "%s:%d: ", origin, g_array_index(settings, Setting, i).line);
            return false;
        }
    if (!gpnpu_machine_check(&result, error)) {
        g_prefix_error(error, "%s: ", origin);
        return false;
    }
    /* An edited copy of a preset's file still has the preset's name. */
    int namesake = find_preset(result.name);
    GpnpuMachine original = namesake < 0 ? result : preset(namesake);
    if (!machine_equal(&result, &original))
        g_strlcat(result.name, MACHINE_MODIFIED, sizeof result.name);
    *machine = result;
    return true;
}

bool gpnpu_machine_load(GpnpuMachine *machine, const char *preset_or_path, GError **error) {
    if (find_preset(preset_or_path) >= 0)
        return machine_file_apply(machine, "preset", preset_or_path, error);
    if (!g_file_test(preset_or_path, G_FILE_TEST_EXISTS))
        return refuse_preset(preset_or_path, "machine file or preset", error);
    g_autoptr(GBytes) text = gpnpu_file_load(preset_or_path, GPNPU_MACHINE_MAX_FILE_BYTES, error);
    return text && gpnpu_machine_parse(machine, g_bytes_get_data(text, NULL),
                                       g_bytes_get_size(text), preset_or_path, error);
}
