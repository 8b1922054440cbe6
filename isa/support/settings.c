/* See isa/support/settings.h. */
#include "isa/support/settings.h"

#include <ini.h>

enum { MAX_SETTINGS = 256, MAX_BYTES = 1 << 20, ZERO_WIDTH_SPACE = 0x200B };

char *settings_trim(const char *text) {
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *plain = g_string_new("");
    for (const char *next = valid; *next; next = g_utf8_next_char(next)) {
        gunichar letter = g_utf8_get_char(next);
        if (letter != ZERO_WIDTH_SPACE)
            g_string_append_unichar(plain, g_unichar_isspace(letter) ? ' ' : letter);
    }
    return g_strstrip(g_string_free(plain, FALSE));
}

typedef struct {
    char *rest;            /* of the text; NULL after its last line */
    int line;              /* the last that was read, from 1 */
    bool line_is_too_long; /* for inih's buffer; reading stopped there */
    GArray *settings;
} Reader;

static void clear_setting(void *pointer) {
    Setting *setting = pointer;
    g_free(setting->key);
    g_free(setting->value);
}

/* inih takes an indented line to continue the value above, and `#` only at the start of a line, so
 * it gets lines without indentation and comments. */
static char *next_line(char *buffer, int size, void *user) {
    Reader *reader = user;
    char *line = strsep(&reader->rest, "\n");
    if (!line)
        return NULL;
    reader->line++;
    line[strcspn(line, "#;")] = '\0';
    g_autofree char *trimmed = settings_trim(line);
    /* inih wants room for a line ending too. */
    reader->line_is_too_long = g_strlcpy(buffer, trimmed, (size_t)size) + 3 > (size_t)size;
    return reader->line_is_too_long ? NULL : buffer;
}

static int gather(void *user, G_GNUC_UNUSED const char *section, const char *key,
                  const char *value) {
    Reader *reader = user;
    if (reader->settings->len == MAX_SETTINGS)
        return false;
    size_t length = strlen(value);
    bool quoted = length >= 2 && strchr("\"'", value[0]) && value[length - 1] == value[0];
    Setting setting = {g_strdelimit(g_ascii_strdown(key, -1), "-", '_'),
                       quoted ? g_strndup(value + 1, length - 2) : g_strdup(value), reader->line};
    g_array_append_val(reader->settings, setting);
    return true;
}

static bool read_settings(Reader *reader, const char *origin, GError **error) {
    int bad_line = ini_parse_stream(next_line, reader, gather, reader);
    if (reader->settings->len == MAX_SETTINGS)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: has far more settings than there are keys",
                          origin);
    if (bad_line)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s:%d: expected KEY = VALUE", origin,
                          bad_line);
    return !reader->line_is_too_long ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s:%d: the line is too long", origin,
                      reader->line);
}

GArray *settings_parse(const char *text, size_t size, const char *origin, GError **error) {
    if (size > MAX_BYTES) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: is over the limit of 1 MB", origin);
        return NULL;
    }
    g_autofree char *lines = gpnpu_text_decode(text, size, origin, error);
    g_autoptr(GArray) settings = g_array_new(FALSE, FALSE, sizeof(Setting));
    g_array_set_clear_func(settings, clear_setting);
    Reader reader = {.rest = lines, .settings = settings};
    return lines && read_settings(&reader, origin, error) ? g_steal_pointer(&settings) : NULL;
}
