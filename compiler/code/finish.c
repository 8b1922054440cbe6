/* Turns structured control flow into branches and hardware loops, and encodes the result.
 *
 * A block's *height* is how deep loops nest inside it. Only once a loop's body is laid out is its
 * height known, and with it whether the hardware can run the loop, so headers are inserted last. */
#include "compiler/code/finish.h"

#include "compiler/code/reorder.h"
#include "isa/encode.h"

enum { HARDWARE_LOOPS = 2, BRANCH_BYTES = 4000, NO_LABEL = -1 };

/* An instruction, or the place of a label. */
typedef struct {
    bool is_label;
    int label; /* that it places, or that its immediate reaches */
    IsaInstruction instruction;
} Line;

typedef struct {
    int label, height;
} Routine;

typedef struct {
    Builder *builder;
    GArray *lines;
    int label_count;
    Routine *routines;
    const Item *next, *end;
} Layout;

static Line plain(IsaInstruction instruction) {
    return (Line){.label = NO_LABEL, .instruction = instruction};
}

static Line place(int label) {
    return (Line){.is_label = true, .label = label};
}

static Line jump(int link, int label) {
    return (Line){.label = label, .instruction = {.opcode = ISA_JAL, .d = isa_x(link)}};
}

static Line add(int number, int32_t value) {
    return plain((IsaInstruction){
        .opcode = ISA_ADDI, .d = isa_x(number), .a = isa_x(number), .immediate = value});
}

static void append(Layout *layout, Line line) {
    g_array_append_val(layout->lines, line);
}

/* Returns the position after the new line. */
static guint insert(Layout *layout, guint position, Line line) {
    g_array_insert_val(layout->lines, position, line);
    return position + 1;
}

static guint insert_constant(Layout *layout, guint position, int number, int64_t value) {
    IsaInstruction instructions[2];
    int count = instructions_for_constant(number, (int32_t)value, instructions);
    for (int index = 0; index < count; index++)
        position = insert(layout, position, plain(instructions[index]));
    return position;
}

static bool spans_less(const Layout *layout, guint start, int bytes) {
    return (int64_t)(layout->lines->len - start) * ISA_MAX_INSTRUCTION_BYTES < bytes;
}

/* Inserts a branch to `label`, which is at most as far away as the lines from `start` are long. */
static void insert_branch(Layout *layout, guint position, guint start, IsaInstruction branch,
                          int label) {
    if (spans_less(layout, start, BRANCH_BYTES)) {
        insert(layout, position, (Line){.label = label, .instruction = branch});
        return;
    }
    static const IsaOpcode opposites[] = {
        [ISA_BEQ] = ISA_BNE, [ISA_BNE] = ISA_BEQ,   [ISA_BLT] = ISA_BGE,
        [ISA_BGE] = ISA_BLT, [ISA_BLTU] = ISA_BGEU, [ISA_BGEU] = ISA_BLTU};
    int past = layout->label_count++;
    branch.opcode = opposites[branch.opcode];
    position = insert(layout, position, (Line){.label = past, .instruction = branch});
    position = insert(layout, position, jump(0, label));
    insert(layout, position, place(past));
}

static void close_hardware_loop(Layout *layout, guint start, int64_t count, bool ends_in_jump) {
    /* The hardware turns when the body's last instruction runs, so every path must reach that. */
    if (ends_in_jump)
        append(layout, add(0, 0));
    Line header = {.label = layout->label_count++,
                   .instruction = {.opcode = ISA_LOOP, .a = isa_x(0), .count = (int32_t)count}};
    append(layout, place(header.label));
    if (count > ISA_MAX_LOOP_COUNT) {
        start = insert_constant(layout, start, BUILDER_PRIVATE, count);
        header.instruction.a = isa_x(BUILDER_PRIVATE);
        header.instruction.count = 0;
    }
    insert(layout, start, header);
}

static void close_counted_loop(Layout *layout, guint start, int64_t count, int height) {
    int counter = BUILDER_COUNTERS + height - HARDWARE_LOOPS - 1;
    if (counter >= ISA_REGISTERS) {
        builder_fail(layout->builder, "nests more than %d loops", height - 1);
        return;
    }
    int top = layout->label_count++;
    insert(layout, insert_constant(layout, start, counter, count), place(top));
    append(layout, add(counter, -1));
    IsaInstruction branch = {.opcode = ISA_BNE, .a = isa_x(counter), .b = isa_x(0)};
    insert_branch(layout, layout->lines->len, start, branch, top);
}

typedef struct {
    int height;
    bool ends_in_jump;
} Block;

static Block lay_out_block(Layout *layout);

static Block lay_out_loop(Layout *layout, int64_t count) {
    guint start = layout->lines->len;
    Block body = lay_out_block(layout);
    if (count == 0)
        g_array_set_size(layout->lines, start);
    if (count <= 1 || layout->lines->len == start)
        return body;
    if (body.height < HARDWARE_LOOPS) {
        close_hardware_loop(layout, start, count, body.ends_in_jump);
        return (Block){body.height + 1, false};
    }
    int height = MAX(body.height, HARDWARE_LOOPS) + 1;
    close_counted_loop(layout, start, count, height);
    return (Block){height, true};
}

static Block lay_out_skip(Layout *layout, IsaInstruction branch) {
    guint start = layout->lines->len;
    Block body = lay_out_block(layout);
    int past = layout->label_count++;
    append(layout, place(past));
    insert_branch(layout, start, start, branch, past);
    return (Block){body.height, true};
}

static Block lay_out_routine(Layout *layout, Routine *routine) {
    int past = layout->label_count++;
    routine->label = layout->label_count++;
    append(layout, jump(0, past));
    append(layout, place(routine->label));
    routine->height = lay_out_block(layout).height;
    append(layout,
           plain((IsaInstruction){.opcode = ISA_JALR, .d = isa_x(0), .a = isa_x(BUILDER_RETURN)}));
    append(layout, place(past));
    return (Block){0, true};
}

static Block lay_out_item(Layout *layout, const Item *item) {
    switch (item->kind) {
    case ITEM_LOOP: return lay_out_loop(layout, item->number);
    case ITEM_SKIP: return lay_out_skip(layout, item->instruction);
    case ITEM_ROUTINE: return lay_out_routine(layout, &layout->routines[item->number]);
    case ITEM_CALL:
        append(layout, jump(BUILDER_RETURN, layout->routines[item->number].label));
        return (Block){layout->routines[item->number].height, true};
    default: append(layout, plain(item->instruction)); return (Block){0, false};
    }
}

/* Lays out items up to and including the end of the current block. */
static Block lay_out_block(Layout *layout) {
    Block block = {0, false};
    while (layout->next < layout->end) {
        const Item *item = layout->next++;
        if (item->kind == ITEM_END)
            break;
        guint before = layout->lines->len;
        Block inner = lay_out_item(layout, item);
        if (layout->lines->len > before)
            block = (Block){MAX(block.height, inner.height), inner.ends_in_jump};
    }
    return block;
}

static void encode_lines(const Layout *layout, GByteArray *code) {
    g_autofree int64_t *addresses = g_new0(int64_t, (size_t)layout->label_count + 1);
    int64_t address = 0;
    for (guint index = 0; index < layout->lines->len; index++) {
        const Line *line = &g_array_index(layout->lines, Line, index);
        if (line->is_label)
            addresses[line->label] = address;
        else if (line->instruction.opcode == ISA_LOOP)
            address += ISA_MAX_INSTRUCTION_BYTES;
        else
            address += isa_size(&line->instruction);
    }
    guint start = code->len;
    for (guint index = 0; index < layout->lines->len; index++) {
        Line line = g_array_index(layout->lines, Line, index);
        if (line.is_label)
            continue;
        /* A branch counts from itself, a loop from its body. */
        int64_t from = code->len - start;
        if (line.instruction.opcode == ISA_LOOP)
            from += ISA_MAX_INSTRUCTION_BYTES;
        if (line.label != NO_LABEL)
            line.instruction.immediate = (int32_t)(addresses[line.label] - from);
        uint8_t bytes[ISA_MAX_INSTRUCTION_BYTES];
        int size = isa_encode(&line.instruction, bytes);
        if (size == 0) {
            g_autofree char *text = isa_instruction_text(&line.instruction);
            builder_fail(layout->builder, "'%s' has no encoding", text);
            return;
        }
        g_byte_array_append(code, bytes, (guint)size);
    }
}

bool builder_finish(Builder *builder, DmaFields *fields, GByteArray *code, GError **error) {
    g_autoptr(GArray) lines = g_array_new(FALSE, FALSE, sizeof(Line));
    g_autofree Routine *routines = g_new0(Routine, (size_t)builder->routine_count + 1);
    Layout layout = {.builder = builder, .lines = lines, .routines = routines};
    if (!builder->error && builder->items->len > 0) {
        dma_fields_prune(builder->items, fields);
        if (builder->tuning & TUNE_REORDER)
            reorder_items(builder->machine, builder->items);
        layout.next = &g_array_index(builder->items, Item, 0);
        layout.end = layout.next + builder->items->len;
        lay_out_block(&layout);
        encode_lines(&layout, code);
    }
    return builder_check(builder, error);
}
