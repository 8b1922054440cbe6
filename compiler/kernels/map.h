/* The bodies that work element by element: fused maps, plain copies, and filling LRM. */
#ifndef COMPILER_KERNELS_MAP_H
#define COMPILER_KERNELS_MAP_H

#include "compiler/kernels/elementwise.h"
#include "compiler/kernels/items.h"

/* Which stream of some Items holds each leaf. The leaves' streams come first. */
typedef struct {
    int leaf_count, stream_count;
    int streams[TREE_MAX_LEAVES];
} LeafStreams;

/* Adds the inputs of a call as streams. Two that are the same elements share one. */
LeafStreams map_add_leaves(Items *items, const KernelCall *call);
/* The leaves' words for the next lane. */
void map_read_leaves(Walk *walk, const LeafStreams *leaves, Value *words);

typedef struct {
    Recipe recipe;
    LeafStreams leaves;
} Mapping;

/* The WalkBody of a Mapping, whose result is the stream after the leaves'. */
void map_elements(Walk *walk, void *user);

/* Copies `bytes` from OCM, its first parameter, to every PE's LRM, its second, over the bus. */
void broadcast_write(Builder *builder, int64_t bytes);
/* Fills the whole words of its one parameter with a pattern. */
void fill_write(Builder *builder, int64_t bytes, uint32_t pattern);

#endif
