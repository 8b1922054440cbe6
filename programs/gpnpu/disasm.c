/* gpnpu disasm: from a program file to assembly text. */
#include "options.h"

#include <gpnpu/assembly.h>

static struct {
    char *output;
    gboolean code_only, addresses;
} given;

/* Assembly that someone wrote is no listing, whatever its name. */
static const OutputKind output_listing = {"a listing", NULL, "^\\.(machine pe_rows = |text 0x)"};

static bool run(char **arguments, GError **error) {
    if (!outputs_claim_kind(given.output, &output_listing, error) ||
        !outputs_spare(arguments[0], error))
        return false;
    g_autoptr(GpnpuProgram) program = gpnpu_program_load(arguments[0], error);
    if (!program)
        return false;
    if (gpnpu_disassembler_limitation())
        console_message("warning: %s", gpnpu_disassembler_limitation());
    g_autofree char *text =
        gpnpu_disassemble(program, (given.code_only ? GPNPU_LISTING_CODE_ONLY : 0) |
                                       (given.addresses ? GPNPU_LISTING_ADDRESSES : 0));
    if (given.output)
        return gpnpu_file_save(given.output, text, strlen(text), error);
    fputs(text, stdout);
    return true;
}

static const GOptionEntry options[] = {
    OPTION_TEXT("output", 'o', given.output, "SOURCE.s", "Write the text to a file"),
    OPTION_FLAG("code-only", given.code_only, "Leave out the data and the descriptions"),
    OPTION_FLAG("addresses", given.addresses, "Give each instruction's address and bits"),
    {0},
};

const Command command_disasm = {
    .name = "disasm",
    .synopsis = "PROGRAM.elf",
    .summary = "Print a program as assembly",
    .description = "Prints the program, with its regions as labels. 'gpnpu asm' turns the text\n"
                   "back into the same program.",
    .example = "gpnpu disasm detector.elf --code-only --addresses | less",
    .options = options,
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run,
};
