/* The challenges' costs, and the subset that they are taken over.
 *
 * The tandem detection cost (t-DCF; Kinnunen and others, 2020) is that of a detector in front of a
 * speaker verifier, which works at the threshold of its own equal error rate. A bona fide trial
 * that the detector rejects costs what the verifier would have got right, and a spoof that it
 * accepts costs only if the verifier does too. What the verifier gets wrong alone is a floor, which
 * 2019's form of the cost left out. */
#include "programs/jobs/studies/asvspoof/rating.h"

#include "programs/jobs/studies/asvspoof/protocol.h"

#include <math.h>

/* The priors, and the costs where a rejected target costs 1, of all three challenges. */
static const double spoof_prior = 0.05, target_prior = 0.95 * 0.99, nontarget_prior = 0.95 * 0.01;
static const double false_alarm_cost = 10;

enum { MOST_CONDITIONS = 200 };

typedef enum { TARGET, NONTARGET, SPOOF, KIND_COUNT } Kind;
static const char verifier_keys[] = "target|nontarget|spoof";

/* One trial of the speaker verifier, whose `truth` is a Kind. */
typedef struct {
    Trial trial;
    double score; /* NaN until it is read */
} Verification;

typedef struct {
    const char *subset;
    GArray *verifications;
    GHashTable *positions; /* from "SPEAKER TRIAL", which it owns, to 1 + its place */
    bool has_floor;
} Verifier;

bool rating_includes(const char *subset, const Trial *trial) {
    return !subset || !trial->subset || g_str_equal(subset, trial->subset);
}

bool rating_read_score(const Rows *rows, int skipped_column, double *score, GError **error) {
    const char *found = NULL;
    for (int column = 0; column < rows->count; column++) {
        double number = 0;
        if (column == skipped_column || !rows_number(rows->cells[column], &number))
            continue;
        if (found)
            return rows_refuse(rows->origin, rows->line, error,
                               "has two numbers, %s and %s; give one score, with a decimal point",
                               found, rows->cells[column]);
        found = rows->cells[column];
        *score = number;
    }
    return found && (isfinite(*score) || rows_refuse(rows->origin, rows->line, error,
                                                     "the score %s is not a finite number", found));
}

static bool is_published(const char *subset) {
    return rows_says(subset, "eval|progress|hidden|hidden_track|hidden1_PA|hidden2_PA");
}

/* The first trial of each subset. */
static GPtrArray *find_subsets(const TrialList *list) {
    GPtrArray *firsts = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < trial_list_length(list); i++) {
        Trial *trial = trial_list_get(list, i);
        if (trial->subset && firsts->len < MOST_CONDITIONS &&
            g_hash_table_add(seen, (char *)trial->subset))
            g_ptr_array_add(firsts, trial);
    }
    return firsts;
}

/* By default it is "eval", or the only one. Keys with no subset of the organisers' are pooled. */
static bool choose_subset(const TrialList *list, const char *wanted, const char **subset,
                          GError **error) {
    g_autoptr(GPtrArray) firsts = find_subsets(list);
    g_autoptr(GString) names = g_string_new(NULL);
    const Trial *stray = NULL;
    bool has_published = false;
    for (guint i = 0; i < firsts->len; i++) {
        const Trial *first = firsts->pdata[i];
        if (wanted ? g_ascii_strcasecmp(first->subset, wanted) == 0
                   : g_str_equal(first->subset, "eval") || firsts->len == 1)
            *subset = first->subset;
        has_published |= is_published(first->subset);
        stray = stray || is_published(first->subset) ? stray : first;
        g_string_append_printf(names, "%s, ", first->subset);
    }
    if (wanted ? rows_says(wanted, "all") : !has_published) {
        *subset = NULL;
        return true;
    }
    if (has_published && stray)
        return rows_refuse(list->origin, stray->line, error,
                           "'%s' is not one of the challenge's subsets, as the others are",
                           stray->subset);
    return *subset ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: has no subset '%s'; --subset takes %sall",
                      list->origin, wanted ? wanted : "eval", names->str);
}

static Verification parse_verification(const Rows *rows, int key_column) {
    const char *key = rows->cells[key_column];
    Verification verification = {.trial = {.name = rows->cells[1], .line = rows->line},
                                 .score = NAN};
    verification.trial.truth = rows_says(key, "spoof")    ? SPOOF
                               : rows_says(key, "target") ? TARGET
                                                          : NONTARGET;
    protocol_take_conditions(rows, key_column, &verification.trial);
    return verification;
}

static char *pair_of(const Rows *rows) {
    return g_strconcat(rows->cells[0], " ", rows->count > 1 ? rows->cells[1] : "", NULL);
}

static bool read_keys(Verifier *verifier, Rows *rows, GError **error) {
    while (rows_next(rows)) {
        int key_column = protocol_find_key(rows, verifier_keys);
        if (key_column < 2)
            return rows_refuse(rows->origin, rows->line, error,
                               "is not a speaker, a trial and the key 'target', 'nontarget' or "
                               "'spoof'");
        Verification verification = parse_verification(rows, key_column);
        g_autofree char *pair = pair_of(rows);
        if (g_hash_table_contains(verifier->positions, pair))
            continue;
        g_array_append_val(verifier->verifications, verification);
        g_hash_table_insert(verifier->positions, g_steal_pointer(&pair),
                            GUINT_TO_POINTER(verifier->verifications->len));
    }
    return true;
}

/* 2019's file has its keys in it, as in "A07 spoof -9.5". */
static void add_keyed_score(Verifier *verifier, const Rows *rows, int key_column, double score) {
    Verification verification = parse_verification(rows, key_column);
    verification.score = score;
    if (verification.trial.truth == SPOOF)
        verification.trial.attack = rows->cells[key_column - 1];
    g_array_append_val(verifier->verifications, verification);
}

static bool read_scores(Verifier *verifier, Rows *rows, GError **error) {
    while (rows_next(rows)) {
        g_autoptr(GError) cause = NULL;
        double score = 0;
        if (!rating_read_score(rows, -1, &score, &cause)) {
            if (!cause)
                continue; /* headings; a trial that is left without a score is refused later */
            g_propagate_error(error, g_steal_pointer(&cause));
            return false;
        }
        g_autofree char *pair = pair_of(rows);
        guint place = GPOINTER_TO_UINT(g_hash_table_lookup(verifier->positions, pair));
        int key_column = verifier->has_floor ? 0 : protocol_find_key(rows, verifier_keys);
        if (place)
            g_array_index(verifier->verifications, Verification, place - 1).score = score;
        else if (key_column)
            add_keyed_score(verifier, rows, key_column, score);
        else if (!verifier->has_floor)
            return rows_refuse(rows->origin, rows->line, error,
                               "has no key, so the verifier's scores need --asv-protocol FILE");
    }
    return true;
}

/* Leaves those of the subset. */
static bool keep_rated(Verifier *verifier, const char *scores_path, GError **error) {
    Verification *all = (Verification *)(void *)verifier->verifications->data;
    guint kept = 0;
    for (guint i = 0; i < verifier->verifications->len; i++) {
        if (!rating_includes(verifier->subset, &all[i].trial))
            continue;
        if (isnan(all[i].score))
            return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                              "%s: has no score for %s, of line %d of the verifier's protocol",
                              scores_path, all[i].trial.name, all[i].trial.line);
        all[kept++] = all[i];
    }
    g_array_set_size(verifier->verifications, kept);
    return true;
}

/* What the verifier accepts among all trials, among one codec's, or of one attack's spoofs. */
typedef struct {
    double threshold;
    double trials[KIND_COUNT], accepted[KIND_COUNT];
} Acceptance;

static void count_verification(Acceptance *acceptance, const Verification *one) {
    acceptance->trials[one->trial.truth]++;
    acceptance->accepted[one->trial.truth] += one->score >= acceptance->threshold;
}

/* NULL where there is no name, or no room for it. A new one has no threshold yet. */
static Acceptance *find_acceptance(GHashTable *by_name, const char *name) {
    Acceptance *acceptance = name ? g_hash_table_lookup(by_name, name) : NULL;
    if (!acceptance && name && g_hash_table_size(by_name) < MOST_CONDITIONS)
        g_hash_table_insert(by_name, (char *)name, acceptance = g_new0(Acceptance, 1));
    return acceptance;
}

/* A codec has a threshold of its own, as the organisers have it. */
static Acceptance count_acceptances(const GArray *verifications, GHashTable *attacks,
                                    GHashTable *codecs) {
    g_autoptr(GpnpuScores) speakers = gpnpu_scores_new(); /* whose spoofs are the nontargets */
    for (guint i = 0; i < verifications->len; i++) {
        const Verification *one = &g_array_index(verifications, Verification, i);
        if (one->trial.truth != SPOOF)
            gpnpu_scores_add(speakers, one->score, one->trial.truth == NONTARGET, NULL,
                             one->trial.codec);
    }
    Acceptance all = {.threshold = gpnpu_scores_equal_error_threshold(speakers, NULL)};
    for (guint i = 0; i < verifications->len; i++) {
        const Verification *one = &g_array_index(verifications, Verification, i);
        count_verification(&all, one);
        Acceptance *attack = find_acceptance(attacks, one->trial.attack);
        if (attack) {
            attack->threshold = all.threshold;
            count_verification(attack, one);
        }
        Acceptance *codec = find_acceptance(codecs, one->trial.codec);
        if (codec && codec->trials[TARGET] + codec->trials[NONTARGET] + codec->trials[SPOOF] == 0)
            codec->threshold = gpnpu_scores_equal_error_threshold(speakers, one->trial.codec);
        if (codec)
            count_verification(codec, one);
    }
    return all;
}

static double accepted_share(const Acceptance *acceptance, Kind kind) {
    return acceptance->accepted[kind] / acceptance->trials[kind];
}

/* `cost` has its attack and codec. Adds nothing where a kind of trial is missing. */
static void add_cost(GArray *costs, GpnpuDetectionCost cost, const Acceptance *speakers,
                     const Acceptance *spoofs, bool has_floor) {
    if (!speakers->trials[TARGET] || !speakers->trials[NONTARGET] || !spoofs->trials[SPOOF])
        return;
    double floor = target_prior * (1 - accepted_share(speakers, TARGET)) +
                   nontarget_prior * false_alarm_cost * accepted_share(speakers, NONTARGET);
    cost.floor = has_floor ? floor : 0;
    cost.miss = target_prior - floor;
    cost.false_alarm = spoof_prior * false_alarm_cost * accepted_share(spoofs, SPOOF);
    g_array_append_val(costs, cost);
}

static bool add_costs(const Verifier *verifier, const char *scores_path, GArray *costs,
                      GError **error) {
    g_autoptr(GHashTable) attacks = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    g_autoptr(GHashTable) codecs = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    Acceptance all = count_acceptances(verifier->verifications, attacks, codecs);
    add_cost(costs, (GpnpuDetectionCost){0}, &all, &all, verifier->has_floor);
    if (!costs->len)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "%s: a t-DCF needs the verifier's target, nontarget and spoof trials",
                          scores_path);
    if (g_array_index(costs, GpnpuDetectionCost, 0).miss <= 0)
        return gpnpu_fail(
            error, GPNPU_ERROR_INPUT,
            "%s: the verifier is worse than none; a higher score must mean the target",
            scores_path);
    GHashTableIter at;
    void *name = NULL, *own = NULL;
    for (g_hash_table_iter_init(&at, attacks); g_hash_table_iter_next(&at, &name, &own);)
        add_cost(costs, (GpnpuDetectionCost){.attack = name}, &all, own, verifier->has_floor);
    for (g_hash_table_iter_init(&at, codecs); g_hash_table_iter_next(&at, &name, &own);)
        add_cost(costs, (GpnpuDetectionCost){.codec = name}, own, own, verifier->has_floor);
    return true;
}

static bool load_rows(TrialList *keeper, const char *path, Rows *rows, GError **error) {
    *rows = (Rows){.origin = path,
                   .rest = trial_list_keep(keeper, gpnpu_text_load(path, ROWS_MOST_BYTES, error))};
    return rows->rest != NULL;
}

static bool read_tandem_costs(TrialList *keeper, const GpnpuRatingOptions *options,
                              const char *subset, GArray *costs, GError **error) {
    g_autoptr(GArray) verifications = g_array_new(FALSE, FALSE, sizeof(Verification));
    g_autoptr(GHashTable) positions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Verifier verifier = {subset, verifications, positions, options->asv_protocol_path != NULL};
    Rows rows;
    if (options->asv_protocol_path &&
        (!load_rows(keeper, options->asv_protocol_path, &rows, error) ||
         !read_keys(&verifier, &rows, error)))
        return false;
    return load_rows(keeper, options->asv_scores_path, &rows, error) &&
           read_scores(&verifier, &rows, error) && keep_rated(&verifier, rows.origin, error) &&
           add_costs(&verifier, rows.origin, costs, error);
}

bool rating_prepare(TrialList *list, const GpnpuRatingOptions *options, GpnpuRating *rating,
                    GArray **tandem_costs, GError **error) {
    *rating = (GpnpuRating){.miss_weight = (1 - spoof_prior) / (spoof_prior * false_alarm_cost)};
    GArray *costs = *tandem_costs = g_array_new(FALSE, FALSE, sizeof(GpnpuDetectionCost));
    if (options->asv_protocol_path && !options->asv_scores_path)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "--asv-protocol needs --asv-scores FILE");
    if (!choose_subset(list, options->subset, &rating->subset, error) ||
        (options->asv_scores_path &&
         !read_tandem_costs(list, options, rating->subset, costs, error)))
        return false;
    rating->tandem_costs = (const GpnpuDetectionCost *)(void *)costs->data;
    rating->tandem_cost_count = (int)costs->len;
    return true;
}
