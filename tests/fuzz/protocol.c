/* Protocols, and tables of labels. */
#include "programs/jobs/studies/asvspoof/protocol.h"
#include "programs/jobs/studies/labels.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(GError) error = NULL;
    g_autofree char *text = gpnpu_text_decode(data, size, "protocol", &error);
    g_autofree char *table = g_strdup(text);
    g_auto(TrialList) trials = {.origin = "protocol"};
    const char *heading = NULL;
    fuzz_accepted(text && protocol_parse(&trials, text, &heading, &error) &&
                      trial_list_finish(&trials, NULL, NULL, &error),
                  &error);
    g_auto(TrialList) labelled = {.origin = "labels"};
    if (table)
        labels_from_table(&labelled, table, "/nonexistent", NULL, NULL);
    return 0;
}
