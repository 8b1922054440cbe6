/* What the machine file's reader, the assembler and the program loader share: see isa/words.h. */
#include "isa/words.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

enum { MAX_COMPARED_BYTES = 63 };

/* How many letters must be added, dropped or changed to make one word the other, case aside. */
static int distance(const char *first, const char *second) {
    int length = (int)strnlen(second, MAX_COMPARED_BYTES);
    int row[MAX_COMPARED_BYTES + 1] = {0};
    for (int j = 0; j <= length; j++)
        row[j] = j;
    for (int i = 0; i < MAX_COMPARED_BYTES && first[i]; i++) {
        int diagonal = row[0]++;
        for (int j = 0; j < length; j++) {
            int changed = diagonal + (g_ascii_tolower(first[i]) != g_ascii_tolower(second[j]));
            int added = MIN(row[j], row[j + 1]) + 1;
            diagonal = row[j + 1];
            row[j + 1] = MIN(changed, added);
        }
    }
    return row[length];
}

const char *words_nearest(const char *word, const char *const *names) {
    const char *nearest = NULL;
    int least = INT_MAX;
    for (size_t length = strlen(word); *names; names++) {
        /* A name cut short is nearer than its missing letters say. */
        bool cut_short = length > 2 && g_ascii_strncasecmp(word, *names, length) == 0;
        int changes = distance(word, *names);
        int score = cut_short ? MIN(2 * changes, 3) : 2 * changes;
        if (score < least) {
            least = score;
            nearest = *names;
        }
    }
    return nearest;
}

char **words_lines(const char *text, size_t size, const char *origin, GError **error) {
    if (size && memchr(text, 0, size)) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: is binary or UTF-16, not UTF-8 text", origin);
        return NULL;
    }
    size_t start = size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    GPtrArray *lines = g_ptr_array_new();
    while (start < size) {
        size_t end = start;
        while (end < size && text[end] != '\n' && text[end] != '\r')
            end++;
        g_ptr_array_add(lines, g_strndup(text + start, end - start));
        start = end + (end + 1 < size && text[end] == '\r' && text[end + 1] == '\n' ? 2 : 1);
    }
    g_ptr_array_add(lines, NULL);
    return (char **)g_ptr_array_free(lines, FALSE);
}

/* Reads in blocks and stops past the limit, since a pipe or a device does not tell its size. */
GBytes *words_read_file(const char *path, size_t limit, GError **error) {
    FILE *file = fopen(path, "rbe");
    if (!file) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: %s", path, g_strerror(errno));
        return NULL;
    }
    struct stat status;
    bool too_large = fstat(fileno(file), &status) == 0 && (size_t)status.st_size > limit;
    g_autoptr(GByteArray) contents = g_byte_array_new();
    while (!too_large && !feof(file) && !ferror(file)) {
        uint8_t block[1 << 16];
        size_t size = fread(block, 1, sizeof block, file);
        too_large = contents->len + size > limit;
        g_byte_array_append(contents, block, too_large ? 0 : (guint)size);
    }
    int failure = ferror(file) ? errno : 0;
    (void)fclose(file);
    if (failure)
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: %s", path, g_strerror(failure));
    else if (too_large)
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: is over the limit of %zu MB", path, limit >> 20);
    return failure || too_large ? NULL : g_byte_array_free_to_bytes(g_steal_pointer(&contents));
}
