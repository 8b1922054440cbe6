/* A detector's error rates and costs.
 *
 * Trials are put in order of score, bona fide ones first among equals, and a threshold is tried
 * below all and after each. That gives the points of the DET curve: the share of bona fide trials
 * that are missed against the share of spoofs that are accepted. The equal error rate is the mean
 * of the two at the first point where they are nearest, and a least cost is the least over all
 * points. One pass serves every breakdown: each trial moves the tallies that it belongs to. */
#include "traces/scores.h"

#include <math.h>
#include <string.h>

enum { MOST_GROUPS = 200, HISTOGRAM_BINS = 60 };

/* The curve keeps a point when its rates have moved by this much, in log odds. */
static const double curve_step = 0.02;

/* The threshold's way up through one group's trials, and what it has met. */
typedef struct {
    int64_t bonafide, spoofs, missed, accepted;
    double miss_rate, false_alarm_rate;
    double least_gap, equal_rate, equal_score;
    GpnpuDetectionCost alone, tandem; /* all 0 where there is none */
    double least_alone, least_tandem, alone_by_bayes;
    int64_t accepted_at_threshold;
    double bonafide_surprise, spoof_surprise;
} Tally;

/* All trials, those of one codec, or one attack's spoofs with all bona fide trials. */
typedef struct {
    char *name;
    int64_t own[2]; /* the bona fide trials and the spoofs that name it */
    Tally tally;
} Group;

typedef struct {
    double score;
    Group *attack, *codec; /* or NULL */
    bool is_spoof;
} Score;

struct GpnpuScores {
    GArray *scores;
    bool is_sorted;
    Group all;
    GHashTable *attacks, *codecs; /* own their Groups, by name */
};

static void free_group(void *group) {
    g_free(((Group *)group)->name);
    g_free(group);
}

GpnpuScores *gpnpu_scores_new(void) {
    GpnpuScores *scores = g_new0(GpnpuScores, 1);
    scores->scores = g_array_new(FALSE, FALSE, sizeof(Score));
    scores->attacks = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_group);
    scores->codecs = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_group);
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

static Group *join_group(GHashTable *groups, const char *name, bool is_spoof) {
    Group *group = name && *name ? g_hash_table_lookup(groups, name) : NULL;
    if (!group && name && *name && g_hash_table_size(groups) < MOST_GROUPS) {
        group = g_new0(Group, 1);
        group->name = g_strdup(name);
        g_hash_table_insert(groups, group->name, group);
    }
    if (group)
        group->own[is_spoof]++;
    return group;
}

void gpnpu_scores_add(GpnpuScores *scores, double score, bool is_spoof, const char *attack,
                      const char *codec) {
    Score added = {score, join_group(scores->attacks, is_spoof ? attack : NULL, is_spoof),
                   join_group(scores->codecs, codec, is_spoof), is_spoof};
    g_array_append_val(scores->scores, added);
    scores->all.own[is_spoof]++;
    scores->is_sorted = false;
}

static int compare_scores(const void *first_pointer, const void *second_pointer) {
    const Score *first = first_pointer;
    const Score *second = second_pointer;
    if (first->score != second->score)
        return first->score < second->score ? -1 : 1;
    return first->is_spoof - second->is_spoof;
}

static const Score *sorted_score(GpnpuScores *scores, guint index) {
    if (!scores->is_sorted)
        g_array_sort(scores->scores, compare_scores);
    scores->is_sorted = true;
    return &g_array_index(scores->scores, Score, index);
}

static double cost_at(const GpnpuDetectionCost *cost, const Tally *tally) {
    return cost->floor + cost->miss * tally->miss_rate +
           cost->false_alarm * tally->false_alarm_rate;
}

/* `rating` may be NULL. The threshold starts below every score, where every spoof is accepted. */
static Tally tally_begin(int64_t bonafide, int64_t spoofs, const GpnpuRating *rating,
                         const char *attack, const char *codec) {
    Tally tally = {.bonafide = bonafide,
                   .spoofs = spoofs,
                   .accepted = spoofs,
                   .accepted_at_threshold = spoofs,
                   .false_alarm_rate = 1,
                   .least_gap = 1,
                   .equal_rate = 0.5,
                   .equal_score = -INFINITY};
    if (rating && rating->miss_weight > 0)
        tally.alone = (GpnpuDetectionCost){.miss = rating->miss_weight, .false_alarm = 1};
    for (int i = 0; rating && i < rating->tandem_cost_count; i++)
        if (g_strcmp0(rating->tandem_costs[i].attack, attack) == 0 &&
            g_strcmp0(rating->tandem_costs[i].codec, codec) == 0)
            tally.tandem = rating->tandem_costs[i];
    tally.least_alone = tally.alone_by_bayes = cost_at(&tally.alone, &tally);
    tally.least_tandem = cost_at(&tally.tandem, &tally);
    return tally;
}

/* A trial that the threshold passes. */
typedef struct {
    double score;
    bool is_spoof;
    bool is_below_threshold; /* the evaluation's own */
    bool is_below_bayes;     /* the one that is best for log likelihood ratios */
    double surprise;         /* in nats, of one who takes the score for such a ratio */
} Rejection;

static void tally_reject(Tally *tally, const Rejection *trial) {
    if (trial->is_spoof) {
        tally->false_alarm_rate = (double)--tally->accepted / (double)tally->spoofs;
        tally->spoof_surprise += trial->surprise;
    } else {
        tally->miss_rate = (double)++tally->missed / (double)tally->bonafide;
        tally->bonafide_surprise += trial->surprise;
    }
    double gap = fabs(tally->miss_rate - tally->false_alarm_rate);
    if (gap < tally->least_gap) {
        tally->least_gap = gap;
        tally->equal_rate = (tally->miss_rate + tally->false_alarm_rate) / 2;
        tally->equal_score = trial->score;
    }
    double alone = cost_at(&tally->alone, tally), tandem = cost_at(&tally->tandem, tally);
    tally->least_alone = MIN(tally->least_alone, alone);
    tally->least_tandem = MIN(tally->least_tandem, tandem);
    if (trial->is_below_bayes)
        tally->alone_by_bayes = alone;
    if (trial->is_below_threshold)
        tally->accepted_at_threshold = tally->accepted;
}

double gpnpu_scores_equal_error_threshold(GpnpuScores *scores, const char *codec) {
    const Group *group = codec ? g_hash_table_lookup(scores->codecs, codec) : &scores->all;
    if (!group || !group->own[false] || !group->own[true])
        return NAN;
    Tally tally = tally_begin(group->own[false], group->own[true], NULL, NULL, NULL);
    for (guint i = 0; i < scores->scores->len; i++) {
        const Score *score = sorted_score(scores, i);
        if (!codec || score->codec == group)
            tally_reject(&tally, &(Rejection){.score = score->score, .is_spoof = score->is_spoof});
    }
    return tally.equal_score;
}

/* Over the cost of the better of accepting and rejecting everything. */
static json_t *normalised(double value, const GpnpuDetectionCost *cost) {
    return row_real(value / (cost->floor + fmin(cost->miss, cost->false_alarm)));
}

static void add_rates(json_t *figures, const Tally *tally, double threshold) {
    json_object_set_new(figures, "bonafide", json_integer(tally->bonafide));
    json_object_set_new(figures, "spoofs", json_integer(tally->spoofs));
    if (!isnan(threshold))
        json_object_set_new(figures, "accepted", json_integer(tally->accepted_at_threshold));
    if (!tally->bonafide || !tally->spoofs)
        return;
    json_object_set_new(figures, "eer", json_real(tally->equal_rate));
    if (tally->tandem.miss > 0)
        json_object_set_new(figures, "min_tdcf", normalised(tally->least_tandem, &tally->tandem));
    if (tally->alone.miss <= 0)
        return;
    double nats = tally->bonafide_surprise / (double)tally->bonafide +
                  tally->spoof_surprise / (double)tally->spoofs;
    json_object_set_new(figures, "min_dcf", normalised(tally->least_alone, &tally->alone));
    json_object_set_new(figures, "act_dcf", normalised(tally->alone_by_bayes, &tally->alone));
    json_object_set_new(figures, "cllr", row_real(nats / (2 * M_LN2)));
}

static int compare_groups(const void *first, const void *second) {
    return strcmp((*(Group *const *)first)->name, (*(Group *const *)second)->name);
}

/* The attacks or the codecs in name order, each with its tally begun. */
static GPtrArray *begin_groups(GpnpuScores *scores, const GpnpuRating *rating, bool by_codec) {
    GPtrArray *groups = g_ptr_array_new();
    GHashTableIter at;
    g_hash_table_iter_init(&at, by_codec ? scores->codecs : scores->attacks);
    for (Group *group = NULL; g_hash_table_iter_next(&at, NULL, (void **)&group);) {
        group->tally =
            tally_begin((by_codec ? group : &scores->all)->own[false], group->own[true], rating,
                        by_codec ? NULL : group->name, by_codec ? group->name : NULL);
        g_ptr_array_add(groups, group);
    }
    g_ptr_array_sort(groups, compare_groups);
    return groups;
}

static json_t *breakdown(const GPtrArray *groups, const char *column, double threshold) {
    json_t *rows = json_array();
    for (guint i = 0; i < groups->len; i++) {
        const Group *group = groups->pdata[i];
        g_autofree char *name = g_utf8_make_valid(group->name, -1);
        json_t *row = json_pack("{ss}", column, name);
        add_rates(row, &group->tally, threshold);
        json_array_append_new(rows, row);
    }
    return rows;
}

static double log_odds(double rate) {
    return log((rate + 1e-7) / (1 - rate + 1e-7));
}

/* One rate only rises and the other only falls, so `way` measures the way along the curve. */
static void extend_curve(json_t *points, const Tally *tally, double *drawn) {
    double way = log_odds(tally->miss_rate) - log_odds(tally->false_alarm_rate);
    if (way - *drawn < curve_step)
        return;
    *drawn = way;
    json_array_append_new(points, json_pack("[ff]", tally->false_alarm_rate, tally->miss_rate));
}

/* Takes all tallies to their ends. Returns the curve, as pairs of false alarm and miss rates. */
static json_t *reject_all(GpnpuScores *scores, const GPtrArray *attacks, double threshold,
                          double bayes) {
    json_t *curve = json_array();
    double drawn = -INFINITY;
    extend_curve(curve, &scores->all.tally, &drawn);
    for (guint i = 0; i < scores->scores->len; i++) {
        const Score *score = sorted_score(scores, i);
        double against = score->is_spoof ? score->score : -score->score;
        Rejection trial = {score->score, score->is_spoof, score->score < threshold,
                           score->score < bayes, fmax(against, 0) + log1p(exp(-fabs(against)))};
        tally_reject(&scores->all.tally, &trial);
        if (score->codec)
            tally_reject(&score->codec->tally, &trial);
        if (score->attack)
            tally_reject(&score->attack->tally, &trial);
        for (guint attack = 0; !score->is_spoof && attack < attacks->len; attack++)
            tally_reject(&((Group *)attacks->pdata[attack])->tally, &trial);
        extend_curve(curve, &scores->all.tally, &drawn);
    }
    return curve;
}

static json_t *histogram(GpnpuScores *scores) {
    guint count = scores->scores->len;
    double low = sorted_score(scores, 0)->score, high = sorted_score(scores, count - 1)->score;
    int64_t counts[HISTOGRAM_BINS][2] = {0};
    for (guint i = 0; i < count; i++) {
        const Score *score = sorted_score(scores, i);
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
    Group *all = &scores->all;
    all->tally = tally_begin(all->own[false], all->own[true], rating, NULL, NULL);
    g_autoptr(GPtrArray) attacks = begin_groups(scores, rating, false);
    g_autoptr(GPtrArray) codecs = begin_groups(scores, rating, true);
    g_autoptr(json_t) curve = reject_all(scores, attacks, threshold, -log(rating->miss_weight));

    g_autofree char *subset = rating->subset ? g_utf8_make_valid(rating->subset, -1) : NULL;
    json_t *figures = json_pack("{ss*}", "subset", subset);
    add_rates(figures, &all->tally, threshold);
    if (!json_object_get(figures, "eer"))
        return figures;
    json_object_set_new(figures, "attacks", breakdown(attacks, "attack", threshold));
    json_object_set_new(figures, "codecs",
                        codecs->len > 1 ? breakdown(codecs, "codec", threshold) : json_array());
    json_object_set(figures, "curve", curve);
    json_object_set_new(figures, "histogram", histogram(scores));
    return figures;
}
