/* Ends the command plainly when the host refuses it memory.
 *
 * The library returns an error for the large allocations whose size a file decides. For any other,
 * GLib logs a fatal error and dumps core, which looks like a bug of ours. There is no unwinding
 * from there, and none is needed: files are replaced in one step, and runs are transactions. */
#include "command.h"

#include <errno.h>
#include <jansson.h>
#include <stdatomic.h>
#include <unistd.h>

/* Allocates nothing, and speaks once however many threads get here. */
static void give_up(const char *domain, GLogLevelFlags level, const char *message, void *user) {
    if (errno != ENOMEM) {
        g_log_default_handler(domain, level, message, user);
        return;
    }
    static const char line[] = "gpnpu: out of memory: the host refused what this work needs\n";
    static atomic_flag said = ATOMIC_FLAG_INIT;
    while (atomic_flag_test_and_set(&said))
        pause();
    (void)!write(STDERR_FILENO, line, sizeof line - 1);
    _exit(COMMAND_STATUS_FAILED);
}

void memory_handle_refusals(void) {
    g_log_set_handler("GLib", G_LOG_LEVEL_ERROR | G_LOG_FLAG_FATAL, give_up, NULL);
    /* Jansson would return NULL, and a value be missing from the results without a word. */
    json_set_alloc_funcs(g_malloc, g_free);
}
