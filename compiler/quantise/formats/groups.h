/* Groups: the tensors that must share one format, because movers join them, with everything that
 * the choice of that format depends on. */
#ifndef COMPILER_QUANTISE_FORMATS_GROUPS_H
#define COMPILER_QUANTISE_FORMATS_GROUPS_H

#include "compiler/quantise/statistics.h"

/* What its writers and readers ask of a group's format. */
typedef struct {
    int least_bits, most_bits;
    bool multiplied; /* it is an operand of MACs */
    bool no_zero_point;
    bool has_type; /* `type` is the only one that will do */
    GpnpuType type;
    bool is_signed;
    double most_levels; /* at which no dot product with another activation overflows */
} Demands;

typedef struct {
    GPtrArray *members; /* Node, in order */
    GPtrArray *layers;  /* Node: those that multiply it, by constant weights or otherwise */
    Demands demands;
    bool is_pinned;
    GpnpuFormat pinned;       /* with bounds that hold those of all its pinned members */
    const Node *fixed_member; /* the first that has_fixed_type, or NULL */
    bool is_output;
    bool is_fused;      /* it only passes from one map to the next, in a register */
    bool is_residual;   /* only sums read it, as in a skip connection */
    bool is_compared;   /* a slight error in it can change a result by a whole step */
    bool has_logarithm; /* or a root, so that values far smaller than any seen may count */
    double moved_elements, external_elements; /* to and from OCM, and over the external link */

    /* From groups_describe. */
    Interval range, narrow, bounds;
    double sensitivity, risk, tail; /* as in Statistics */
    bool is_audio, holds_squares;
    double grid; /* all its values are multiples of this; or 0 */
    bool integral;
} Group;

typedef struct {
    GPtrArray *all;  /* Group, in the order of their first members */
    Group **of_node; /* by index; NULL for a tensor that needs no format, such as weights */
} Groups;

Groups *groups_find(const Graph *graph);
void groups_describe(Groups *groups, const Graph *graph, Calibration *calibration);
void groups_free(Groups *groups);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Groups, groups_free)

/* What `node` asks of its input number `slot`. */
Demands demands_of_use(const Node *node, int slot);
/* Whether that input has a format at all. */
bool use_has_format(const Node *node, int slot);

/* Puts in a MAP_COPY wherever one format could not, or should not, serve all of a group. */
void groups_separate(Graph *graph);

#endif
