/* Names come from models and files that anyone may have made, so all that reaches a terminal passes
 * through gpnpu_text_escape. A table keeps its cells escaped, and measures them only when it is
 * printed, in the columns that they take on a screen. */
#include "traces/terminal.h"

#include <inttypes.h>
#include <string.h>

/* A longer cell sticks out of its column, so that one long name does not pad every row. */
enum { WIDEST_COLUMN = 64 };

struct GpnpuTable {
    guint column_count;
    GPtrArray *cells; /* the headings, then the rows */
};

static bool is_printable(gunichar character) {
    switch (g_unichar_type(character)) {
    case G_UNICODE_CONTROL:
    case G_UNICODE_LINE_SEPARATOR:
    case G_UNICODE_PARAGRAPH_SEPARATOR: return false;
    case G_UNICODE_SPACE_SEPARATOR:
        return character == ' '; /* the others would pass for it */
    /* Of the invisible characters, some scripts need the two joiners. */
    case G_UNICODE_FORMAT: return character == 0x200c || character == 0x200d;
    default: return true;
    }
}

char *gpnpu_text_escape(const char *text) {
    GString *escaped = g_string_new(NULL);
    while (*text) {
        gunichar character = g_utf8_get_char_validated(text, -1);
        if (!g_unichar_validate(character)) {
            g_string_append_printf(escaped, "\\x%02x", (unsigned char)*text++);
            continue;
        }
        if (is_printable(character))
            g_string_append_unichar(escaped, character);
        else
            g_string_append_printf(escaped, character < 0x80 ? "\\x%02x" : "\\u%04x", character);
        text = g_utf8_next_char(text);
    }
    return g_string_free(escaped, FALSE);
}

char *gpnpu_text_count(int64_t count) {
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%" PRId64, count);
    for (gssize at = (gssize)text->len - 3; at > (count < 0); at -= 3)
        g_string_insert_c(text, at, ',');
    return g_string_free(text, FALSE);
}

GpnpuTable *gpnpu_table_new(const char *heading, ...) {
    GpnpuTable *table = g_new0(GpnpuTable, 1);
    table->cells = g_ptr_array_new_with_free_func(g_free);
    va_list headings;
    va_start(headings, heading);
    for (; heading; heading = va_arg(headings, const char *))
        terminal_add_column(table, heading);
    va_end(headings);
    return table;
}

void terminal_add_column(GpnpuTable *table, const char *heading) {
    g_assert(table->cells->len == table->column_count);
    g_ptr_array_add(table->cells, gpnpu_text_escape(heading));
    table->column_count++;
}

void gpnpu_table_add(GpnpuTable *table, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_ptr_array_add(table->cells, gpnpu_text_escape(text));
}

void gpnpu_table_add_count(GpnpuTable *table, int64_t count) {
    g_ptr_array_add(table->cells, gpnpu_text_count(count));
}

static int screen_width(const char *text) {
    int width = 0;
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);
        if (!g_unichar_iszerowidth(character))
            width += g_unichar_iswide(character) ? 2 : 1;
    }
    return width;
}

/* Empty cells and dashes pass too, since they stand for a missing number. */
static bool looks_numeric(const char *text) {
    return text[strspn(text, "0123456789+-.,e%")] == '\0';
}

typedef struct {
    int width;
    bool has_words;
} Column;

static void append_row(GString *text, char *const *cells, const Column *columns, guint count) {
    for (guint i = 0; i < count; i++) {
        int padding = MAX(columns[i].width - screen_width(cells[i]), 0);
        int before = columns[i].has_words ? 0 : padding;
        g_string_append_printf(text, "%*s%s%*s  ", before, "", cells[i], padding - before, "");
    }
    while (text->str[text->len - 1] == ' ')
        g_string_truncate(text, text->len - 1);
    g_string_append_c(text, '\n');
}

char *gpnpu_table_text(const GpnpuTable *table) {
    guint count = table->column_count;
    g_assert(count > 0 && table->cells->len % count == 0);
    char *const *cells = (char *const *)table->cells->pdata;
    g_autofree Column *columns = g_new0(Column, count);
    for (guint i = 0; i < table->cells->len; i++) {
        Column *column = &columns[i % count];
        int width = screen_width(cells[i]);
        column->width = MAX(column->width, MIN(width, WIDEST_COLUMN));
        column->has_words |= i >= count && !looks_numeric(cells[i]);
    }
    GString *text = g_string_new("\n"); /* stops the trimming of a first row of blanks */
    for (guint i = 0; i < table->cells->len; i += count)
        append_row(text, cells + i, columns, count);
    return g_string_free(g_string_erase(text, 0, 1), FALSE);
}

void gpnpu_table_free(GpnpuTable *table) {
    if (!table)
        return;
    g_ptr_array_unref(table->cells);
    g_free(table);
}

void terminal_line(GString *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *escaped = gpnpu_text_escape(line);
    g_string_append_printf(text, "%s\n", escaped);
}

void terminal_table(GString *text, const GpnpuTable *table) {
    g_autofree char *lines = gpnpu_table_text(table);
    g_string_append_printf(text, "\n%s", lines);
}

void terminal_share(GString *text, const char *label, int64_t part, int64_t whole) {
    terminal_line(text, "%-*s %.2f%% (%" PRId64 " of %" PRId64 ")", TERMINAL_LABEL_WIDTH, label,
                  100.0 * (double)part / (double)whole, part, whole);
}

void terminal_rest(GString *text, size_t shown, int64_t count, const char *query) {
    if (count > (int64_t)shown)
        terminal_line(text, "  and %" PRId64 " more, which the query `%s` lists",
                      count - (int64_t)shown, query);
}
