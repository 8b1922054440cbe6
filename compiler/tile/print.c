/* Prints a tile program: its buffers, its bodies, and each core's statements. Buffers and bodies of
 * one name are numbered, and a loop's index is called by its depth. */
#include "compiler/tile/text.h"

#include "isa/table.h"
#include "isa/text.h"

#include <inttypes.h>

const char *const MEMORY_WORDS[] = {"unplaced", "external", "ocm", "lrm", NULL};
const char *const ROLE_WORDS[] = {"tensor",    "input",    "output", "constant",
                                  "transient", "resident", "span",   NULL};
const char *const USE_WORDS[] = {"ignores", "reads", "writes", "changes", NULL};
const char *const DIRECTION_WORDS[] = {"north", "south", "east", "west", NULL};

typedef struct {
    const TileProgram *program;
    GString *text;
    GHashTable *names;  /* by buffer or body */
    GHashTable *counts; /* by name */
    int margin;         /* the indentation of a statement outside any loop */
} Printer;

static void print_escaped(GString *text, const char *name) {
    g_string_append_uri_escaped(text, name, "/;!$&'()", true);
}

static const char *give_name(const Printer *printer, const void *thing, const char *wanted) {
    GString *name = g_string_new(NULL);
    print_escaped(name, wanted[0] ? wanted : "_");
    int count = GPOINTER_TO_INT(g_hash_table_lookup(printer->counts, name->str));
    g_autofree char *stem = g_strdup(name->str);
    while (g_hash_table_contains(printer->counts, name->str))
        g_string_printf(name, "%s.%d", stem, ++count);
    g_hash_table_insert(printer->counts, g_strdup(name->str), GINT_TO_POINTER(1));
    g_hash_table_insert(printer->counts, g_steal_pointer(&stem), GINT_TO_POINTER(MAX(count, 1)));
    g_hash_table_insert(printer->names, (void *)thing, name->str);
    return g_string_free(name, FALSE);
}

static const char *name_of(const Printer *printer, const void *thing) {
    return g_hash_table_lookup(printer->names, thing);
}

/* An excerpt declares nothing, so it names things as it meets them. */
static const char *named(const Printer *printer, const void *thing, const char *wanted) {
    const char *name = name_of(printer, thing);
    return name ? name : give_name(printer, thing, wanted);
}

static void print_list(GString *text, const char *key, const int64_t *numbers, int count) {
    g_string_append(text, key);
    for (int index = 0; index < count; index++)
        g_string_append_printf(text, "%s%" PRId64, index ? "," : "", numbers[index]);
}

static void indent(GString *text, int depth) {
    g_string_append_printf(text, "%*s", 2 * depth, "");
}

/* An axis is COUNT:NEAR:FAR, where `pe` counts in PEs and `@i1` names the loop that it shrinks
 * with. */
static void print_transfer(GString *text, const Transfer *transfer, int depth) {
    if (transfer->fill)
        g_string_append_printf(text, " pattern=0x%08" PRIx32, transfer->pattern);
    g_string_append_printf(text, " run=%" PRId64, transfer->bytes);
    for (const TransferAxis *axis = transfer->axes; axis < transfer->axes + transfer->rank;
         axis++) {
        bool crosses = transfer_crosses_pes(transfer, axis);
        g_string_append_printf(text, " %" PRId64, axis->count);
        if (axis->ragged_loop)
            g_string_append_printf(text, "@i%" PRId64, depth - axis->ragged_loop);
        g_string_append_printf(text, ":%" PRId64 "%s:%" PRId64,
                               axis->near_stride / (crosses ? ISA_LRM_PE_STRIDE : 1),
                               crosses ? "pe" : "", axis->far_stride);
    }
    g_string_append_c(text, '\n');
}

static void print_buffer(Printer *printer, const Buffer *buffer) {
    GString *text = printer->text;
    const Distribution *over = &buffer->distribution;
    const char *name = give_name(printer, buffer, buffer->name);
    g_string_append_printf(text, "buffer %s %s %s %" PRId64, name, MEMORY_WORDS[buffer->memory],
                           ROLE_WORDS[buffer->role], buffer->bytes);
    if (buffer->slots > 1)
        g_string_append_printf(text, " slots=%d", buffer->slots);
    if (buffer->address != NO_ADDRESS)
        g_string_append_printf(text, " at=%" PRId64,
                               buffer->address -
                                   memory_span(printer->program->machine, buffer->memory).start);
    if (over->pes[UNITS])
        print_list(text, " pes=", over->pes, PE_AXES);
    if (over->share[UNITS]) {
        print_list(text, " share=", over->share, PE_AXES);
        print_list(text, " pitches=", over->pitch_bytes, PE_AXES);
        print_list(text, " before=", over->before, IMAGE_AXES);
        print_list(text, " after=", over->after, IMAGE_AXES);
        g_string_append_printf(text, " padding=0x%08" PRIx64, over->padding);
    }
    g_string_append_c(text, '\n');
    for (guint index = 0; buffer->borders && index < buffer->borders->len; index++) {
        const Border *border = &g_array_index(buffer->borders, Border, index);
        g_string_append_printf(text, "border %s[%" PRId64 "]", name, border->offset);
        print_transfer(text, &border->fill, 0);
    }
}

static void print_body(Printer *printer, const Body *body) {
    GString *text = printer->text;
    g_string_append_printf(text, "\nbody %s", give_name(printer, body, body->name));
    for (const Parameter *own = body->parameters; own < body->parameters + body->parameter_count;
         own++)
        g_string_append_printf(text, " %s:%s:%" PRId64 ":%" PRId64, isa_register_name(own->number),
                               USE_WORDS[own->use], own->low, own->end);
    if (body->hidden_cycles)
        g_string_append_printf(text, " hidden=%" PRId64, body->hidden_cycles);
    g_string_append_printf(text, " { # %" PRId64 " cycles\n", body->cycles);
    int depth = 1;
    for (guint index = 0; index < body->items->len; index++) {
        const Item *item = &g_array_index(body->items, Item, index);
        g_autofree char *instruction =
            item->kind == ITEM_INSTRUCTION ? isa_instruction_text(&item->instruction) : NULL;
        indent(text, item->kind == ITEM_END ? --depth : item->kind == ITEM_LOOP ? depth++ : depth);
        if (item->kind == ITEM_LOOP)
            g_string_append_printf(text, "repeat %" PRId64 " {\n", item->number);
        else
            g_string_append_printf(text, "%s\n", instruction ? instruction : "}");
    }
    g_string_append(text, "}\n");
}

static void print_bodies(Printer *printer, const GArray *statements) {
    EACH_STATEMENT (statement, statements) {
        if (statement->kind == STATEMENT_LOOP)
            print_bodies(printer, statement->loop->statements);
        if (statement->kind == STATEMENT_CALL && !name_of(printer, statement->body))
            print_body(printer, statement->body);
    }
}

static void print_reference(const Printer *printer, const Reference *reference, int depth) {
    GString *text = printer->text;
    g_string_append_printf(text, " %s[%" PRId64,
                           named(printer, reference->buffer, reference->buffer->name),
                           reference->offset);
    for (int level = 0; reference->steps && level < depth; level++)
        if (reference->steps->bytes[depth - 1 - level])
            g_string_append_printf(text, "%+" PRId32 "*i%d",
                                   reference->steps->bytes[depth - 1 - level], level);
    g_string_append_c(text, ']');
}

static void print_kernel(const Printer *printer, const KernelCall *call) {
    GString *text = printer->text;
    g_string_append_printf(text, "kernel %s ", call->kernel->name);
    for (guint index = 0; index < call->nodes->len; index++)
        print_escaped(g_string_append(text, index ? "," : ""), call_node(call, index)->name);
    print_list(text, " from=", call->box.origin, call->box.shape.rank);
    print_list(text, " size=", call->box.shape.extents, call->box.shape.rank);
    for (int index = 0; index <= call->input_count; index++) {
        const Operand *operand = call_operand(call, index);
        g_string_append_printf(text, "%s %s[%" PRId64, operand == &call->output ? " ->" : "",
                               name_of(printer, operand->buffer), operand->view.offset);
        print_list(text, ";", operand->view.strides, operand->shape.rank);
        g_string_append_c(text, ']');
    }
    if (call->takes)
        g_string_append_printf(text, " takes=%s", name_of(printer, call->takes));
    if (call->keeps)
        g_string_append_printf(text, " %s=%s", call->stores ? "also" : "keeps",
                               name_of(printer, call->keeps));
    g_string_append_c(text, '\n');
}

/* The target comes first. */
static void print_copy(const Printer *printer, const Statement *copy, int depth) {
    const Transfer *transfer = &copy->shape->transfer;
    bool inward = engine_is_inward(transfer->engine);
    g_string_append(printer->text, isa_engine_name(transfer->engine));
    print_reference(printer, &copy->references[inward ? NEAR : FAR], depth);
    if (!transfer->fill)
        print_reference(printer, &copy->references[inward ? FAR : NEAR], depth);
    print_transfer(printer->text, transfer, depth);
}

static void print_shift(const Printer *printer, const Statement *statement, int depth) {
    const Shift *shift = statement->shift;
    g_string_append_printf(printer->text, "shift %s",
                           DIRECTION_WORDS[shift->direction - ISA_VNORTH]);
    print_reference(printer, statement->references, depth);
    g_string_append_printf(printer->text,
                           " by=%" PRId64 " run=%" PRId64 " count=%" PRId64 " pitch=%" PRId64
                           " pes=%" PRId64 " pattern=0x%08" PRIx64 "\n",
                           shift->distance_bytes, shift->run_bytes, shift->count,
                           shift->pitch_bytes, shift->pes, shift->pattern);
}

static void print_region(const Printer *printer, int index) {
    const Region *region = &g_array_index(printer->program->regions, Region, index);
    g_string_append_printf(printer->text, "region %d ", index);
    print_escaped(printer->text, region->name);
    if (region->plan.dataflow)
        g_string_append_printf(printer->text, " # %s, %s", region->plan.dataflow,
                               region->plan.tile);
    g_string_append_c(printer->text, '\n');
}

static void print_statements(const Printer *printer, const GArray *statements, int depth);

static void print_loop(const Printer *printer, const Loop *loop, int depth) {
    GString *text = printer->text;
    g_string_append_printf(text, "for i%d %" PRId64, depth, loop->extent);
    if (loop->step > 1)
        g_string_append_printf(text, " step=%" PRId64 " grain=%" PRId64, loop->step, loop->grain);
    g_string_append(text, " {\n");
    print_statements(printer, loop->statements, depth + 1);
    indent(text, depth + printer->margin);
    g_string_append(text, "}\n");
}

static void print_statement(const Printer *printer, const Statement *statement, int depth) {
    GString *text = printer->text;
    indent(text, depth + printer->margin);
    switch (statement->kind) {
    case STATEMENT_KERNEL: print_kernel(printer, statement->kernel); break;
    case STATEMENT_LOOP: print_loop(printer, statement->loop, depth); break;
    case STATEMENT_COPY: print_copy(printer, statement, depth); break;
    case STATEMENT_SHIFT: print_shift(printer, statement, depth); break;
    case STATEMENT_REGION: print_region(printer, statement->region); break;
    case STATEMENT_BARRIER: g_string_append(text, "barrier\n"); break;
    case STATEMENT_WARM: g_string_append(text, "warm\n"); break;
    case STATEMENT_WAIT:
        g_string_append_printf(text, "wait %s %d\n", isa_engine_name(statement->wait.engine),
                               statement->wait.unfinished);
        break;
    case STATEMENT_CALL:
        g_string_append_printf(text, "call %s",
                               named(printer, statement->body, statement->body->name));
        for (int index = 0; index < statement->reference_count; index++)
            print_reference(printer, &statement->references[index], depth);
        g_string_append_c(text, '\n');
    }
}

static void print_statements(const Printer *printer, const GArray *statements, int depth) {
    EACH_STATEMENT (statement, statements)
        print_statement(printer, statement, depth);
}

char *tile_program_print(const TileProgram *program) {
    g_autoptr(GHashTable) names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Printer printer = {program, g_string_new(program->asynchronous ? "asynchronous\n" : NULL),
                       names, counts, .margin = 1};
    g_autoptr(GHashTable) named = tile_program_named_buffers(program);
    EACH_BUFFER (buffer, program)
        if (buffer->role != ROLE_TENSOR || g_hash_table_contains(named, buffer))
            print_buffer(&printer, buffer);
    for (int core = 0; core < program->core_count; core++)
        print_bodies(&printer, program->cores[core]);
    for (int core = 0; core < program->core_count; core++) {
        g_string_append(printer.text, "\ncore {\n");
        print_statements(&printer, program->cores[core], 0);
        g_string_append(printer.text, "}\n");
    }
    return g_string_free(printer.text, FALSE);
}

char *tile_region_print(const TileProgram *program, guint marker, int most_lines) {
    g_autoptr(GHashTable) names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    const Printer printer = {program, g_string_new(NULL), names, counts, .margin = 0};
    const GArray *statements = program->cores[0];
    for (guint index = marker + 1; index < statements->len && index <= marker + most_lines + 1U &&
                                   statement_at(statements, index)->kind != STATEMENT_REGION;
         index++)
        print_statement(&printer, statement_at(statements, index), 0);
    for (gsize at = 0; at + 1 < printer.text->len; at++)
        if (printer.text->str[at] == '\n' && --most_lines == 0)
            g_string_append(g_string_truncate(printer.text, at + 1), "...\n");
    return g_string_free(printer.text, printer.text->len == 0);
}
