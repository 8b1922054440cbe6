/* A detector's error rates and costs.
 *
 * Trials are put in order of score, bona fide ones first among equals, and a threshold is tried
 * below all and after each. That gives the points of the DET curve: the share of bona fide trials
 * that are missed against the share of spoofs that are accepted. The equal error rate is the mean
 * of the two at the first point where they are nearest, and a least cost is the least over all
 * points. One sort serves every breakdown, which only passes over the trials of other groups. */
#include "traces/scores.h"

#include <math.h>
#include <string.h>

enum { MOST_GROUPS = 200, HISTOGRAM_BINS = 60 };

/* The curve keeps a point when one of its rates has moved by this much, in log odds. */
static const double curve_step = 0.02;

/* Names are interned, so equal ones are the same pointer. */
typedef struct {
    double score;
    const char *attack, *codec;
    bool is_spoof;
} Score;

struct GpnpuScores {
    GArray *scores;
    GHashTable *attacks, *codecs; /* own the names */
    bool is_sorted;
};

/* One attack's spoofs against all bona fide trials, or the trials of one codec, or all trials. */
typedef struct {
    const char *attack, *codec;
} Group;

/* A walk along a group's DET curve. */
typedef struct {
    Group group;
    const Score *next, *end;
    int64_t bonafide, spoofs, missed, accepted;
    double miss_rate, false_alarm_rate, last_rejected;
} Walk;

GpnpuScores *gpnpu_scores_new(void) {
    GpnpuScores *scores = g_new0(GpnpuScores, 1);
    scores->scores = g_array_sized_new(FALSE, FALSE, sizeof(Score), 1);
    scores->attacks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    scores->codecs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return scores;
}

void gpnpu_scores_free(GpnpuScores *scores) {
    if (!scores)
        return;
    g_array_unref(scores->scores);
    g_hash_table_unref(scores->attacks);
    g_hash_table_unref(scores->codecs);
    g_free(scores);
}

static const char *intern(GHashTable *names, const char *name) {
    if (!name || !*name)
        return NULL;
    char *known = g_hash_table_lookup(names, name);
    if (!known)
        g_hash_table_add(names, known = g_strdup(name));
    return known;
}

void gpnpu_scores_add(GpnpuScores *scores, double score, bool is_spoof, const char *attack,
                      const char *codec) {
    Score added = {score, is_spoof ? intern(scores->attacks, attack) : NULL,
                   intern(scores->codecs, codec), is_spoof};
    g_array_append_val(scores->scores, added);
    scores->is_sorted = false;
}

static int compare_scores(const void *first_pointer, const void *second_pointer) {
    const Score *first = first_pointer;
    const Score *second = second_pointer;
    if (first->score != second->score)
        return first->score < second->score ? -1 : 1;
    return first->is_spoof - second->is_spoof;
}

static bool is_member(Group group, const Score *score) {
    return (!group.codec || score->codec == group.codec) &&
           (!group.attack || !score->is_spoof || score->attack == group.attack);
}

/* It stands below every score, where nothing is missed and every spoof is accepted. */
static Walk walk_begin(GpnpuScores *scores, Group group) {
    if (!scores->is_sorted)
        g_array_sort(scores->scores, compare_scores);
    scores->is_sorted = true;
    const Score *first = &g_array_index(scores->scores, Score, 0);
    Walk walk = {.group = group,
                 .next = first,
                 .end = first + scores->scores->len,
                 .false_alarm_rate = 1,
                 .last_rejected = -INFINITY};
    for (const Score *score = first; score < walk.end; score++)
        if (is_member(group, score))
            ++*(score->is_spoof ? &walk.spoofs : &walk.bonafide);
    walk.accepted = walk.spoofs;
    return walk;
}

/* Rejects one more trial, and returns it, or NULL after the last. */
static const Score *walk_step(Walk *walk) {
    while (walk->next < walk->end && !is_member(walk->group, walk->next))
        walk->next++;
    if (walk->next == walk->end)
        return NULL;
    if (walk->next->is_spoof)
        walk->false_alarm_rate = (double)--walk->accepted / (double)walk->spoofs;
    else
        walk->miss_rate = (double)++walk->missed / (double)walk->bonafide;
    walk->last_rejected = walk->next->score;
    return walk->next++;
}

static double gap(const Walk *walk) {
    return fabs(walk->miss_rate - walk->false_alarm_rate);
}

static Walk walk_to_equal_errors(Walk walk) {
    Walk nearest = walk;
    while (walk.miss_rate < walk.false_alarm_rate && walk_step(&walk))
        if (gap(&walk) < gap(&nearest))
            nearest = walk;
    return nearest;
}

/* To where a score of at least `threshold` is accepted. */
static Walk walk_to_threshold(Walk walk, double threshold) {
    for (Walk ahead = walk; walk_step(&ahead) && ahead.last_rejected < threshold;)
        walk = ahead;
    return walk;
}

double gpnpu_scores_equal_error_threshold(GpnpuScores *scores, const char *codec) {
    Group group = {.codec = codec ? g_hash_table_lookup(scores->codecs, codec) : NULL};
    Walk walk = walk_begin(scores, group);
    if (!walk.bonafide || !walk.spoofs || (codec && !group.codec))
        return NAN;
    return walk_to_equal_errors(walk).last_rejected;
}

/* Over the cost of the better of accepting and rejecting everything. */
static double normalised_cost(const GpnpuDetectionCost *cost, const Walk *walk) {
    return (cost->floor + cost->miss * walk->miss_rate +
            cost->false_alarm * walk->false_alarm_rate) /
           (cost->floor + fmin(cost->miss, cost->false_alarm));
}

static double least_cost(const GpnpuDetectionCost *cost, Walk walk) {
    double least = normalised_cost(cost, &walk);
    while (walk_step(&walk))
        least = fmin(least, normalised_cost(cost, &walk));
    return least;
}

/* The mean surprise, in bits, of one who takes the scores for log likelihood ratios, with both
 * kinds of trial weighing the same. */
static double log_likelihood_ratio_cost(Walk walk) {
    double nats = 0;
    for (const Score *score = NULL; (score = walk_step(&walk));) {
        double against = score->is_spoof ? score->score : -score->score;
        nats += (fmax(against, 0) + log1p(exp(-fabs(against)))) /
                (double)(score->is_spoof ? walk.spoofs : walk.bonafide);
    }
    return nats / (2 * M_LN2);
}

static void add_costs(json_t *figures, const GpnpuRating *rating, Walk start) {
    for (int i = 0; i < rating->tandem_cost_count; i++) {
        const GpnpuDetectionCost *cost = &rating->tandem_costs[i];
        if (g_strcmp0(cost->attack, start.group.attack) == 0 &&
            g_strcmp0(cost->codec, start.group.codec) == 0)
            json_object_set_new(figures, "min_tdcf", row_real(least_cost(cost, start)));
    }
    if (rating->miss_weight <= 0)
        return;
    GpnpuDetectionCost cost = {.miss = rating->miss_weight, .false_alarm = 1};
    Walk by_bayes = walk_to_threshold(start, -log(rating->miss_weight));
    json_object_set_new(figures, "min_dcf", row_real(least_cost(&cost, start)));
    json_object_set_new(figures, "act_dcf", row_real(normalised_cost(&cost, &by_bayes)));
    json_object_set_new(figures, "cllr", row_real(log_likelihood_ratio_cost(start)));
}

static void add_rates(json_t *figures, const GpnpuRating *rating, double threshold, Walk start) {
    json_object_set_new(figures, "bonafide", json_integer(start.bonafide));
    json_object_set_new(figures, "spoofs", json_integer(start.spoofs));
    if (!isnan(threshold))
        json_object_set_new(figures, "accepted",
                            json_integer(walk_to_threshold(start, threshold).accepted));
    if (!start.bonafide || !start.spoofs)
        return;
    Walk equal = walk_to_equal_errors(start);
    json_object_set_new(figures, "eer", json_real((equal.miss_rate + equal.false_alarm_rate) / 2));
    add_costs(figures, rating, start);
}

static int compare_names(const void *first, const void *second) {
    return strcmp(*(const char *const *)first, *(const char *const *)second);
}

static json_t *breakdown(GpnpuScores *scores, const GpnpuRating *rating, double threshold,
                         bool by_codec) {
    guint count = 0;
    g_autofree const char **names = (const char **)g_hash_table_get_keys_as_array(
        by_codec ? scores->codecs : scores->attacks, &count);
    qsort((void *)names, count, sizeof *names, compare_names);
    json_t *rows = json_array();
    for (guint i = 0; i < MIN(count, MOST_GROUPS) && !(by_codec && count == 1); i++) {
        g_autofree char *name = g_utf8_make_valid(names[i], -1);
        json_t *row = json_pack("{ss}", by_codec ? "codec" : "attack", name);
        Group group = {by_codec ? NULL : names[i], by_codec ? names[i] : NULL};
        add_rates(row, rating, threshold, walk_begin(scores, group));
        json_array_append_new(rows, row);
    }
    return rows;
}

static double log_odds(double rate) {
    return log((rate + 1e-7) / (1 - rate + 1e-7));
}

/* Pairs of the false alarm rate and the miss rate. */
static json_t *curve(Walk walk) {
    json_t *points = json_array();
    double drawn = -INFINITY;
    do {
        /* One rate only rises and the other only falls, so this is the way along the curve. */
        double way = log_odds(walk.miss_rate) - log_odds(walk.false_alarm_rate);
        if (way - drawn < curve_step)
            continue;
        drawn = way;
        json_array_append_new(points, json_pack("[ff]", walk.false_alarm_rate, walk.miss_rate));
    } while (walk_step(&walk));
    return points;
}

static json_t *histogram(Walk walk) {
    double low = walk.next->score, high = walk.end[-1].score;
    int64_t counts[HISTOGRAM_BINS][2] = {0};
    for (const Score *score = NULL; (score = walk_step(&walk));) {
        double bin = HISTOGRAM_BINS * ((score->score - low) / (high - low));
        counts[bin >= 1 ? (int)fmin(bin, HISTOGRAM_BINS - 1) : 0][score->is_spoof]++;
    }
    json_t *bins = json_array();
    for (int bin = 0; bin < HISTOGRAM_BINS; bin++)
        json_array_append_new(bins, json_pack("{sI sI}", "bonafide", (json_int_t)counts[bin][0],
                                              "spoofs", (json_int_t)counts[bin][1]));
    return json_pack("{so so so}", "low", row_real(low), "high", row_real(high), "bins", bins);
}

json_t *scores_figures(GpnpuScores *scores, const GpnpuRating *rating, double threshold) {
    g_autofree char *subset = rating->subset ? g_utf8_make_valid(rating->subset, -1) : NULL;
    json_t *figures = json_pack("{ss*}", "subset", subset);
    Walk start = walk_begin(scores, (Group){0});
    add_rates(figures, rating, threshold, start);
    if (!json_object_get(figures, "eer"))
        return figures;
    json_object_set_new(figures, "attacks", breakdown(scores, rating, threshold, false));
    json_object_set_new(figures, "codecs", breakdown(scores, rating, threshold, true));
    json_object_set_new(figures, "curve", curve(start));
    json_object_set_new(figures, "histogram", histogram(start));
    return figures;
}
