/* Protocols and score files are words, whatever stands between them. A CSV file has one separator,
 * since its cells may be empty or have spaces in them. Both take double quotes as RFC 4180 does. */
#include "programs/jobs/studies/rows.h"

#include <string.h>

enum { LINES_SAMPLED = 50 };

static bool is_space(const char *text) {
    if ((guchar)*text < 0x80)
        return *text != '\n' && g_ascii_isspace(*text);
    return g_unichar_isspace(g_utf8_get_char(text));
}

static bool is_separator(const Rows *rows, const char *text) {
    if (rows->separator != ROWS_WORDS)
        return *text == rows->separator;
    return *text == ',' || *text == ';' || is_space(text);
}

static bool ends_line(const char *text) {
    return !*text || *text == '\n';
}

/* Moves what the quotes at `cell` hold to its start, and returns the end of that. A cell goes on
 * over a line's end only in a CSV file. Returns `cell` where the quotes are never closed. */
static char *unquote(Rows *rows, char *cell) {
    char *closing = cell + 1;
    for (; *closing != '"' || closing[1] == '"'; closing += 1 + (*closing == '"'))
        if (!*closing || (*closing == '\n' && rows->separator == ROWS_WORDS))
            return cell;
    char *end = cell;
    for (const char *from = cell + 1; from < closing; from += 1 + (*from == '"')) {
        rows->lines_passed += *from == '\n';
        *end++ = *from;
    }
    rows->rest = closing + 1;
    return end;
}

/* Takes one cell, with what ends it. Returns whether that was the end of the line. */
static bool take_cell(Rows *rows) {
    while (is_space(rows->rest) && *rows->rest != rows->separator)
        rows->rest = g_utf8_next_char(rows->rest);
    if (*rows->rest == '#' && rows->separator == ROWS_WORDS)
        rows->rest += strcspn(rows->rest, "\n");
    char *cell = rows->rest;
    char *copy = *cell == '"' ? unquote(rows, cell) : cell;
    if (rows->rest == cell) /* most cells are plain all through, and need no more than this */
        while (g_ascii_isgraph(*rows->rest) && *rows->rest != ',' && *rows->rest != ';')
            copy = ++rows->rest;
    char *end = copy;
    while (!ends_line(rows->rest) && !is_separator(rows, rows->rest)) {
        bool is_blank = is_space(rows->rest);
        for (const char *next = g_utf8_next_char(rows->rest); rows->rest < next;)
            *copy++ = *rows->rest++;
        end = is_blank ? end : copy;
    }
    bool is_last = ends_line(rows->rest);
    if (*rows->rest)
        rows->rest = g_utf8_next_char(rows->rest);
    *end = '\0';
    if (rows->count < ROWS_MOST_CELLS && (*cell || rows->separator != ROWS_WORDS))
        rows->cells[rows->count++] = cell;
    return is_last;
}

bool rows_next(Rows *rows) {
    for (rows->count = 0; !rows->count && *rows->rest;) {
        rows->line = ++rows->lines_passed;
        while (!take_cell(rows))
            continue;
        while (rows->count && !*rows->cells[rows->count - 1])
            rows->count--;
    }
    return rows->count > 0;
}

static bool has_unquoted(const char *line, size_t length, char wanted) {
    bool is_quoted = false;
    for (size_t at = 0; at < length; at++) {
        is_quoted ^= line[at] == '"';
        if (line[at] == wanted && !is_quoted)
            return true;
    }
    return false;
}

char rows_find_separator(const char *text) {
    static const char separators[] = "\t;,";
    int lines = 0, lines_with[sizeof separators] = {0};
    while (*text && lines < LINES_SAMPLED) {
        size_t length = strcspn(text, "\n");
        for (int i = 0; separators[i]; i++)
            lines_with[i] += has_unquoted(text, length, separators[i]);
        lines += length > 0;
        text += length + (text[length] != '\0');
    }
    /* A cell with a comma in it is likelier than one with a semicolon or a tab. */
    for (int i = 0; separators[i]; i++)
        if (2 * lines_with[i] > lines)
            return separators[i];
    return lines_with[2] ? ',' : ROWS_WORDS;
}

bool rows_says(const char *cell, const char *choices) {
    size_t length = strlen(cell);
    for (const char *choice = choices; *choice;) {
        size_t choice_length = strcspn(choice, "|");
        if (choice_length == length && g_ascii_strncasecmp(cell, choice, length) == 0)
            return true;
        choice += choice_length + (choice[choice_length] != '\0');
    }
    return false;
}

bool rows_number(const char *cell, double *number) {
    char *end = NULL;
    *number = g_ascii_strtod(cell, &end);
    return end != cell && !*end && !strpbrk(cell, "xX");
}

bool rows_refuse(const char *origin, int line, GError **error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: line %d: %s", origin, line, cause);
}
