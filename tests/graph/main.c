#include "suites.h"

#include "compiler/graph/text.h"

Graph *parse(const char *text) {
    g_autoptr(GError) error = NULL;
    Graph *graph = graph_parse(text, strlen(text), "test", &error);
    ck_assert_no_error(error);
    return graph;
}

int main(void) {
    return SUPPORT_RUN(view_suite, build_suite, text_suite, reference_suite, passes_suite,
                       curve_suite, matrix_suite);
}
