/* The field numbers are those of onnx.proto. */
#include "tests/import/sketch.h"

#include "compiler/import/onnx/onnx.h"

static void put_varint(GString *message, uint64_t number) {
    for (; number > 0x7f; number >>= 7)
        g_string_append_c(message, (char)(number | 0x80));
    g_string_append_c(message, (char)number);
}

void put_integer(GString *message, int field, int64_t number) {
    put_varint(message, (uint64_t)field << 3);
    put_varint(message, (uint64_t)number);
}

void put_message(GString *message, int field, GString *inner) {
    put_varint(message, (uint64_t)field << 3 | 2);
    put_varint(message, inner->len);
    g_string_append_len(message, inner->str, (gssize)inner->len);
    g_string_free(inner, TRUE);
}

void put_text(GString *message, int field, const char *text) {
    put_message(message, field, g_string_new(text));
}

static void put_real(GString *message, int field, const char *word) {
    float real = (float)g_ascii_strtod(word, NULL);
    put_varint(message, (uint64_t)field << 3 | 5);
    g_string_append_len(message, (const char *)&real, sizeof real);
}

static void put_integer_word(GString *message, int field, const char *word) {
    put_integer(message, field, g_ascii_strtoll(word, NULL, 10));
}

static int type_named(const char *name) {
    int type = ELEMENT_INT4;
    while (type > 0 && !g_str_equal(element_info(type)->name, name))
        type--;
    return type;
}

/* NAME [TYPE EXTENT...] */
static GString *declaration(char **words) {
    GString *message = g_string_new("");
    put_text(message, 1, words[0]);
    if (!words[1])
        return message;
    GString *shape = g_string_new("");
    for (char **word = words + 2; *word; word++) {
        GString *axis = g_string_new("");
        if (g_ascii_isdigit(**word))
            put_integer_word(axis, 1, *word);
        else
            put_text(axis, 2, *word);
        put_message(shape, 1, axis);
    }
    GString *tensor = g_string_new("");
    put_integer(tensor, 1, type_named(words[1]));
    put_message(tensor, 2, shape);
    GString *type = g_string_new("");
    put_message(type, 1, tensor);
    put_message(message, 2, type);
    return message;
}

/* NAME TYPE EXTENT... and then "= NUMBER..." or "@ KEY VALUE..." for external data. */
static GString *weight(char **words) {
    GString *message = g_string_new("");
    int type = type_named(words[1]);
    put_text(message, 8, words[0]);
    put_integer(message, 2, type);
    for (words += 2; !strchr("=@", **words); words++)
        put_integer_word(message, 1, *words);
    bool external = **words++ == '@';
    put_integer(message, 14, external);
    for (; *words; words++) {
        if (external) {
            GString *entry = g_string_new("");
            put_text(entry, 1, *words++);
            put_text(entry, 2, *words);
            put_message(message, 13, entry);
        } else if (type == ELEMENT_FLOAT) {
            put_real(message, 4, *words);
        } else {
            put_integer_word(message, type == ELEMENT_INT64 ? 7 : 5, *words);
        }
    }
    return message;
}

static GString *attribute(const char *word) {
    g_auto(GStrv) parts = g_strsplit_set(word, "=,", 0);
    GString *message = g_string_new("");
    put_text(message, 1, parts[0]);
    if (strchr(word, ','))
        for (char **part = parts + 1; *part && **part; part++)
            put_integer_word(message, 8, *part);
    else if (g_ascii_isalpha(*parts[1]))
        put_text(message, 4, parts[1]);
    else if (strchr(parts[1], '.'))
        put_real(message, 2, parts[1]);
    else
        put_integer_word(message, 3, parts[1]);
    return message;
}

static GString *node(char **words) {
    GString *message = g_string_new("");
    for (; !g_str_equal(*words, "="); words++)
        put_text(message, 2, *words);
    g_auto(GStrv) parts = g_strsplit(words[1], ":", 2);
    put_text(message, 4, parts[1] ? parts[1] : parts[0]);
    put_text(message, 7, parts[1] ? parts[0] : "");
    for (words += 2; *words; words++) {
        if (strchr(*words, '='))
            put_message(message, 5, attribute(*words));
        else
            put_text(message, 1, g_str_equal(*words, "_") ? "" : *words);
    }
    return message;
}

static GString *function_head(char **words) {
    GString *message = g_string_new("");
    put_text(message, 1, words[0]);
    put_text(message, 4, words[1]);
    put_text(message, 5, words[2]);
    put_text(message, 10, "local");
    return message;
}

GBytes *sketch_model(const char *text) {
    GString *model = g_string_new("");
    GString *graph = g_string_new("");
    GString *opset = g_string_new("");
    GString *function = NULL;
    put_integer(opset, 2, ONNX_NEWEST_OPSET);
    g_autofree char *lines = g_strdelimit(g_strdup(text), ";", '\n');
    char *rest = NULL;
    for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        g_auto(GStrv) words = g_strsplit(g_strstrip(line), " ", 0);
        if (g_str_equal(words[0], "opset"))
            put_integer_word(opset, 2, words[1]);
        else if (g_str_equal(words[0], "input"))
            put_message(graph, 11, declaration(words + 1));
        else if (g_str_equal(words[0], "output"))
            put_message(graph, 12, declaration(words + 1));
        else if (g_str_equal(words[0], "inner"))
            put_message(graph, 13, declaration(words + 1));
        else if (g_str_equal(words[0], "weight"))
            put_message(graph, 5, weight(words + 1));
        else if (g_str_equal(words[0], "function"))
            function = function_head(words + 1);
        else if (function && g_str_equal(words[0], "end"))
            put_message(model, 25, g_steal_pointer(&function));
        else
            put_message(function ? function : graph, function ? 7 : 1, node(words));
    }
    put_message(model, 7, graph);
    put_message(model, 8, opset);
    return g_string_free_to_bytes(model);
}
