/* The challenge's protocols changed their columns from year to year:
 *
 *     LA_0070 LA_D_1007830 - A04 spoof                                   2019
 *     LA_0009 LA_E_9332881 alaw ita_tx A07 spoof notrim eval             2021, LA; DF has more
 *     PA_0010 PA_E_1000001 R3 M3 d4 r1 m1 s4 c4 spoof notrim eval        2021, PA
 *     E_1607 E_0009538969 M C05 2 E_0009486171 AC1 A26 spoof -           ASVspoof 5
 *     E_0009538969 spoof                                                 its keys, under headings
 *     LA_E_9332881                                                       a trial list
 *
 * The key is the last column that says "bonafide" or "spoof", and its place tells the forms apart.
 * A line that fits no form is refused. */
#include "programs/jobs/studies/asvspoof/protocol.h"

#include <string.h>

enum { KEY_OF_2019 = 4, KEY_OF_2021 = 5, KEY_OF_ASVSPOOF_5 = 8, KEY_OF_2021_PA = 9 };
enum { CODEC_OF_2021 = 2, CODEC_OF_ASVSPOOF_5 = 3 };

static const char bonafide_keys[] = "bonafide|bona-fide";
static const char all_keys[] = "spoof|bonafide|bona-fide";
static const char key_headings[] = "key|label|cm-label";
static const char trial_headings[] = "filename|file|trial|utterance";

int protocol_find_key(const Rows *rows, const char *keys) {
    int column = rows->count - 1;
    while (column > 0 && !rows_says(rows->cells[column], keys))
        column--;
    return column;
}

/* Codecs and subsets are in lower case, and attacks and ASVspoof 5's codecs like A07 and C05. */
static const char *in_usual_case(char *word) {
    for (char *letter = word; *letter; letter++)
        *letter = g_ascii_tolower(*letter);
    if ((word[0] == 'a' || word[0] == 'c') && g_ascii_isdigit(word[1]))
        word[0] = g_ascii_toupper(word[0]);
    return word;
}

/* The organisers rate the two halves of PA's hidden subset apart. */
static const char *subset_of(char *const *from_key, bool is_physical) {
    if (is_physical && rows_says(from_key[2], "hidden"))
        return rows_says(from_key[1], "notrim") ? "hidden1_PA" : "hidden2_PA";
    return in_usual_case(from_key[2]);
}

void protocol_take_conditions(const Rows *rows, int key_column, Trial *trial) {
    char *const *cells = rows->cells;
    bool has_subset = rows->count > key_column + 2;
    bool is_physical = has_subset && key_column == KEY_OF_2021_PA;
    if (has_subset && (key_column == KEY_OF_2021 || is_physical))
        trial->subset = subset_of(cells + key_column, is_physical);
    if (has_subset && key_column == KEY_OF_2021 && !g_str_equal(cells[CODEC_OF_2021], "-"))
        trial->codec = in_usual_case(cells[CODEC_OF_2021]);
    if (key_column == KEY_OF_ASVSPOOF_5)
        trial->codec = g_str_equal(cells[CODEC_OF_ASVSPOOF_5], "-")
                           ? "none"
                           : in_usual_case(cells[CODEC_OF_ASVSPOOF_5]);

    /* Before PA's key stands a distance. */
    if (key_column <= 2 || is_physical || !rows_says(cells[key_column], "spoof"))
        return;
    char *attack = cells[key_column - 1];
    if (attack[0] == 'a' && g_ascii_isdigit(attack[1]))
        attack[0] = 'A';
    trial->attack = g_str_equal(attack, "-") ? NULL : attack;
}

/* What a row of headings says of the rows below it. */
typedef struct {
    int trial_column; /* or -1 */
    bool has_key_first;
} Headings;

static void take_key(const char *key, Trial *trial) {
    trial->truth = rows_says(key, bonafide_keys) ? GPNPU_KEY_BONAFIDE : GPNPU_KEY_SPOOF;
}

static bool parse_trial(const Rows *rows, int key_column, Headings headings, Trial *trial) {
    bool is_headed = headings.trial_column >= 0 && headings.trial_column < rows->count;
    if (key_column) {
        bool is_before_key = is_headed && headings.trial_column < key_column;
        trial->name = rows->cells[is_before_key ? headings.trial_column : key_column > 1];
        take_key(rows->cells[key_column], trial);
        protocol_take_conditions(rows, key_column, trial);
        return true;
    }
    if (is_headed && headings.has_key_first && rows_says(rows->cells[0], all_keys)) {
        trial->name = rows->cells[headings.trial_column];
        take_key(rows->cells[0], trial);
        return true;
    }
    trial->name = rows->cells[rows->count > 1];
    return rows->count == 1 ||
           (rows->count == KEY_OF_2019 + 1 && g_str_equal(rows->cells[KEY_OF_2019], "-"));
}

/* The first column that is one of `choices`, or -1. */
static int find_heading(const Rows *rows, const char *choices) {
    for (int column = 0; column < rows->count; column++)
        if (rows_says(rows->cells[column], choices))
            return column;
    return -1;
}

static bool is_heading(const Rows *rows) {
    return find_heading(rows, rows->count > 1 ? key_headings : trial_headings) >= 0;
}

bool protocol_parse(TrialList *list, char *text, const char **score_heading, GError **error) {
    Rows rows = {.separator = ROWS_WORDS};
    Headings headings = {.trial_column = -1};
    bool is_asvspoof_5 = false;
    for (rows.rest = text; rows_next(&rows);) {
        int key_column = protocol_find_key(&rows, all_keys);
        is_asvspoof_5 |= key_column == KEY_OF_ASVSPOOF_5;
        Trial trial = {.line = rows.line};
        if (!key_column && is_heading(&rows)) {
            headings = (Headings){find_heading(&rows, trial_headings),
                                  find_heading(&rows, key_headings) == 0};
            is_asvspoof_5 |= find_heading(&rows, "cm-label") >= 0;
        } else if (parse_trial(&rows, key_column, headings, &trial)) {
            trial_list_add(list, &trial);
        } else {
            return rows_refuse(list->origin, rows.line, error,
                               "neither a trial's name alone nor a row with the key 'bonafide' or "
                               "'spoof' after it; start a title or a comment with #");
        }
    }
    *score_heading = is_asvspoof_5 ? "filename\tcm-score" : NULL;
    return true;
}

bool protocol_read(TrialList *list, const char **score_heading, GError **error) {
    char *text = trial_list_keep(list, gpnpu_text_load(list->origin, ROWS_MOST_BYTES, error));
    return text && protocol_parse(list, text, score_heading, error);
}
