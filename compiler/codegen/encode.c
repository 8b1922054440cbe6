/* Turns structured control flow into branches and hardware loops, and encodes the result.
 *
 * A block's *height* is how deep loops nest inside it. Only once a loop's body is laid out is its
 * height known, and with it whether the hardware can run the loop, so headers are inserted last. */
#include "compiler/codegen/encode.h"

#include "compiler/codegen/builder.h"
#include "isa/encode.h"

enum {
    BRANCH_REACH_BYTES = 4000, /* a little less than the 4 kB that RISC-V can encode */
    NO_LABEL = -1,
};

/* An instruction, or the place of a label. */
typedef struct {
    bool is_label;
    int label; /* that it places, or that its immediate reaches */
    IsaInstruction instruction;
    Marks marks;
} Line;

typedef struct {
    int label, height;
} Routine;

typedef struct {
    GArray *lines;
    int label_count;
    GArray *routines; /* Routine, by number */
    const Item *next, *end;
} Listing;

static Line plain(IsaInstruction instruction) {
    return (Line){.label = NO_LABEL, .instruction = instruction};
}

static Line place(int label) {
    return (Line){.is_label = true, .label = label};
}

static Line jump(int link, int label) {
    return (Line){.label = label, .instruction = {.opcode = ISA_JAL, .d = isa_x(link)}};
}

static void append(Listing *listing, Line line) {
    g_array_append_val(listing->lines, line);
}

/* Returns the position after the new line. */
static guint insert(Listing *listing, guint position, Line line) {
    g_array_insert_val(listing->lines, position, line);
    return position + 1;
}

static guint insert_constant(Listing *listing, guint position, int number, int64_t value) {
    IsaInstruction instructions[2];
    int count = instructions_for_constant(number, (int32_t)value, instructions);
    for (int index = 0; index < count; index++)
        position = insert(listing, position, plain(instructions[index]));
    return position;
}

static bool spans_less(const Listing *listing, guint start, int bytes) {
    return (int64_t)(listing->lines->len - start) * ISA_MAX_INSTRUCTION_BYTES < bytes;
}

/* Inserts a branch to `label`, which is at most as far away as the lines from `start` are long. */
static void insert_branch(Listing *listing, guint position, guint start, IsaInstruction branch,
                          int label) {
    if (spans_less(listing, start, BRANCH_REACH_BYTES)) {
        insert(listing, position, (Line){.label = label, .instruction = branch});
        return;
    }
    static const IsaOpcode opposites[] = {
        [ISA_BEQ] = ISA_BNE, [ISA_BNE] = ISA_BEQ,   [ISA_BLT] = ISA_BGE,
        [ISA_BGE] = ISA_BLT, [ISA_BLTU] = ISA_BGEU, [ISA_BGEU] = ISA_BLTU};
    int past = listing->label_count++;
    branch.opcode = opposites[branch.opcode];
    position = insert(listing, position, (Line){.label = past, .instruction = branch});
    position = insert(listing, position, jump(0, label));
    insert(listing, position, place(past));
}

static void close_hardware_loop(Listing *listing, guint start, int64_t count, bool ends_in_jump) {
    /* The hardware turns when the body's last instruction runs, so every path must reach that. */
    if (ends_in_jump)
        append(listing, plain(instruction_adding(0, 0, 0)));
    Line header = {.label = listing->label_count++,
                   .instruction = {.opcode = ISA_LOOP, .a = isa_x(0), .count = (int32_t)count}};
    append(listing, place(header.label));
    if (count > ISA_MAX_LOOP_COUNT) {
        start = insert_constant(listing, start, BUILDER_PRIVATE, count);
        header.instruction.a = isa_x(BUILDER_PRIVATE);
        header.instruction.count = 0;
    }
    insert(listing, start, header);
}

static void close_counted_loop(Listing *listing, guint start, int64_t count, int height) {
    int counter = BUILDER_COUNTERS + height - ISA_LOOP_DEPTH - 1;
    g_assert(counter < ISA_REGISTERS);
    int top = listing->label_count++;
    insert(listing, insert_constant(listing, start, counter, count), place(top));
    append(listing, plain(instruction_adding(counter, counter, -1)));
    IsaInstruction branch = {.opcode = ISA_BNE, .a = isa_x(counter), .b = isa_x(0)};
    insert_branch(listing, listing->lines->len, start, branch, top);
}

typedef struct {
    int height;
    bool ends_in_jump;
} Block;

static Block lay_out_block(Listing *listing);

static Block lay_out_loop(Listing *listing, int64_t count) {
    guint start = listing->lines->len;
    Block body = lay_out_block(listing);
    if (count == 0)
        g_array_set_size(listing->lines, start);
    if (count <= 1 || listing->lines->len == start)
        return body;
    if (body.height < ISA_LOOP_DEPTH) {
        close_hardware_loop(listing, start, count, body.ends_in_jump);
        return (Block){body.height + 1, false};
    }
    int height = MAX(body.height, ISA_LOOP_DEPTH) + 1;
    close_counted_loop(listing, start, count, height);
    return (Block){height, true};
}

static Block lay_out_skip(Listing *listing, IsaInstruction branch) {
    guint start = listing->lines->len;
    Block body = lay_out_block(listing);
    int past = listing->label_count++;
    append(listing, place(past));
    insert_branch(listing, start, start, branch, past);
    return (Block){body.height, true};
}

static Routine *routine_of(const Listing *listing, const Item *item) {
    if (item->number >= listing->routines->len)
        g_array_set_size(listing->routines, (guint)item->number + 1);
    return &g_array_index(listing->routines, Routine, item->number);
}

static Block lay_out_routine(Listing *listing, Routine *routine) {
    int past = listing->label_count++;
    routine->label = listing->label_count++;
    append(listing, jump(0, past));
    append(listing, place(routine->label));
    routine->height = lay_out_block(listing).height;
    append(listing,
           plain((IsaInstruction){.opcode = ISA_JALR, .d = isa_x(0), .a = isa_x(BUILDER_RETURN)}));
    append(listing, place(past));
    return (Block){0, true};
}

static Block lay_out_item(Listing *listing, const Item *item) {
    switch (item->kind) {
    case ITEM_LOOP: return lay_out_loop(listing, item->number);
    case ITEM_SKIP: return lay_out_skip(listing, item->instruction);
    case ITEM_ROUTINE: return lay_out_routine(listing, routine_of(listing, item));
    case ITEM_LABEL:
        append(listing,
               (Line){.is_label = true, .label = listing->label_count++, .marks = item->marks});
        return (Block){0, false};
    case ITEM_CALL:
        append(listing, jump(BUILDER_RETURN, routine_of(listing, item)->label));
        return (Block){routine_of(listing, item)->height, true};
    default:
        append(listing, (Line){false, NO_LABEL, item->instruction, item->marks});
        return (Block){0, false};
    }
}

/* Lays out items up to and including the end of the current block. */
static Block lay_out_block(Listing *listing) {
    Block block = {0, false};
    while (listing->next < listing->end) {
        const Item *item = listing->next++;
        if (item->kind == ITEM_END)
            break;
        guint before = listing->lines->len;
        Block inner = lay_out_item(listing, item);
        if (listing->lines->len > before)
            block = (Block){MAX(block.height, inner.height), inner.ends_in_jump};
    }
    return block;
}

static bool encode_lines(const Listing *listing, GByteArray *code, uint32_t *offsets,
                         GError **error) {
    g_autofree int64_t *addresses = g_new0(int64_t, (size_t)listing->label_count + 1);
    int64_t address = 0;
    for (guint index = 0; index < listing->lines->len; index++) {
        const Line *line = &g_array_index(listing->lines, Line, index);
        if (line->is_label)
            addresses[line->label] = address;
        else if (line->instruction.opcode == ISA_LOOP)
            address += ISA_LOOP_BYTES;
        else
            address += isa_size(&line->instruction);
    }
    guint start = code->len;
    for (guint index = 0; index < listing->lines->len; index++) {
        Line line = g_array_index(listing->lines, Line, index);
        offsets[line.marks.watched] = offsets[line.marks.result] = code->len;
        if (line.is_label)
            continue;
        /* A branch counts from itself, a loop from its body. */
        int64_t from = code->len - start;
        if (line.instruction.opcode == ISA_LOOP)
            from += ISA_LOOP_BYTES;
        if (line.label != NO_LABEL)
            line.instruction.immediate = (int32_t)(addresses[line.label] - from);
        uint8_t bytes[ISA_MAX_INSTRUCTION_BYTES];
        int size = isa_encode(&line.instruction, bytes);
        if (size == 0) {
            g_autofree char *text = isa_instruction_text(&line.instruction);
            return gpnpu_fail(error, GPNPU_ERROR_CAPACITY, "'%s' has no encoding", text);
        }
        g_byte_array_append(code, bytes, (guint)size);
    }
    offsets[0] = 0;
    return true;
}

uint32_t *code_encode(const Body *body, GByteArray *code, GError **error) {
    g_autoptr(GArray) lines = g_array_new(FALSE, FALSE, sizeof(Line));
    g_autoptr(GArray) routines = g_array_new(FALSE, TRUE, sizeof(Routine));
    g_autofree uint32_t *offsets = g_new0(uint32_t, (size_t)body->mark_count + 1);
    const Item *items = (const Item *)body->items->data;
    Listing listing = {lines, 0, routines, items, items + body->items->len};
    lay_out_block(&listing);
    return encode_lines(&listing, code, offsets, error) ? g_steal_pointer(&offsets) : NULL;
}
