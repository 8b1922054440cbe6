/* What the map kernel shares with the reduction that may follow its expression. */
#ifndef COMPILER_KERNELS_MAP_H
#define COMPILER_KERNELS_MAP_H

#include "compiler/arithmetic/formula.h"
#include "compiler/kernels/kernels.h"
#include "compiler/kernels/tiles.h"

typedef struct {
    Formula formula;
    int operations;     /* for one element */
    int element_cycles; /* on the default machine */
} MapDetails;

/* Which stream of some Tiles holds each leaf. The leaves' streams come first. */
typedef struct {
    int leaf_count, stream_count;
    int streams[TREE_MAX_LEAVES];
} LeafStreams;

/* Adds the inputs of a piece as streams. Two that are the same elements share one. */
LeafStreams map_add_leaves(Tiles *tiles, const Task *piece);
/* The leaves' words for the next lane. */
void map_read_leaves(Walk *walk, const LeafStreams *leaves, Value *words);
/* How many elements to interleave: more hide latencies, but code costs cycles to fetch. */
int map_lanes(int operations);

void reduce_emit(Builder *builder, const Task *piece);

#endif
