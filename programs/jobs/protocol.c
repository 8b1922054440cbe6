/* The challenge's protocols changed their columns from year to year:
 *
 *     LA_0070 LA_D_1007830 - A04 spoof                          2019
 *     LA_0009 LA_E_9332881 alaw ita_tx A07 spoof notrim eval    2021's keys
 *     LA_E_9332881                                              a trial list
 *
 * One rule reads them all: the trial is the second column, the key is the last one that says
 * "bonafide" or "spoof", and the attack stands just before it. A line that fits no form is refused,
 * since a trial that was silently dropped or mislabelled would bend the error rate. */
#include "programs/jobs/protocol.h"

#include <inttypes.h>

enum { MOST_COLUMNS = 32, COLUMNS_OF_2019 = 5 };

static const char byte_order_mark[] = "\xef\xbb\xbf";

typedef struct {
    int count;
    char *words[MOST_COLUMNS];
} Columns;

void protocol_begin(ProtocolReader *reader, const char *bytes, size_t length) {
    reader->rest = bytes;
    reader->end = bytes + length;
    reader->line_number = reader->trial_count = 0;
}

static bool refuse_line(const ProtocolReader *reader, const char *cause, GError **error) {
    return gpnpu_fail(error, GPNPU_ERROR_INPUT, "line %" PRId64 ": %s", reader->line_number, cause);
}

static bool read_line(ProtocolReader *reader, GError **error) {
    size_t length = 0;
    reader->line_number++;
    while (reader->rest < reader->end) {
        char byte = *reader->rest++;
        if (byte == '\r' && reader->rest < reader->end && *reader->rest == '\n')
            continue;
        if (byte == '\n' || byte == '\r')
            break;
        if (length == PROTOCOL_MOST_LINE_BYTES)
            return refuse_line(reader, "longer than the limit of 4096 bytes", error);
        reader->line[length++] = byte;
    }
    reader->line[length] = '\0';
    return g_utf8_validate_len(reader->line, length, NULL) ||
           refuse_line(reader, "not UTF-8 text; save the file as UTF-8", error);
}

static bool is_separator(const char *text) {
    gunichar character = g_utf8_get_char(text);
    return g_unichar_isspace(character) || character == ',' || character == ';' ||
           g_str_has_prefix(text, byte_order_mark);
}

/* Splits `line` in place, up to any comment. Double quotes keep a column whole. */
static void split_columns(char *line, Columns *columns) {
    columns->count = 0;
    while (*line && *line != '#' && columns->count < MOST_COLUMNS) {
        if (is_separator(line)) {
            line = g_utf8_next_char(line);
            continue;
        }
        bool quoted = *line == '"';
        char *word = line + quoted, *end = word;
        while (*end && (quoted ? *end != '"' : !is_separator(end)))
            end = g_utf8_next_char(end);
        line = *end ? g_utf8_next_char(end) : end;
        *end = '\0';
        if (*word)
            columns->words[columns->count++] = word;
    }
}

static bool says(const char *word, const char *pattern) {
    return g_ascii_strcasecmp(word, pattern) == 0;
}

static GpnpuTrialKey parse_key(const char *word) {
    if (says(word, "bonafide") || says(word, "bona-fide"))
        return GPNPU_KEY_BONAFIDE;
    return says(word, "spoof") ? GPNPU_KEY_SPOOF : GPNPU_KEY_UNKNOWN;
}

static bool is_heading(const Columns *columns) {
    for (int column = 1; column < columns->count; column++)
        if (says(columns->words[column], "key") || says(columns->words[column], "label"))
            return true;
    return false;
}

static bool parse_trial(const Columns *columns, GpnpuTrial *trial) {
    char *const *words = columns->words;
    int key_column = columns->count - 1;
    while (key_column > 0 && parse_key(words[key_column]) == GPNPU_KEY_UNKNOWN)
        key_column--;
    if (key_column == 0) {
        trial->name = words[columns->count > 1];
        return columns->count == 1 ||
               (columns->count == COLUMNS_OF_2019 && says(words[COLUMNS_OF_2019 - 1], "-"));
    }
    trial->name = words[key_column > 1];
    trial->key = parse_key(words[key_column]);
    char *attack = words[key_column - 1];
    if (trial->key == GPNPU_KEY_SPOOF && key_column > 2 && !says(attack, "-")) {
        if (attack[0] == 'a' && g_ascii_isdigit(attack[1]))
            attack[0] = 'A';
        trial->attack = attack;
    }
    return true;
}

bool protocol_next(ProtocolReader *reader, GpnpuTrial *trial, GError **error) {
    while (reader->rest < reader->end && read_line(reader, error)) {
        Columns columns;
        split_columns(reader->line, &columns);
        if (columns.count == 0 || (reader->trial_count == 0 && is_heading(&columns)))
            continue;
        *trial = (GpnpuTrial){.position = reader->trial_count++};
        return parse_trial(&columns, trial) ||
               refuse_line(reader,
                           "neither a trial's name alone nor a row with the key 'bonafide' or "
                           "'spoof'; start a comment with #",
                           error);
    }
    return false;
}

int64_t protocol_count(const char *bytes, size_t length, GError **error) {
    ProtocolReader reader;
    protocol_begin(&reader, bytes, length);
    g_autoptr(GError) cause = NULL;
    GpnpuTrial trial;
    while (protocol_next(&reader, &trial, &cause))
        continue;
    if (!cause)
        return reader.trial_count;
    g_propagate_error(error, g_steal_pointer(&cause));
    return -1;
}
