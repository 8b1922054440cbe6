/* What a subcommand is, and what the command offers it.
 *
 * Each subcommand is one file that defines one Command and has one row in the table in main.c.
 * --help, the man page and the bash completion are all drawn from these tables. */
#ifndef GPNPU_COMMAND_H
#define GPNPU_COMMAND_H

#include <gpnpu/base.h>

#include <stdio.h>

enum { COMMAND_ANY_COUNT = G_MAXINT };

typedef struct {
    const char *name;
    const char *synopsis;    /* what follows the name, as in "PROGRAM.elf INPUT..." */
    const char *summary;     /* one line, for the list of subcommands */
    const char *description; /* a paragraph, broken into lines of at most 80 columns */
    const char *example;     /* one command a line */
    /* Ends with an empty entry; may be NULL. Give text options the type G_OPTION_ARG_FILENAME,
     * which passes bytes through whatever the locale; the strings are freed after `run`. An option
     * whose arg_description ends in "..." takes every word up to the next option. */
    const GOptionEntry *options;
    int least_arguments, most_arguments;
    /* `arguments` ends with NULL. Returning false makes the exit status 1, or 2 after
     * command_misuse. `error` may stay unset where the failure has been reported already. */
    bool (*run)(char **arguments, GError **error);
} Command;

/* Every subcommand, in the order of the help; ends with NULL. */
extern const Command *const command_table[];

const Command *command_find(const char *name, GError **error);

/* Like gpnpu_fail, for wrong usage. */
bool command_misuse(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Makes a failing `run` exit with `status` instead of 1. */
void command_set_failure_status(int status);

/* The words that the command was started with, ending with NULL. */
const char *const *command_line(void);

/* The terminal (console.c) */

/* Draws a progress bar where standard error is a terminal, prints warnings, and cancels on Ctrl-C.
 */
const GpnpuObserver *console_observer(void);
/* Prints "gpnpu: MESSAGE" as one line on standard error, with control characters escaped. */
void console_message(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* printf to standard output that first takes the progress bar out of the way. */
void console_print(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* `text` with control characters and invalid UTF-8 escaped. The caller frees it. */
char *console_escape(const char *text);
/* Removes the progress bar. */
void console_clear(void);
/* The signal that cancelled the work, or 0. */
int console_interruption(void);

/* Help (help.c) */

void help_print_overview(FILE *stream);
void help_print_command(const Command *command);

#endif
