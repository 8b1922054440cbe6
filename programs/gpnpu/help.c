/* gpnpu help: the help texts, the man page and the bash completion, all drawn from the table of
 * subcommands so that none can fall behind it. */
#include "command.h"

enum { OPTION_COLUMNS = 25 };

static const char tagline[] = "graph compiler and simulator for a general-purpose NPU";
static const char conventions[] =
    "An INPUT is an audio file, a picture, a .npy or .pb tensor, an ONNX\n"
    "test_data_set_N folder, or a folder of any of these. Results go to standard\n"
    "output, and messages to standard error. The exit status is 0 when done, 1 after\n"
    "bad input, a fault, saturation or a failed check, and 2 after wrong usage.";

/* "-o, --output FILE". The caller frees it. */
static char *option_spelling(const GOptionEntry *option) {
    GString *text = g_string_new("");
    if (option->short_name)
        g_string_append_printf(text, "-%c, ", option->short_name);
    g_string_append_printf(text, "--%s", option->long_name);
    if (option->arg_description)
        g_string_append_printf(text, " %s", option->arg_description);
    return g_string_free(text, FALSE);
}

void help_print_overview(FILE *stream) {
    fprintf(stream, "gpnpu: %s\n\nUsage: gpnpu SUBCOMMAND [ARGUMENT...]\n\n", tagline);
    for (const Command *const *row = command_table; *row; row++) {
        const Command *command = *row;
        fprintf(stream, "  %-10s%s\n", command->name, command->summary);
    }
    fprintf(stream, "\n%s\n\n'gpnpu SUBCOMMAND --help' gives the options and an example.\n",
            conventions);
}

void help_print_command(const Command *command) {
    printf("Usage: gpnpu %s %s\n\n%s\n\nOptions:\n", command->name, command->synopsis,
           command->description);
    g_autofree GOptionEntry *options = command_options(command);
    for (const GOptionEntry *option = options; option->long_name; option++) {
        g_autofree char *spelling = option_spelling(option);
        if (strlen(spelling) > OPTION_COLUMNS)
            printf("  %s\n  %*s %s\n", spelling, OPTION_COLUMNS, "", option->description);
        else
            printf("  %-*s %s\n", OPTION_COLUMNS, spelling, option->description);
    }
    printf("  %-*s Show this help\n\nExample:\n", OPTION_COLUMNS, "-h, --help");
    g_auto(GStrv) lines = g_strsplit(command->example, "\n", -1);
    for (char **line = lines; *line; line++)
        printf("  %s\n", *line);
}

/* Prints a roff request, then `text` as plain lines. */
static void print_roff(const char *request, const char *text) {
    g_autoptr(GString) escaped = g_string_new(text);
    g_string_replace(escaped, "\\", "\\e", 0);
    g_string_replace(escaped, "-", "\\-", 0);
    g_string_replace(escaped, "'", "\\(aq", 0);
    g_string_replace(escaped, "\n.", "\n\\&.", 0);
    printf("%s%s\n", request, escaped->str);
}

static void print_man_page(void) {
    printf(".TH GPNPU 1 \"\" \"gpnpu %s\"\n.SH NAME\ngpnpu \\- %s\n", PACKAGE_VERSION, tagline);
    print_roff(".SH SYNOPSIS\n.B gpnpu\n", "SUBCOMMAND [ARGUMENT...]");
    print_roff(".SH DESCRIPTION\n", conventions);
    puts(".SH SUBCOMMANDS");
    for (const Command *const *row = command_table; *row; row++) {
        const Command *command = *row;
        printf(".SS gpnpu %s ", command->name);
        print_roff("", command->synopsis);
        print_roff("", command->description);
        g_autofree GOptionEntry *options = command_options(command);
        for (const GOptionEntry *option = options; option->long_name; option++) {
            g_autofree char *spelling = option_spelling(option);
            print_roff(".TP\n.B ", spelling);
            print_roff("\\&", option->description);
        }
        print_roff(".PP\nExample:\n.IP\n.EX\n", command->example);
        puts(".EE");
    }
    puts(".SH SEE ALSO\n.BR sqlite3 (1),\n.BR readelf (1),\n.BR sbatch (1)");
}

/* An option whose value is described as "a|b|c", in lower case, takes one of those words. */
static void print_choices(const Command *command, const GOptionEntry *option) {
    if (!option->arg_description ||
        !g_regex_match_simple("^[a-z0-9-]+(\\|[a-z0-9-]+)+$", option->arg_description, 0, 0))
        return;
    g_autofree char *choices = g_strdelimit(g_strdup(option->arg_description), "|", ' ');
    printf("    '%s --%s '*) words='%s' ;;\n", command->name, option->long_name, choices);
}

static void print_completion(void) {
    fputs("# bash completion for gpnpu, written by 'gpnpu help --bash-completion'.\n"
          "_gpnpu() {\n"
          "    local word=${COMP_WORDS[COMP_CWORD]} words=\n"
          "    case \"${COMP_WORDS[1]} ${COMP_WORDS[COMP_CWORD - 1]} $word\" in\n",
          stdout);
    for (const Command *const *row = command_table; *row; row++) {
        const Command *command = *row;
        g_autofree GOptionEntry *options = command_options(command);
        for (const GOptionEntry *option = options; option->long_name; option++)
            print_choices(command, option);
        printf("    '%s '*' -'*) words='--help", command->name);
        for (const GOptionEntry *option = options; option->long_name; option++)
            printf(" --%s", option->long_name);
        puts("' ;;");
    }
    fputs("    esac\n    ((COMP_CWORD == 1)) && words='--help --version", stdout);
    for (const Command *const *row = command_table; *row; row++)
        printf(" %s", (*row)->name);
    puts("'\n    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
         "}\n"
         "complete -o default -F _gpnpu gpnpu");
}

static struct { gboolean man, completion; } given;

static bool run(char **arguments, GError **error) {
    if (given.man) {
        print_man_page();
    } else if (given.completion) {
        print_completion();
    } else if (arguments[0]) {
        const Command *command = command_find(arguments[0], error);
        if (!command)
            return false;
        help_print_command(command);
    } else {
        help_print_overview(stdout);
    }
    return true;
}

static const GOptionEntry options[] = {
    OPTION_FLAG("man", given.man, "Print the man page"),
    OPTION_FLAG("bash-completion", given.completion, "Print the completion script for bash"),
    {0},
};

const Command command_help = {
    .name = "help",
    .synopsis = "[SUBCOMMAND]",
    .summary = "Explain a subcommand",
    .description = "Lists the subcommands, or explains one.",
    .example = "gpnpu help compile\ngpnpu help --man | man -l -",
    .options = options,
    .most_arguments = 1,
    .run = run,
};
