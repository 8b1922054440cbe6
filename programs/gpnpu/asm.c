/* gpnpu asm: from assembly text to a program file. */
#include "options.h"

#include <gpnpu/assembly.h>

static char *output;

static bool run(char **arguments, GError **error) {
    if (!output)
        return command_misuse(error, "asm needs -o PROGRAM.elf");
    GpnpuMachine machine = gpnpu_machine_default();
    if (!outputs_claim_kind(output, &output_program, error) ||
        !outputs_spare(arguments[0], error) || !options_spare_files(error) ||
        !options_machine(&machine, error))
        return false;
    g_autoptr(GpnpuProgram) program = gpnpu_assemble_file(arguments[0], &machine, error);
    return program && gpnpu_program_save(program, output, error);
}

static const GOptionEntry options[] = {
    OPTION_TEXT("output", 'o', output, "PROGRAM.elf", "The program file to write"),
    {0},
};

const Command command_asm = {
    .name = "asm",
    .synopsis = "SOURCE.s -o PROGRAM.elf",
    .summary = "Assemble a device program",
    .description = "Assembles RV32IM with the array and DMA instructions. The source's own\n"
                   ".machine directives apply on top of the options.",
    .example = "gpnpu asm sum.s -o sum.elf",
    .options = options,
    .shared_options = {machine_options},
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run,
};
