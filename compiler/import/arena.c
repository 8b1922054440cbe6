/* The arena is a list of objects with their destructors, and the innermost attempt's jump. */
#include "compiler/import/arena.h"

#include <setjmp.h>

typedef struct {
    void *object;
    GDestroyNotify release;
} Possession;

struct Arena {
    GArray *possessions;
    jmp_buf *escape;
    GError *failure;
};

Arena *arena_new(void) {
    Arena *arena = g_new0(Arena, 1);
    arena->possessions = g_array_new(FALSE, FALSE, sizeof(Possession));
    return arena;
}

void arena_free(Arena *arena) {
    for (guint index = 0; index < arena->possessions->len; index++) {
        Possession possession = g_array_index(arena->possessions, Possession, index);
        possession.release(possession.object);
    }
    g_array_unref(arena->possessions);
    g_free(arena);
}

void *arena_keep(Arena *arena, void *object, GDestroyNotify release) {
    Possession possession = {object, release};
    g_array_append_val(arena->possessions, possession);
    return object;
}

void *arena_allocate(Arena *arena, size_t bytes) {
    return arena_keep(arena, g_malloc0(MAX(bytes, 1)), g_free);
}

GPtrArray *arena_list(Arena *arena) {
    return arena_keep(arena, g_ptr_array_new(), (GDestroyNotify)g_ptr_array_unref);
}

GArray *arena_array(Arena *arena, size_t element_bytes) {
    return arena_keep(arena, g_array_new(FALSE, TRUE, (guint)element_bytes),
                      (GDestroyNotify)g_array_unref);
}

GHashTable *arena_table(Arena *arena, GHashFunc hash, GEqualFunc equal) {
    return arena_keep(arena, g_hash_table_new(hash, equal), (GDestroyNotify)g_hash_table_unref);
}

char *arena_printf(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return arena_keep(arena, text, g_free);
}

const char *arena_printable(Arena *arena, const char *text) {
    char beyond_ascii[129] = "";
    for (int byte = 0; byte < 128; byte++)
        beyond_ascii[byte] = (char)(128 + byte);
    for (const char *next = text; *next; next++)
        if (g_ascii_iscntrl(*next))
            return arena_keep(arena, g_strescape(text, beyond_ascii), g_free);
    return text;
}

bool arena_attempt(Arena *arena, void (*work)(void *), void *argument, GError **error) {
    jmp_buf escape;
    jmp_buf *outer = arena->escape;
    arena->escape = &escape;
    if (setjmp(escape)) {
        arena->escape = outer;
        g_propagate_error(error, g_steal_pointer(&arena->failure));
        return false;
    }
    work(argument);
    arena->escape = outer;
    return true;
}

void arena_give_up(Arena *arena, GpnpuErrorCode code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = arena_keep(arena, g_strdup_vprintf(format, arguments), g_free);
    va_end(arguments);
    gpnpu_fail(&arena->failure, code, "%s", arena_printable(arena, message));
    longjmp(*arena->escape, 1);
}
