/* Reads the text that print.c writes: a statement a line, in words with blanks between them. */
#include "compiler/tile/text.h"

#include "isa/encode.h"
#include "isa/table.h"
#include "isa/text.h"

#include <gpnpu/assembly.h>
#include <stdlib.h>
#include <string.h>

/* No number is greater, so that no sum of a few products of two overflows. */
enum { GREATEST_NUMBER = 1 << 30, MOST_INSTANCES = 1 << 24 };

/* The first mistake is kept, and all that is read after it is harmless. */
typedef struct {
    TileProgram *program;
    const TileNames *names;
    GHashTable *buffers, *bodies;
    char **lines;
    int line_number;
    const char *cursor;
    int depth;
    double instances, repeats; /* so far, and of a statement at the present depth */
    GError *error;
} Reader;

static void G_GNUC_PRINTF(2, 3) fail(Reader *reader, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!reader->error) {
        reader->error = g_error_new_valist(GPNPU_ERROR, GPNPU_ERROR_INPUT, format, arguments);
        g_prefix_error(&reader->error, "line %d: ", reader->line_number);
    }
    va_end(arguments);
    reader->cursor = "";
}

static bool at_end(Reader *reader) {
    reader->cursor += strspn(reader->cursor, " \t\r");
    return !*reader->cursor || *reader->cursor == '#';
}

/* False at the end of the text, and after a mistake. */
static bool next_line(Reader *reader) {
    if (!at_end(reader))
        fail(reader, "'%.40s' is too much", reader->cursor);
    while (!reader->error && at_end(reader) && reader->lines[reader->line_number])
        reader->cursor = reader->lines[reader->line_number++];
    return !at_end(reader);
}

static bool accept(Reader *reader, const char *text) {
    if (at_end(reader) || !g_str_has_prefix(reader->cursor, text))
        return false;
    const char *end = reader->cursor + strlen(text);
    if (g_ascii_isalpha(end[-1]) && g_ascii_isalpha(*end))
        return false;
    reader->cursor = end;
    return true;
}

static void expect(Reader *reader, const char *text) {
    if (!accept(reader, text))
        fail(reader, "expected '%s' at '%.40s'", text, reader->cursor);
}

static int64_t read_number(Reader *reader, int64_t least, int64_t greatest) {
    char *end = NULL;
    int64_t number = g_ascii_strtoll(reader->cursor, &end,
                                     strstr(reader->cursor, "0x") == reader->cursor ? 16 : 10);
    if (end == reader->cursor || number < least || number > greatest) {
        fail(reader,
             "expected a number from %" G_GINT64_FORMAT " to %" G_GINT64_FORMAT " at '%.40s'",
             least, greatest, reader->cursor);
        return MAX(least, 1);
    }
    reader->cursor = end;
    return number;
}

static int64_t read_offset(Reader *reader) {
    return read_number(reader, -GREATEST_NUMBER, GREATEST_NUMBER);
}

static int64_t read_key(Reader *reader, const char *key, int64_t least, int64_t greatest) {
    expect(reader, key);
    return read_number(reader, least, greatest);
}

static void read_list(Reader *reader, const char *key, int64_t *numbers, int count) {
    expect(reader, key);
    for (int index = 0; index < count; index++) {
        if (index > 0)
            expect(reader, ",");
        numbers[index] = read_offset(reader);
    }
}

/* Interned, and still escaped. */
static const char *read_name(Reader *reader) {
    at_end(reader);
    size_t length = strcspn(reader->cursor, " \t\r[,:=#");
    g_autofree char *name = g_strndup(reader->cursor, length);
    reader->cursor += length;
    if (length == 0)
        fail(reader, "expected a name");
    return g_intern_string(name);
}

static const char *unescaped(const char *name) {
    g_autofree char *plain = g_uri_unescape_string(name, NULL);
    return plain ? g_intern_string(plain) : name;
}

static int read_word(Reader *reader, const char *const *words) {
    for (int index = 0; words[index]; index++)
        if (accept(reader, words[index]))
            return index;
    fail(reader, "expected a word such as '%s' at '%.40s'", words[1], reader->cursor);
    return 0;
}

static bool accept_engine(Reader *reader, IsaEngine *engine) {
    for (*engine = 0; *engine < ISA_ENGINE_COUNT; ++*engine)
        if (accept(reader, isa_engine_name(*engine)))
            return true;
    *engine = ISA_ENGINE_LOAD;
    return false;
}

static void *read_known(Reader *reader, GHashTable *known, const char *kind) {
    const char *name = read_name(reader);
    void *thing = g_hash_table_lookup(known, name);
    if (!thing)
        fail(reader, "there is no %s '%s'", kind, name);
    return thing;
}

/* How many loops out from the statement, where the innermost is 0. */
static int read_index(Reader *reader) {
    expect(reader, "i");
    const int level = (int)read_number(reader, 0, reader->depth - 1);
    return MAX(reader->depth - 1 - level, 0);
}

static Reference read_reference(Reader *reader) {
    Reference reference = {.buffer = read_known(reader, reader->buffers, "buffer")};
    reference.offset = read_key(reader, "[", -GREATEST_NUMBER, GREATEST_NUMBER);
    Steps steps = {0};
    bool moves = false;
    for (; !reader->error && !accept(reader, "]"); moves = true) {
        int32_t step = (int32_t)read_offset(reader);
        expect(reader, "*");
        steps.bytes[read_index(reader)] = step;
    }
    reference.steps = moves ? tile_program_copy(reader->program, &steps, sizeof steps) : NULL;
    return reference;
}

static void read_transfer(Reader *reader, Transfer *transfer) {
    const int pes = gpnpu_machine_pes(reader->program->machine);
    if (transfer->fill)
        transfer->pattern = (uint32_t)read_key(reader, "pattern=", 0, UINT32_MAX);
    transfer->bytes = read_key(reader, "run=", 0, GREATEST_NUMBER);
    double bytes = (double)MAX(transfer->bytes, 1), spread = 1;
    while (!at_end(reader) && transfer->rank < TRANSFER_MAX_AXES - 2) {
        TransferAxis *axis = &transfer->axes[transfer->rank++];
        axis->count = read_number(reader, 1, GREATEST_NUMBER);
        axis->ragged_loop = accept(reader, "@") ? read_index(reader) + 1 : 0;
        axis->near_stride = read_key(reader, ":", -GREATEST_NUMBER, GREATEST_NUMBER);
        axis->near_stride *=
            accept(reader, "pe") && llabs(axis->near_stride) < pes ? ISA_LRM_PE_STRIDE : 1;
        axis->far_stride = read_key(reader, ":", -GREATEST_NUMBER, GREATEST_NUMBER);
        bytes *= (double)axis->count;
        spread *= transfer_crosses_pes(transfer, axis) ? (double)axis->count : 1;
    }
    if (bytes > GREATEST_NUMBER || spread > pes)
        fail(reader, "the copy has over 1 GB, or more PEs than the machine");
}

static void read_buffer(Reader *reader) {
    const char *name = read_name(reader);
    Memory memory = read_word(reader, MEMORY_WORDS);
    Role role = read_word(reader, ROLE_WORDS);
    Buffer *buffer = tile_program_buffer(reader->program, unescaped(name), memory, role,
                                         read_number(reader, 0, GREATEST_NUMBER));
    if (!g_hash_table_insert(reader->buffers, (char *)name, buffer))
        fail(reader, "there are two buffers '%s'", name);
    if (accept(reader, "slots="))
        buffer->slots = (int)read_number(reader, 1, BUFFER_MAX_SLOTS);
    if (accept(reader, "at="))
        buffer->address = memory_span(reader->program->machine, memory).start +
                          read_number(reader, 0, GREATEST_NUMBER);
    Distribution *over = &buffer->distribution;
    if (accept(reader, "pes"))
        read_list(reader, "=", over->pes, PE_AXES);
    if (!accept(reader, "share"))
        return;
    read_list(reader, "=", over->share, PE_AXES);
    read_list(reader, "pitches=", over->pitch_bytes, PE_AXES);
    read_list(reader, "before=", over->before, IMAGE_AXES);
    read_list(reader, "after=", over->after, IMAGE_AXES);
    over->padding = read_key(reader, "padding=", 0, UINT32_MAX);
}

static void read_border(Reader *reader) {
    Reference place = read_reference(reader);
    Border border = {place.offset, {.fill = true}};
    read_transfer(reader, &border.fill);
    if (reader->error)
        return;
    GArray **borders = &place.buffer->borders;
    *borders = *borders ? *borders : g_array_new(FALSE, FALSE, sizeof(Border));
    g_array_append_val(*borders, border);
}

static Parameter read_parameter(Reader *reader) {
    const char *name = read_name(reader);
    Parameter parameter = {.number = 1};
    while (parameter.number < ISA_REGISTERS - 1 &&
           !g_str_equal(name, isa_register_name(parameter.number)))
        parameter.number++;
    if (!g_str_equal(name, isa_register_name(parameter.number)))
        fail(reader, "'%s' is no scalar register", name);
    expect(reader, ":");
    parameter.use = read_word(reader, USE_WORDS);
    parameter.low = read_key(reader, ":", -GREATEST_NUMBER, GREATEST_NUMBER);
    parameter.end = read_key(reader, ":", -GREATEST_NUMBER, GREATEST_NUMBER);
    return parameter;
}

static Item read_instruction(Reader *reader) {
    Item item = {.kind = ITEM_INSTRUCTION};
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuProgram) line = gpnpu_assemble(reader->cursor, strlen(reader->cursor),
                                                  "the body", reader->program->machine, &error);
    if (!line ||
        isa_decode(line->code->data, line->code->len, &item.instruction) != (int)line->code->len ||
        !line->code->len)
        fail(reader, "%s", error ? error->message : "expected one instruction");
    reader->cursor = "";
    return item;
}

static void read_items(Reader *reader, GArray *items) {
    double repeats[BODY_MAX_HEIGHT + 1] = {1};
    for (int depth = 0; !reader->error;) {
        Item item = {.kind = ITEM_END};
        if (!next_line(reader)) {
            fail(reader, "a body lacks its end");
        } else if (accept(reader, "}")) {
            if (depth-- == 0)
                return;
        } else if (accept(reader, "repeat")) {
            item = (Item){ITEM_LOOP, .number = read_number(reader, 0, GREATEST_NUMBER)};
            expect(reader, "{");
            if (depth == BODY_MAX_HEIGHT ||
                (repeats[depth + 1] = repeats[depth] * (double)item.number) > GREATEST_NUMBER)
                fail(reader, "the loops are too deep or too long");
            depth++;
        } else {
            item = read_instruction(reader);
        }
        g_array_append_val(items, item);
    }
}

static void read_body(Reader *reader) {
    const char *name = read_name(reader);
    g_autoptr(Body) body = body_new(unescaped(name));
    while (!reader->error && !accept(reader, "{")) {
        if (accept(reader, "hidden="))
            body->hidden_cycles = read_number(reader, 0, GREATEST_NUMBER);
        else if (body->parameter_count == BODY_MAX_PARAMETERS)
            fail(reader, "a body has at most %d parameters", BODY_MAX_PARAMETERS);
        else
            body->parameters[body->parameter_count++] = read_parameter(reader);
    }
    read_items(reader, body->items);
    if (reader->error)
        return;
    body_measure(reader->program->machine, body);
    /* Bodies that differ only in what they watch look alike here, and keep their own names. */
    g_hash_table_insert(reader->bodies, (char *)name, body);
    GBytes *key = g_bytes_new(&reader->line_number, sizeof reader->line_number);
    g_hash_table_insert(reader->program->bodies, key, g_steal_pointer(&body));
}

static void read_operand(Reader *reader, Operand *operand) {
    operand->buffer = read_known(reader, reader->buffers, "buffer");
    operand->view.offset = read_key(reader, "[", 0, GREATEST_NUMBER);
    read_list(reader, ";", operand->view.strides, operand->shape.rank);
    expect(reader, "]");
}

static KernelCall *read_whole_call(Reader *reader) {
    const char *kernel = read_name(reader);
    g_autoptr(GPtrArray) nodes = g_ptr_array_new();
    do {
        const char *name = unescaped(read_name(reader));
        g_ptr_array_add(nodes, graph_find(reader->names->graph, name));
        if (!nodes->pdata[nodes->len - 1])
            fail(reader, "the graph has no node '%s'", name);
    } while (accept(reader, ","));
    KernelCall *call = reader->error
                           ? NULL
                           : reader->names->call_of(reader->names->user, kernel,
                                                    (Node *const *)nodes->pdata, (int)nodes->len);
    if (!call)
        fail(reader, "the compiler makes no %s call of those nodes", kernel);
    return call ? statement_kernel(reader->program, call).kernel : NULL;
}

static Statement read_kernel(Reader *reader) {
    KernelCall *whole = read_whole_call(reader), *call = whole;
    if (!whole)
        return (Statement){0};
    Box box = whole->box;
    read_list(reader, "from=", box.origin, box.shape.rank);
    read_list(reader, "size=", box.shape.extents, box.shape.rank);
    for (int axis = 0; axis < box.shape.rank; axis++)
        if (box.origin[axis] < 0 || box.shape.extents[axis] < 1 ||
            box.origin[axis] + box.shape.extents[axis] > whole->box.shape.extents[axis])
            fail(reader, "the box is not within the kernel's space");
    if (!reader->error && !gpnpu_shape_equal(&box.shape, &whole->box.shape)) {
        KernelCall narrow = call_narrow(whole, &box);
        call = statement_kernel(reader->program, g_memdup2(&narrow, sizeof narrow)).kernel;
    }
    for (int index = 0; index <= call->input_count; index++) {
        if (index == call->input_count)
            expect(reader, "->");
        read_operand(reader, call_operand(call, index));
        call_operand(whole, index)->buffer = call_operand(call, index)->buffer;
    }
    call->result_view = call->output.view;
    call->takes = accept(reader, "takes=") ? read_known(reader, reader->buffers, "buffer") : NULL;
    call->stores = !accept(reader, "keeps=");
    call->keeps = !call->stores || accept(reader, "also=")
                      ? read_known(reader, reader->buffers, "buffer")
                      : NULL;
    return (Statement){STATEMENT_KERNEL, .kernel = call};
}

static Statement read_copy(Reader *reader, IsaEngine engine) {
    Reference target = read_reference(reader), source = {0};
    Transfer transfer = {engine,
                         .fill = at_end(reader) || g_str_has_prefix(reader->cursor, "pattern=")};
    if (!transfer.fill)
        source = read_reference(reader);
    else if (engine_is_inward(engine))
        fail(reader, "only a store or a write can fill");
    read_transfer(reader, &transfer);
    if (reader->error)
        return (Statement){0};
    return engine_is_inward(engine) ? statement_copy(reader->program, &transfer, target, source)
                                    : statement_copy(reader->program, &transfer, source, target);
}

static Statement read_call(Reader *reader) {
    const Body *body = read_known(reader, reader->bodies, "body");
    Reference arguments[BODY_MAX_PARAMETERS];
    for (int index = 0; body && index < body->parameter_count; index++)
        arguments[index] = read_reference(reader);
    return body ? statement_call(reader->program, body, arguments) : (Statement){0};
}

static Statement read_shift(Reader *reader) {
    Shift shift = {.direction = ISA_VNORTH + read_word(reader, DIRECTION_WORDS)};
    Reference source = read_reference(reader);
    shift.distance_bytes = read_key(reader, "by=", INT16_MIN, INT16_MAX);
    shift.run_bytes = read_key(reader, "run=", WORD_BYTES, INT16_MAX);
    shift.count = read_key(reader, "count=", 1, INT16_MAX);
    shift.pitch_bytes = read_key(reader, "pitch=", 0, INT16_MAX);
    shift.pes = read_key(reader, "pes=", 1, INT16_MAX);
    shift.pattern = read_key(reader, "pattern=", 0, UINT32_MAX);
    return statement_shift(reader->program, &shift, source);
}

static Statement read_region(Reader *reader) {
    GArray *regions = reader->program->regions;
    int index = (int)read_number(reader, 0, INT16_MAX);
    const char *name = unescaped(read_name(reader));
    while ((int)regions->len <= index)
        tile_program_region(reader->program, (Region){.name = g_strdup("_")});
    g_free(g_array_index(regions, Region, index).name);
    g_array_index(regions, Region, index).name = g_strdup(name);
    return (Statement){STATEMENT_REGION, .region = index};
}

static void read_statements(Reader *reader, GArray *statements);

static Statement read_loop(Reader *reader) {
    read_key(reader, "i", reader->depth, reader->depth);
    int64_t extent = read_number(reader, 1, GREATEST_NUMBER), step = 1, grain = 1;
    if (accept(reader, "step=")) {
        step = read_number(reader, 1, extent);
        grain = read_key(reader, "grain=", 1, step);
    }
    if (step % grain || reader->depth == TILE_MAX_DEPTH)
        fail(reader, "a step is whole grains, and loops nest at most %d deep", TILE_MAX_DEPTH);
    Statement loop = statement_loop(reader->program, extent, step, grain);
    const double repeats = reader->repeats;
    reader->repeats *= (double)loop_iterations(loop.loop);
    reader->instances += reader->repeats;
    reader->depth++;
    read_statements(reader, loop.loop->statements);
    reader->depth--;
    reader->repeats = repeats;
    return loop;
}

static Statement read_statement(Reader *reader) {
    IsaEngine engine;
    if (accept_engine(reader, &engine))
        return read_copy(reader, engine);
    if (accept(reader, "wait") && accept_engine(reader, &engine))
        return (Statement){STATEMENT_WAIT,
                           .wait = {engine, (int)read_number(reader, 0, UINT8_MAX)}};
    if (accept(reader, "for"))
        return read_loop(reader);
    if (accept(reader, "call"))
        return read_call(reader);
    if (accept(reader, "shift"))
        return read_shift(reader);
    if (reader->depth == 0 && accept(reader, "kernel"))
        return read_kernel(reader);
    if (reader->depth == 0 && accept(reader, "region"))
        return read_region(reader);
    if (reader->depth == 0 && accept(reader, "warm"))
        return (Statement){.kind = STATEMENT_WARM};
    expect(reader, "barrier");
    return (Statement){.kind = STATEMENT_BARRIER};
}

static void read_statements(Reader *reader, GArray *statements) {
    expect(reader, "{");
    while (next_line(reader)) {
        if (accept(reader, "}"))
            return;
        statements_add(statements, read_statement(reader));
        if ((reader->instances += reader->repeats) > MOST_INSTANCES)
            fail(reader, "the program runs more than %d statements", MOST_INSTANCES);
    }
    fail(reader, "a block lacks its end");
}

static void read_core(Reader *reader) {
    TileProgram *program = reader->program;
    if (program->core_count == gpnpu_machine_cores(program->machine)) {
        fail(reader, "the machine has only %d cores", program->core_count);
        return;
    }
    program->cores[program->core_count] = tile_program_list(program);
    read_statements(reader, program->cores[program->core_count++]);
}

bool tile_program_parse(TileProgram *program, const char *text, const TileNames *names,
                        GError **error) {
    g_autoptr(GHashTable) buffers = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) bodies = g_hash_table_new(NULL, NULL);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    Reader reader = {program, names, buffers, bodies, lines, .cursor = "", .repeats = 1};
    program->core_count = 0;
    while (next_line(&reader)) {
        if (accept(&reader, "asynchronous"))
            program->asynchronous = true;
        else if (accept(&reader, "buffer"))
            read_buffer(&reader);
        else if (accept(&reader, "border"))
            read_border(&reader);
        else if (accept(&reader, "body"))
            read_body(&reader);
        else if (accept(&reader, "core"))
            read_core(&reader);
        else
            fail(&reader, "expected a buffer, a body or a core at '%.40s'", reader.cursor);
    }
    program->core_count = MAX(program->core_count, 1);
    if (reader.error)
        g_propagate_error(error, reader.error);
    return !reader.error;
}
