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

char *lines_next(Lines *lines) {
    size_t start = lines->offset;
    if (start == lines->size)
        return NULL;
    size_t end = start;
    while (end < lines->size && lines->text[end] != '\n' && lines->text[end] != '\r')
        end++;
    lines->offset = end;
    skip(lines, "\r");
    skip(lines, "\n");
    lines->number++;
    return g_strndup(lines->text + start, end - start);
}
