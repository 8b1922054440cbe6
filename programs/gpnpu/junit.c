#include "junit.h"

#include <gpnpu/text.h>

#include <inttypes.h>

const OutputKind output_junit = {"a JUnit report", NULL, "\\A(<\\?xml[^>]*>\\s*)?<testsuite"};

/* XML has no way to write most control characters, or bytes that are not UTF-8. */
static char *escape(const char *line) {
    g_autofree char *visible = gpnpu_text_escape(line);
    return g_markup_escape_text(visible, -1);
}

static void add_failure(GString *cases, const char *failure) {
    g_auto(GStrv) lines = g_strsplit(failure, "\n", -1);
    g_autofree char *first = escape(lines[0]);
    g_string_append_printf(cases, "    <failure message=\"%s\">", first);
    for (char **line = lines; *line; line++) {
        g_autofree char *text = escape(*line);
        g_string_append_printf(cases, "%s%s", line == lines ? "" : "\n", text);
    }
    g_string_append(cases, "</failure>\n");
}

void junit_add(GString *cases, const char *path, const GpnpuCaseResult *result) {
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *file = g_path_get_basename(path);
    g_autofree char *group = escape(folder);
    g_autofree char *name = escape(file);
    g_string_append_printf(cases, "  <testcase classname=\"%s\" name=\"%s\" time=\"%.3f\">\n",
                           group, name, result->seconds);
    if (result->ran)
        g_string_append_printf(cases,
                               "    <properties><property name=\"cycles\" value=\"%" PRId64
                               "\"/></properties>\n",
                               result->cycles);
    if (result->failure)
        add_failure(cases, result->failure);
    g_string_append(cases, "  </testcase>\n");
}

bool junit_save(const GString *cases, guint count, guint failures, const char *path,
                GError **error) {
    g_autofree char *text = g_strdup_printf("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                                            "<testsuite name=\"gpnpu test\" tests=\"%u\" "
                                            "failures=\"%u\" errors=\"0\">\n%s</testsuite>\n",
                                            count, failures, cases->str);
    return gpnpu_file_save(path, text, strlen(text), error);
}
