/* See isa/lines.h. */
#include "isa/lines.h"

static void skip(Lines *lines, const char *bytes) {
    size_t length = strlen(bytes);
    bool found = lines->size - lines->offset >= length &&
                 memcmp(lines->text + lines->offset, bytes, length) == 0;
    lines->offset += found ? length : 0;
}

bool lines_open(Lines *lines, const char *text, size_t size, const char *origin, GError **error) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    *lines = (Lines){.text = text, .size = size};
    skip(lines, byte_order_mark);
    return !size || !memchr(text, 0, size) ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: is binary or UTF-16, not UTF-8 text", origin);
}

/* Moves past one line, and returns the offset of its ending. */
static size_t pass_line(Lines *lines) {
    size_t end = lines->offset;
    while (end < lines->size && lines->text[end] != '\n' && lines->text[end] != '\r')
        end++;
    lines->offset = end;
    skip(lines, "\r");
    skip(lines, "\n");
    lines->number++;
    return end;
}

char *lines_next(Lines *lines) {
    size_t start = lines->offset;
    return start < lines->size ? g_strndup(lines->text + start, pass_line(lines) - start) : NULL;
}

bool lines_exceed(Lines lines, int most) {
    while (lines.offset < lines.size && lines.number <= most)
        pass_line(&lines);
    return lines.number > most;
}
