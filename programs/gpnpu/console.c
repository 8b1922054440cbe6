/* Messages, the progress bar and Ctrl-C.
 *
 * The bar is one line of standard error that is redrawn in place, so everything else that is
 * printed erases it first. Signals only set a flag: the work sees it at its next progress report
 * and unwinds, which removes temporary files and leaves databases whole. */
#include "command.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { BAR_COLUMNS = 24, REDRAW_MICROSECONDS = 100000 };

static volatile sig_atomic_t interruption;
static GMutex bar_lock;
static struct {
    bool enabled, visible;
    char stage[32];
    int64_t stage_began_microseconds, drawn_microseconds;
} bar;

void console_clear(void) {
    g_mutex_lock(&bar_lock);
    if (bar.visible)
        fputs("\r\033[K", stderr);
    bar.visible = false;
    g_mutex_unlock(&bar_lock);
}

void console_message(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *safe = gpnpu_text_escape(message);
    console_clear();
    fflush(stdout);
    fprintf(stderr, "gpnpu: %s\n", safe);
}

void console_print(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    console_clear();
    fputs(text, stdout);
}

void console_print_table(const GpnpuTable *table) {
    g_autofree char *text = gpnpu_table_text(table);
    console_print("%s", text);
}

bool console_flush(GError **error) {
    if (fflush(stdout) == 0 && !ferror(stdout))
        return true;
    return gpnpu_fail(error, GPNPU_ERROR_INPUT, "standard output: %s", g_strerror(errno));
}

static void draw_bar(int64_t done, int64_t total, double seconds) {
    g_autoptr(GString) line = g_string_new("\r");
    g_string_append(line, bar.stage);
    if (total > 0) {
        g_string_append(line, " [");
        for (int column = 0; column < BAR_COLUMNS; column++)
            g_string_append_c(line, column * total < done * BAR_COLUMNS ? '#' : '.');
        g_string_append_printf(line, "] %" PRId64 "/%" PRId64, done, total);
    }
    if (done > 0 && total > done && seconds >= 1)
        g_string_append_printf(line, ", %.0f s left",
                               seconds * (double)(total - done) / (double)done);
    fprintf(stderr, "%s\033[K", line->str);
    bar.visible = true;
}

static bool report_progress(void *user G_GNUC_UNUSED, const char *stage, int64_t done,
                            int64_t total) {
    if (!bar.enabled)
        return !interruption;
    g_mutex_lock(&bar_lock);
    int64_t now = g_get_monotonic_time();
    if (strncmp(stage, bar.stage, sizeof bar.stage - 1) != 0) {
        g_strlcpy(bar.stage, stage, sizeof bar.stage);
        bar.stage_began_microseconds = now;
    }
    if (!bar.visible || now - bar.drawn_microseconds >= REDRAW_MICROSECONDS) {
        draw_bar(done, total, (double)(now - bar.stage_began_microseconds) / G_USEC_PER_SEC);
        bar.drawn_microseconds = now;
    }
    g_mutex_unlock(&bar_lock);
    return !interruption;
}

static void report_warning(void *user G_GNUC_UNUSED, const char *message) {
    console_message("warning: %s", message);
}

static void note_signal(int number) {
    interruption = number;
}

const GpnpuObserver *console_observer(void) {
    static const GpnpuObserver observer = {.progress = report_progress, .warning = report_warning};
    bar.enabled = isatty(STDERR_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
    /* A second signal finds the default action again, and ends the process at once. */
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    return &observer;
}

int console_interruption(void) {
    return interruption;
}
