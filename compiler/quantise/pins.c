/* Reads "NAME=TYPE[:SCALE[:ZERO_POINT]]". Names go before patterns. Pins go on before the passes,
 * which then leave those tensors in place. */
#include "compiler/quantise/pins.h"

#include "compiler/quantise/names.h"

#include <math.h>
#include <string.h>

static bool parse_type(const char *text, GpnpuType *type) {
    for (*type = GPNPU_I8; *type <= GPNPU_I32; (*type)++) {
        const char *name = gpnpu_type_name(*type);
        g_autofree char *long_name = g_strconcat(name[0] == 'u' ? "uint" : "int", name + 1, NULL);
        if (g_ascii_strcasecmp(text, name) == 0 || g_ascii_strcasecmp(text, long_name) == 0)
            return true;
    }
    return false;
}

static bool parse_format(const char *text, GpnpuFormat *format, GError **error) {
    g_auto(GStrv) parts = g_strsplit(text, ":", 3);
    GpnpuType type = GPNPU_I8;
    if (!parts[0] || !parse_type(g_strstrip(parts[0]), &type))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "the type must be i8, u8, i16, u16 or i32");
    *format = gpnpu_format_plain(type, 0);
    if (!parts[1])
        return true;
    char *end = NULL;
    format->scale = g_ascii_strtod(g_strstrip(parts[1]), &end);
    if (*end || !(format->scale > 1e-30 && format->scale < 1e30))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "the scale must be a positive number");
    gint64 zero_point = 0;
    if (parts[2] && !g_ascii_string_to_signed(g_strstrip(parts[2]), 10, format->low, format->high,
                                              &zero_point, NULL))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "the zero point must be a whole number that %s holds",
                          gpnpu_type_name(type));
    format->zero_point = (int32_t)zero_point;
    return true;
}

static void pin_node(Node *node, const GpnpuFormat *format) {
    node->pinned = true;
    node->format = *format;
}

static bool pin_by_name(const Names *names, const char *typed, const GpnpuFormat *format,
                        GError **error) {
    const char *name = names_spell(names, typed, error);
    if (!name)
        return false;
    Node *node = names_find(names, name, true);
    if (!node || node_is_constant(node))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "'%s' is not computed when the model runs",
                          name);
    node = node_base(node);
    if (node->pinned)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "the format of '%s' is already fixed, as %s",
                          name, gpnpu_type_name(node->format.type));
    pin_node(node, format);
    return true;
}

/* A pattern passes over what cannot take its pin, or has another. */
static bool pin_by_pattern(const Names *names, const char *pattern, const GpnpuFormat *format,
                           GError **error) {
    g_autoptr(GPtrArray) matches = names_match(names, pattern);
    bool any = false;
    for (guint i = 0; i < matches->len; i++) {
        Node *node = names_find(names, matches->pdata[i], true);
        if (!node || node_is_constant(node) || node->integral)
            continue;
        any = true;
        if (!node_base(node)->pinned)
            pin_node(node_base(node), format);
    }
    return any ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "it matches no real-valued tensor that is computed when the model runs");
}

static bool apply_pin(const Names *names, const char *pin, bool patterns, GError **error) {
    const char *equals = strrchr(pin, '=');
    if (!equals)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "write NAME=TYPE or NAME=TYPE:SCALE[:ZERO_POINT]");
    g_autofree char *typed = g_strstrip(g_strndup(pin, (size_t)(equals - pin)));
    GpnpuFormat format;
    if (!parse_format(equals + 1, &format, error))
        return false;
    if (patterns != (strpbrk(typed, "*?") && !names_spell(names, typed, NULL)))
        return true;
    return (patterns ? pin_by_pattern : pin_by_name)(names, typed, &format, error);
}

bool pins_apply(Graph *graph, const char *const *pins, GError **error) {
    if (!pins || !*pins)
        return true;
    g_autoptr(Names) names = names_new(graph, graph, NULL);
    for (int patterns = 0; patterns <= 1; patterns++) {
        for (const char *const *pin = pins; *pin; pin++) {
            if (!apply_pin(names, *pin, patterns, error)) {
                g_prefix_error(error, "pin '%s': ", *pin);
                return false;
            }
        }
    }
    return true;
}
