/* A transformer's decoder, as a stream that takes one token a step. */
#ifndef COMPILER_DECODER_H
#define COMPILER_DECODER_H

#include "compiler/import/import.h"

/* As import_graph, for a file with Optimum's names and a binding for each input. The result holds
 * `context` tokens in its caches, and works out the mask and the positions by itself. Its further
 * input and output, which come last, are the feed that counts the tokens. */
Graph *decoder_import(const ModelFile *file, const char *path, const ImportOptions *options,
                      int64_t context, GError **error);

#endif
