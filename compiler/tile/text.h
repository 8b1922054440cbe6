/* The tile IR as text: see docs/back-end.md. */
#ifndef COMPILER_TILE_TEXT_H
#define COMPILER_TILE_TEXT_H

#include "compiler/tile/program.h"

/* It leaves out the contents of constants, and the instructions that are watched. The caller frees
 * the text. */
char *tile_program_print(const TileProgram *program);

/* The start of what follows the first core's statement number `marker`, up to the next region; or
 * NULL where nothing does. */
char *tile_region_print(const TileProgram *program, guint marker, int most_lines);

/* What the kernel calls of a text are made from. */
typedef struct {
    const Graph *graph;
    KernelCall *(*call_of)(const void *user, const char *kernel, Node *const *nodes, int count);
    const void *user;
} TileNames;

/* Fills a program that is empty. Errors start with the line. */
bool tile_program_parse(TileProgram *program, const char *text, const TileNames *names,
                        GError **error);

/* The words that both use. */
extern const char *const MEMORY_WORDS[MEMORY_COUNT + 1], *const ROLE_WORDS[ROLE_COUNT + 1];
extern const char *const USE_WORDS[], *const DIRECTION_WORDS[];

#endif
