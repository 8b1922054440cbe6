/* What a subcommand is, and what the command offers it.
 *
 * Each subcommand is one file that defines one Command and has one row in the table in main.c.
 * --help, the man page and the bash completion are all drawn from these tables. */
#ifndef GPNPU_COMMAND_H
#define GPNPU_COMMAND_H

#include <gpnpu/text.h>

#include <stdio.h>

enum { COMMAND_ANY_COUNT = G_MAXINT, COMMAND_MOST_SHARED = 8 };
enum { COMMAND_STATUS_FAILED = 1, COMMAND_STATUS_MISUSE = 2 };

/* Rows of an option table. Text is taken as a file name, which passes bytes through whatever the
 * locale, and is freed after `run`. A list whose `value` ends in "..." takes every word up to the
 * next option; any other is given once for each value. */
#define OPTION_FLAG(name, variable, help)                                                          \
    { name, 0, 0, G_OPTION_ARG_NONE, &(variable), help, NULL }
#define OPTION_TEXT(name, letter, variable, value, help)                                           \
    { name, letter, 0, G_OPTION_ARG_FILENAME, (void *)&(variable), help, value }
#define OPTION_LIST(name, variable, value, help)                                                   \
    { name, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, (void *)&(variable), help, value }

typedef struct {
    const char *name;
    const char *synopsis;    /* what follows the name, as in "PROGRAM.elf INPUT..." */
    const char *summary;     /* one line, for the list of subcommands */
    const char *description; /* a paragraph, broken into lines of at most 80 columns */
    const char *example;     /* one command a line */
    /* Each table ends with an empty entry, or is NULL. Shared ones are named *_options. */
    const GOptionEntry *options, *shared_options[COMMAND_MOST_SHARED];
    int least_arguments, most_arguments;
    /* `arguments` ends with NULL. Returning false makes the exit status 1, or 2 after
     * command_misuse. `error` may stay unset where the failure has been reported already. */
    bool (*run)(char **arguments, GError **error);
} Command;

/* Every subcommand, in the order of the help; ends with NULL. */
extern const Command *const command_table[];

const Command *command_find(const char *name, GError **error);

/* Its own options and the shared ones, in one table that the caller frees. */
GOptionEntry *command_options(const Command *command);

/* Like gpnpu_fail, for wrong usage. */
bool command_misuse(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The terminal (console.c) */

/* Draws a progress bar on a terminal, prints warnings, and cancels on Ctrl-C. */
const GpnpuObserver *console_observer(void);
/* Prints "gpnpu: MESSAGE" as one line on standard error, with control characters escaped. */
void console_message(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* printf to standard output that first takes the progress bar out of the way. */
void console_print(const char *format, ...) G_GNUC_PRINTF(1, 2);
void console_print_table(const GpnpuTable *table);
/* Fails where results could not be written, as on a full disk. */
bool console_flush(GError **error);
/* Removes the progress bar. */
void console_clear(void);
/* The signal that cancelled the work, or 0. */
int console_interruption(void);

/* Memory (memory.c) */

/* From now on, running out of memory ends the process with one line and status 1. */
void memory_handle_refusals(void);

/* Help (help.c) */

void help_print_overview(FILE *stream);
void help_print_command(const Command *command);

#endif
