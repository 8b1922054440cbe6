/* Memory that is freed all at once, and the way out of deep code that this allows.
 *
 * Reading and lowering a model check something on almost every line. Since the arena owns all
 * that they allocate, a failed check can jump straight back to arena_attempt, and the code between
 * reads as if every model were well formed. Such code must keep nothing in a g_autoptr. */
#ifndef COMPILER_IMPORT_ARENA_H
#define COMPILER_IMPORT_ARENA_H

#include <gpnpu/base.h>

typedef struct Arena Arena;

Arena *arena_new(void);
void arena_free(Arena *arena);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Arena, arena_free)

/* Returns `object`, which is from now on the arena's. */
void *arena_keep(Arena *arena, void *object, GDestroyNotify release);
/* Zeroed, and never NULL. */
void *arena_allocate(Arena *arena, size_t bytes);
#define ARENA_NEW(arena, Type, count)                                                              \
    ((Type *)arena_allocate(arena, sizeof(Type) * (size_t)(count)))
GPtrArray *arena_list(Arena *arena);
GArray *arena_array(Arena *arena, size_t element_bytes);
GHashTable *arena_table(Arena *arena, GHashFunc hash, GEqualFunc equal);
char *arena_printf(Arena *arena, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* `text` with its control characters escaped, so that it stays on one line of a terminal. */
const char *arena_printable(Arena *arena, const char *text);

/* Runs `work`. Returns false, with the error, where that or anything it calls gives up. */
bool arena_attempt(Arena *arena, void (*work)(void *), void *argument, GError **error);
G_NORETURN void arena_give_up(Arena *arena, GpnpuErrorCode code, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

#endif
