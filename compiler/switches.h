/* The compiler's switches: which passes they run, and how a program file records them. */
#ifndef COMPILER_SWITCHES_H
#define COMPILER_SWITCHES_H

#include <gpnpu/compile.h>

/* The steps that have no switch, under the names by which they are dumped. */
#define PASS_IMPORT "import"
#define PASS_ROW_EXPONENTS "row-exponents"
#define PASS_EQUALISE "equalise"
#define PASS_QUANTISE "quantise"
#define PASS_GENERATE "generate"

/* Checks the names of passes. */
bool switches_check(const GpnpuCompileOptions *options, GError **error);
bool switches_enable(const GpnpuCompileOptions *options, const char *pass);
/* The back end's switches, as its Tuning. */
unsigned switches_tuning(const GpnpuCompileOptions *options);
bool switches_dump(const GpnpuCompileOptions *options, const char *pass);

/* The precision, switches and pins as on a command line. The caller frees the text. */
char *switches_print(const GpnpuCompileOptions *options);
/* What switches_print gave for the quantiser, with the switches of the back end from `options`. */
char *switches_reprint(const char *text, const GpnpuCompileOptions *options);

/* The switches and pins of such a text. `options` points into the rest. */
typedef struct {
    GpnpuCompileOptions options;
    char **words;
    GPtrArray *lists[3];
} ParsedSwitches;

void switches_parse(const char *text, ParsedSwitches *parsed);
void switches_clear(ParsedSwitches *parsed);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ParsedSwitches, switches_clear)

#endif
