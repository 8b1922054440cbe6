/* The gpnpu command: finds the subcommand, parses its options, and turns its outcome into a message
 * and an exit status. The work itself is libgpnpu's. */
#include "command.h"
#include "decoders.h"

#include <locale.h>
#include <signal.h>
#include <stdio.h>

extern const Command command_compile, command_run, command_validate, command_eval, command_score,
    command_sweep, command_report, command_query, command_diff, command_merge, command_asm,
    command_disasm, command_decode, command_test, command_help;

const Command *const command_table[] = {
    &command_compile, &command_run,   &command_validate, &command_eval,
    &command_score,   &command_sweep, &command_report,   &command_query,
    &command_diff,    &command_merge, &command_asm,      &command_disasm,
    &command_decode,  &command_test,  &command_help,     NULL,
};

bool command_misuse(GError **error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error,
                      g_error_new_valist(G_OPTION_ERROR, G_OPTION_ERROR_FAILED, format, arguments));
    va_end(arguments);
    return false;
}

static void append_options(GArray *all, const GOptionEntry *options) {
    for (; options && options->long_name; options++)
        g_array_append_vals(all, options, 1);
}

GOptionEntry *command_options(const Command *command) {
    GArray *all = g_array_sized_new(TRUE, TRUE, sizeof(GOptionEntry), 1);
    append_options(all, command->options);
    for (int table = 0; table < COMMAND_MOST_SHARED; table++)
        append_options(all, command->shared_options[table]);
    return (GOptionEntry *)g_array_free(all, FALSE);
}

const Command *command_find(const char *name, GError **error) {
    for (const Command *const *command = command_table; *command; command++)
        if (g_str_equal((*command)->name, name))
            return *command;
    command_misuse(error, "'%s' is not a subcommand", name);
    return NULL;
}

/* The option that `word` begins, if it is one that takes a value. */
static const GOptionEntry *option_with_value(const GOptionEntry *options, const char *word) {
    for (const GOptionEntry *option = options; option->long_name; option++) {
        bool is_long = g_str_has_prefix(word, "--") && g_str_equal(word + 2, option->long_name);
        bool is_short = word[0] == '-' && word[1] && word[1] == option->short_name;
        if ((is_long || is_short) && option->arg_description)
            return option;
    }
    return NULL;
}

/* Respells the two forms that GOption lacks: "-j2" becomes "-j 2", and "--calibrate A B" becomes
 * "--calibrate A --calibrate B". */
static char **respell(const GOptionEntry *options, char **words) {
    g_autoptr(GStrvBuilder) result = g_strv_builder_new();
    while (*words && !g_str_equal(*words, "--")) {
        const char *word = *words++;
        const GOptionEntry *option = option_with_value(options, word);
        if (option && word[1] != '-' && word[2]) {
            g_strv_builder_add_many(result, (char[]){'-', word[1], '\0'}, word + 2, NULL);
            continue;
        }
        g_strv_builder_add(result, word);
        if (!option || !*words)
            continue;
        g_strv_builder_add(result, *words++);
        while (g_str_has_suffix(option->arg_description, "...") && *words && **words != '-')
            g_strv_builder_add_many(result, word, *words++, NULL);
    }
    g_strv_builder_addv(result, (const char **)words);
    return g_strv_builder_end(result);
}

static void free_option_values(const GOptionEntry *options) {
    for (const GOptionEntry *option = options; option->long_name; option++) {
        if (option->arg == G_OPTION_ARG_FILENAME || option->arg == G_OPTION_ARG_STRING)
            g_clear_pointer((char **)option->arg_data, g_free);
        if (option->arg == G_OPTION_ARG_FILENAME_ARRAY || option->arg == G_OPTION_ARG_STRING_ARRAY)
            g_clear_pointer((char ***)option->arg_data, g_strfreev);
    }
}

static bool check_arguments(const Command *command, char **arguments, GError **error) {
    int count = (int)g_strv_length(arguments);
    if (count < command->least_arguments)
        return command_misuse(error, "%s takes %s", command->name, command->synopsis);
    if (count > command->most_arguments)
        return command_misuse(error, "unexpected argument '%s'",
                              arguments[command->most_arguments]);
    return true;
}

/* `words` begins with the subcommand's name. */
static bool run_command(const Command *command, char **words, GError **error) {
    gboolean wants_help = FALSE;
    g_auto(GStrv) arguments = NULL;
    const GOptionEntry common[] = {
        {"help", 'h', 0, G_OPTION_ARG_NONE, &wants_help, NULL, NULL},
        {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, (void *)&arguments, NULL, NULL},
        {0},
    };
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_set_help_enabled(context, FALSE);
    g_option_context_add_main_entries(context, common, NULL);
    g_autofree GOptionEntry *options = command_options(command);
    g_option_context_add_main_entries(context, options, NULL);
    g_auto(GStrv) respelt = respell(options, words);
    if (!g_option_context_parse_strv(context, &respelt, error))
        return false;
    if (!arguments)
        arguments = g_new0(char *, 1);

    bool done = true;
    if (wants_help)
        help_print_command(command);
    else
        done = check_arguments(command, arguments, error) && command->run(arguments, error);
    free_option_values(options);
    return done;
}

static int report_failure(const Command *command, const GError *error) {
    int signal_number = console_interruption();
    if (signal_number) {
        /* Dying of the signal itself tells a calling shell to stop its loop or script as well. */
        console_message("interrupted");
        raise(signal_number);
    }
    if (error && error->domain == G_OPTION_ERROR) {
        console_message("%s; see 'gpnpu %s%s--help'", error->message, command ? command->name : "",
                        command ? " " : "");
        return COMMAND_STATUS_MISUSE;
    }
    /* Only the list of what cannot be compiled has more than one line. */
    bool is_list = g_error_matches(error, GPNPU_ERROR, GPNPU_ERROR_UNSUPPORTED);
    g_auto(GStrv) lines = g_strsplit(error ? error->message : "", "\n", is_list ? -1 : 1);
    for (char **line = lines; *line; line++)
        console_message("%s", *line);
    return COMMAND_STATUS_FAILED;
}

int main(int count, char **words) {
    /* Only the character set follows the locale: numbers are spelt one way everywhere. */
    setlocale(LC_CTYPE, "");
    /* A file size limit then fails the write, like a full disk, and is reported as one. */
    signal(SIGXFSZ, SIG_IGN);
    memory_handle_refusals();
    decoders_silence();
    if (count < 2) {
        help_print_overview(stderr);
        return COMMAND_STATUS_MISUSE;
    }

    g_autoptr(GError) error = NULL;
    const Command *command = NULL;
    bool done = true;
    if (g_str_equal(words[1], "--help") || g_str_equal(words[1], "-h")) {
        help_print_overview(stdout);
    } else if (g_str_equal(words[1], "--version")) {
        puts("gpnpu " PACKAGE_VERSION);
    } else {
        command = command_find(words[1], &error);
        done = command && run_command(command, words + 1, &error);
    }
    console_clear();
    done = done && console_flush(&error) && !console_interruption();
    return done ? 0 : report_failure(command, error);
}
