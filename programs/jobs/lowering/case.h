/* The directives of a lowering case, and the comparisons of text that they ask for. */
#ifndef GPNPU_JOBS_LOWERING_CASE_H
#define GPNPU_JOBS_LOWERING_CASE_H

#include <gpnpu/values.h>

enum { CASE_MOST_BYTES = 16 << 20 };

typedef enum {
    LINE_OTHER, /* the graph, or a plain comment */
    LINE_OPTIONS,
    LINE_MODEL,
    LINE_FLOAT,
    LINE_INPUTS,
    LINE_ERROR,
    LINE_SNR,
    LINE_PASS,
    LINE_AFTER,
    LINE_CHECK,
    LINE_CHECK_NEXT,
    LINE_CHECK_NOT,
    LINE_LISTING,
    LINE_CYCLES,
    LINE_REGION,
    LINE_BUDGET,
    LINE_KIND_COUNT
} LineKind;

typedef struct {
    LineKind kind;
    const char *text;  /* the whole line */
    const char *value; /* what follows a directive's colon */
    const char *pass;  /* whose listing it speaks of */
} CaseLine;

typedef struct {
    char *path;
    char **texts;
    CaseLine *lines;
    int line_count;

    GpnpuMachine machine;
    GpnpuCompileOptions options;
    GpnpuModelSource source; /* only how it reads audio and pictures */
    GPtrArray *passes;       /* those whose listings are looked at; ends with NULL */

    /* As they were given, or NULL. Lists end with NULL, and paths are from the working folder. */
    char **disabled, **enabled, **pins, **plans, **shapes, **calibration, **inputs;
    char *ranges, *precision, *target_snr;
    GpnpuMediaText media;
    GPtrArray *strings;           /* that those point to */
    const char *quantiser_option; /* one of them that a saved quantised graph has settled */

    const char *model, *float_model, *error_text; /* or NULL */
    const char *tile_pass; /* the one to run, where the case is a tile program */
    double least_decibels;
    bool states_decibels;
    int64_t cycle_budget; /* 0 where there is none */
} Case;

Case *case_parse(const char *text, const char *path, GError **error);
void case_free(Case *lowering);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Case, case_free)

/* These take what follows OPTIONS and INPUTS (options.c). */
bool case_read_options(Case *lowering, const char *text, GError **error);
bool case_read_inputs(Case *lowering, const char *text, GError **error);
/* The path of a file that the case names. The caller frees it. */
char *case_path_beside(const Case *lowering, const char *name);

/* The values that an input is given: uniform in [low, high], and perhaps rounded. */
typedef struct {
    double low, high;
    bool whole;
} InputRange;

InputRange case_input_range(const Case *lowering, const char *name);

/* The cycles of a run, by region. */
typedef struct {
    char *name;
    int64_t cycles;
} RegionCycles;

/* What a REGION or BUDGET line says. The name is a part of the line. */
RegionCycles case_region_line(const CaseLine *line);
/* The sum over the regions whose names match a pattern with * and ?, or -1 where none does. */
int64_t case_cycles_of(const GArray *regions, const char *pattern);

/* `listings` maps a pass's name to the lines of its dump. `regions` may be NULL. Returns the file
 * with these in place of what it records. The caller frees it. */
char *case_refreshed(const Case *lowering, GHashTable *listings, int64_t cycles,
                     const GArray *regions);

/* Each appends what is wrong, if anything, to `failure`. */
void case_match_patterns(const Case *lowering, GHashTable *listings, GString *failure);
void case_match_listings(const Case *lowering, GHashTable *listings, GString *failure);
void case_match_cycles(const Case *lowering, int64_t cycles, const GArray *regions,
                       GString *failure);
void case_match_budgets(const Case *lowering, const GArray *regions, bool names_only,
                        GString *failure);

/* Renumbers the compiler's own names, such as y~1740, in order of appearance, so that a listing
 * does not change with the number of nodes that were made on the way. The caller frees it. */
char *case_renumber(const char *text);

#endif
