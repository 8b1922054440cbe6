/* Technology files. The default is one too, built into the library, and any other is read on top of
 * it. A key of a memory is repeated, once for each size, and replaces that whole table. */
#include "isa/technology.h"

#include "isa/support/embed.h"
#include "isa/support/settings.h"
#include "isa/support/words.h"

ISA_EMBED(technology_default, "isa/presets/technology-45nm.ini");
#define DEFAULT_NAME "45nm"

typedef struct {
    const char *name;
    size_t offset;
    bool is_table;
    double least, most; /* of each of its numbers */
} Key;

/* clang-format off */
#define NUMBER(field, least, most) {#field, offsetof(GpnpuTechnology, field), false, least, most}
#define TABLE(field) {#field, offsetof(GpnpuTechnology, field), true, 1e-9, 1e12}
static const Key keys[] = {
    NUMBER(nand2_um2, 0, 1e6), NUMBER(nand2_leakage_nw, 0, 1e6), NUMBER(cell_density, 0.01, 1),
    NUMBER(pe_gates, 0, 1e9), NUMBER(mac_gates, 0, 1e9), NUMBER(row_gates, 0, 1e9),
    NUMBER(control_gates, 0, 1e9),
    NUMBER(product_pj, 0, 1e6), NUMBER(alu_pj, 0, 1e6), NUMBER(multiplier_pj, 0, 1e6),
    NUMBER(register_pj, 0, 1e6), NUMBER(external_pj_per_bit, 0, 1e6),
    TABLE(lrm), TABLE(ocm), TABLE(icache),
};
/* clang-format on */

enum { KEY_COUNT = G_N_ELEMENTS(keys) };

static void *member(const GpnpuTechnology *technology, const Key *key) {
    return (char *)technology + key->offset;
}

static const Key *find_key(const char *name, GError **error) {
    const char *names[KEY_COUNT + 2] = {"name"};
    for (int i = 0; i < KEY_COUNT; i++) {
        if (strcmp(name, keys[i].name) == 0)
            return &keys[i];
        names[i + 1] = keys[i].name;
    }
    gpnpu_fail(error, GPNPU_ERROR_INPUT, "unknown technology key '%.60s'; did you mean '%s'?", name,
               words_nearest(name, names));
    return NULL;
}

static bool read_numbers(const Key *key, const char *text, double *numbers, GError **error) {
    const char *next = text;
    bool are_good = true;
    for (int i = 0; are_good && i < (key->is_table ? SRAM_FIGURES : 1); i++) {
        char *end = NULL;
        numbers[i] = g_ascii_strtod(next, &end);
        are_good = end != next && (!*end || *end == ' ') && numbers[i] >= key->least &&
                   numbers[i] <= key->most;
        next = end;
    }
    return (are_good && !*next) ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s is '%.60s', but must be %s from %g to %g",
                      key->name, text,
                      key->is_table ? "bytes, read_pj, write_pj, leakage_mw and area_mm2, parted "
                                      "by spaces and each"
                                    : "a plain number",
                      key->least, key->most);
}

static bool add_size(SramTable *table, const Key *key, const char *text, GError **error) {
    Sram sram;
    if (!read_numbers(key, text, sram.figures, error))
        return false;
    if (table->count == SRAM_MAX_SIZES ||
        (table->count &&
         sram.figures[SRAM_BYTES] <= table->sizes[table->count - 1].figures[SRAM_BYTES]))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "%s takes up to %d sizes, each larger than the one before", key->name,
                          SRAM_MAX_SIZES);
    table->sizes[table->count++] = sram;
    return true;
}

/* `lines` has, for each key, the last line of this file that set it, or 0. */
static bool apply(GpnpuTechnology *technology, const Setting *setting, int *lines, GError **error) {
    if (strcmp(setting->key, "name") == 0) {
        if (*setting->value) {
            g_free(technology->name);
            technology->name = g_strdup(setting->value);
        }
        return true;
    }
    const Key *key = find_key(setting->key, error);
    if (!key)
        return false;
    int earlier_line = lines[key - keys];
    lines[key - keys] = setting->line;
    if (key->is_table) {
        SramTable *table = member(technology, key);
        table->count = earlier_line ? table->count : 0;
        return add_size(table, key, setting->value, error);
    }
    if (earlier_line)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s is set on line %d too", key->name,
                          earlier_line);
    return read_numbers(key, setting->value, member(technology, key), error);
}

static bool read_text(GpnpuTechnology *technology, const char *text, const char *origin,
                      GError **error) {
    g_autoptr(GArray) settings = settings_parse(text, strlen(text), origin, error);
    if (!settings)
        return false;
    int lines[KEY_COUNT] = {0};
    for (guint i = 0; i < settings->len; i++) {
        const Setting *setting = &g_array_index(settings, Setting, i);
        if (!apply(technology, setting, lines, error)) {
            g_prefix_error(error, "%s:%d: ", origin, setting->line);
            return false;
        }
    }
    for (int i = 0; i < KEY_COUNT; i++)
        if (keys[i].is_table && ((SramTable *)member(technology, &keys[i]))->count < 2)
            return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s:%d: %s needs at least two sizes",
                              origin, lines[i], keys[i].name);
    return settings->len || gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: sets no key", origin);
}

/* A file without a name has its own. No report may pass an edited copy off as the default. */
static bool read_file(GpnpuTechnology *technology, const char *path, GError **error) {
    g_autofree char *original = gpnpu_technology_text(technology);
    g_free(technology->name);
    technology->name = g_strdelimit(g_filename_display_basename(path), "#;\r\n", '_');
    g_autofree char *text = gpnpu_text_load(path, GPNPU_MACHINE_MAX_FILE_BYTES, error);
    if (!text || !read_text(technology, text, path, error))
        return false;
    g_autofree char *changed = gpnpu_technology_text(technology);
    if (strcmp(technology->name, DEFAULT_NAME) == 0 && strcmp(original, changed) != 0) {
        g_free(technology->name);
        technology->name = g_strdup(DEFAULT_NAME " (modified)");
    }
    return true;
}

GpnpuTechnology *gpnpu_technology_load(const char *name_or_path, GError **error) {
    g_autoptr(GpnpuTechnology) technology = g_new0(GpnpuTechnology, 1);
    bool is_default = !name_or_path || g_ascii_strcasecmp(name_or_path, DEFAULT_NAME) == 0;
    return read_text(technology, technology_default, DEFAULT_NAME, error) &&
                   (is_default || read_file(technology, name_or_path, error))
               ? g_steal_pointer(&technology)
               : NULL;
}

void gpnpu_technology_free(GpnpuTechnology *technology) {
    if (technology)
        g_free(technology->name);
    g_free(technology);
}

const char *gpnpu_technology_name(const GpnpuTechnology *technology) {
    return technology->name;
}

static void append_line(GString *text, const Key *key, const double *numbers, int count) {
    g_string_append_printf(text, "%s =", key->name);
    for (int i = 0; i < count; i++) {
        char digits[G_ASCII_DTOSTR_BUF_SIZE];
        g_string_append_printf(text, " %s",
                               g_ascii_formatd(digits, sizeof digits, "%.15g", numbers[i]));
    }
    g_string_append_c(text, '\n');
}

char *gpnpu_technology_text(const GpnpuTechnology *technology) {
    GString *text = g_string_new("");
    g_string_append_printf(text, "name = %s\n", technology->name);
    for (const Key *key = keys; key < keys + KEY_COUNT; key++) {
        if (!key->is_table) {
            append_line(text, key, member(technology, key), 1);
            continue;
        }
        const SramTable *table = member(technology, key);
        for (int i = 0; i < table->count; i++)
            append_line(text, key, table->sizes[i].figures, SRAM_FIGURES);
    }
    return g_string_free(text, FALSE);
}
