/* What the libFuzzer harnesses share. Each other file here is one harness; `run` builds and runs
 * them. Besides not crashing, the code under test must give a message whenever it refuses. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <gpnpu/base.h>

/* NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Checks that there is either a result or an error. Returns whether there is a result. */
static inline bool fuzz_accepted(bool has_result, GError *const *error) {
    g_assert(has_result ? !*error : *error && *(*error)->message);
    return has_result;
}

#endif
