/* Measuring a formula, tabulating it, and choosing between the two. */
#include "compiler/kernels/elementwise.h"

#include "isa/timing.h"

enum {
    LOOKUP_OPERATIONS = 4,   /* for an element, with its load and store */
    TABLE_BYTES_A_CYCLE = 2, /* over the link and then the bus, with the code that it takes */
    SHORT_BODY = 16,         /* operations, of which four lanes are worth their code */
    LONG_BODY = 48,
    LOOKUP_LANES = 6, /* of wide lookups that the registers hold at once */
};

static bool is_repeated(const Node *leaf) {
    for (int axis = 0; leaf->operation == OP_VIEW && axis < leaf->shape.rank; axis++)
        if (leaf->shape.extents[axis] > 1 && leaf->view.strides[axis] == 0)
            return true;
    return false;
}

typedef struct {
    int operations, cycles, moves;
} Tally;

/* Counts what stays inside a loop over elements, once all else has been hoisted out of it. At best,
 * that includes all that follows from repeated leaves alone. */
static Tally measure(const Formula *formula, bool at_best) {
    const Expression *expression = &formula->expression;
    GpnpuMachine machine = gpnpu_machine_default();
    g_autoptr(Builder) builder = builder_new(&machine, "element");
    TablePlace tables = {.in_lrm = true};
    tables.count = formula_tables(formula, tables.tables);
    builder_use_tables(builder, &tables);
    Value leaves[TREE_MAX_LEAVES] = {0};
    for (int leaf = 0; at_best && leaf < expression->leaf_count; leaf++)
        if (is_repeated(expression->leaves[leaf]))
            leaves[leaf] = builder_read(builder, isa_lrm(GPNPU_I32, 0, 0));
    builder_loop(builder, 2);
    for (int leaf = 0; leaf < expression->leaf_count; leaf++)
        if (!leaves[leaf].id)
            leaves[leaf] = builder_read(builder, isa_lrm(GPNPU_I32, 0, 0));
    builder_write(builder, isa_lrm(GPNPU_I32, 0, 0),
                  expression_word(builder_alu(builder), expression, leaves));
    builder_end(builder);
    Tally tally = {0};
    g_autoptr(Body) body = builder_finish(builder, false, NULL);
    bool in_loop = false;
    for (guint index = 0; body && index < body->items->len; index++) {
        const Item *item = &g_array_index(body->items, Item, index);
        in_loop |= item->kind == ITEM_LOOP;
        if (in_loop && item->kind == ITEM_INSTRUCTION) {
            tally.operations++;
            tally.moves += item->instruction.opcode == ISA_VSTORE ||
                           (item->instruction.opcode == ISA_VLOAD && !item->instruction.b.per_pe);
            tally.cycles += isa_timing(&machine, &item->instruction).hold_cycles;
        }
    }
    return tally;
}

/* The limits enclose the longest run of entries that were not clamped, in the lookup's offsets. */
static void add_clamped(Elementwise *elementwise, const TableSaturation *saturation) {
    const Table *table = elementwise->results;
    g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(GpnpuWatchEntry));
    Site site = {.watch = saturation->watch, .entries = entries};
    GpnpuLimits *limits = &site.watch.limits;
    *limits = (GpnpuLimits){.below = true, .above = true};
    int32_t before = (table->first - 1) * table_entry_bytes(table);
    for (int entry = 0; entry <= TABLE_ENTRIES; entry++) {
        int32_t index = (table->first + entry) * table_entry_bytes(table);
        if (entry < TABLE_ENTRIES && saturation->excesses[entry] == 0)
            continue;
        if (entry < TABLE_ENTRIES)
            g_array_append_vals(entries, &(GpnpuWatchEntry){index, saturation->excesses[entry]}, 1);
        if (index - before > limits->high - limits->low) {
            limits->low = before;
            limits->high = index;
        }
        before = index;
    }
    sites_add(elementwise->clamped, site);
}

static void tabulate(Elementwise *elementwise) {
    const Formula *formula = &elementwise->formula;
    Table *table = elementwise->results = g_new(Table, 1);
    *table = (Table){
        formula->expression.root->format.type, 1, formula_first_entry(formula), TABLE_ENTRIES, {0}};
    g_autoptr(GArray) saturations = formula_tabulate(formula, table->words);
    for (guint index = 0; index < saturations->len; index++)
        add_clamped(elementwise, &g_array_index(saturations, TableSaturation, index));
}

Elementwise *elementwise_new(const Arithmetic *arithmetic, Node *const *nodes, int count) {
    Elementwise *elementwise = g_new(Elementwise, 1);
    *elementwise = (Elementwise){formula_new(arithmetic, nodes, count), .clamped = sites_new()};
    const Formula *formula = &elementwise->formula;
    const Tally usual = measure(formula, false), best = measure(formula, true);
    elementwise->operations = usual.operations;
    elementwise->cycles = usual.cycles;
    elementwise->least_cycles = MAX(best.cycles - best.moves, 1);
    if (nodes[count - 1]->operation != OP_REDUCE && formula_suits_table(formula) &&
        formula->expression.root->format.type != GPNPU_I32)
        tabulate(elementwise);
    return elementwise;
}

void elementwise_free(Elementwise *elementwise) {
    if (!elementwise)
        return;
    formula_clear(&elementwise->formula);
    g_free(elementwise->results);
    g_array_unref(elementwise->clamped);
    g_free(elementwise);
}

bool elementwise_is_identity(const Elementwise *elementwise) {
    const Table *table = elementwise->results;
    if (!table || elementwise->clamped->len > 0)
        return false;
    const GpnpuFormat *leaf = &elementwise_expression(elementwise)->leaves[0]->format;
    for (int32_t word = leaf->low; word <= leaf->high; word++)
        if (table->words[word - table->first] != word)
            return false;
    return table->type == leaf->type;
}

int elementwise_least_cycles(const Elementwise *elementwise) {
    return elementwise->results ? 1 : elementwise->least_cycles;
}

static int lanes_for(int operations) {
    return operations <= SHORT_BODY ? 4 : operations <= LONG_BODY ? 2 : 1;
}

static bool results_pay(const Elementwise *elementwise, int64_t elements, int64_t spare_bytes) {
    int64_t bytes = table_bytes(elementwise->results);
    return bytes <= spare_bytes &&
           elements * (elementwise->cycles - LOOKUP_OPERATIONS) > bytes / TABLE_BYTES_A_CYCLE;
}

Recipe recipe_choose(const Elementwise *elementwise, bool may_tabulate, int64_t elements,
                     int64_t spare_bytes) {
    if (!elementwise)
        return (Recipe){.lanes = lanes_for(1)};
    Recipe recipe = {elementwise, .cycles = elementwise->cycles,
                     .lanes = lanes_for(elementwise->operations)};
    TablePlace *tables = &recipe.tables;
    recipe.by_results =
        elementwise->formula.table ||
        (may_tabulate && elementwise->results && results_pay(elementwise, elements, spare_bytes));
    if (recipe.by_results) {
        *tables = (TablePlace){{elementwise->results}, .count = 1};
        recipe.cycles = LOOKUP_OPERATIONS;
        recipe.lanes = lanes_for(LOOKUP_OPERATIONS);
    } else {
        tables->count = formula_tables(&elementwise->formula, tables->tables);
    }
    tables->in_lrm = tables_bytes(tables) <= spare_bytes;
    if (tables->count > 0)
        recipe.lanes =
            tables->in_lrm ? MIN(recipe.lanes, 2 * LOOKUP_LANES / (tables->count + 1)) : 1;
    return recipe;
}

Value recipe_word(Builder *builder, const Recipe *recipe, const Value *leaves) {
    const Elementwise *elementwise = recipe->elementwise;
    Alu *alu = builder_alu(builder);
    if (!elementwise)
        return leaves[0];
    if (!recipe->by_results)
        return formula_word(alu, &elementwise->formula, leaves);
    bool is_wide = table_entry_bytes(elementwise->results) > 1;
    Value offset = is_wide ? alu_binary(alu, ISA_VADD, leaves[0], leaves[0]) : leaves[0];
    Value word = alu->look_up(alu, elementwise->results, offset);
    for (guint index = 0; index < elementwise->clamped->len; index++) {
        const Site *site = &g_array_index(elementwise->clamped, Site, index);
        builder_watch_entries(builder, site->watch, site->entries);
    }
    return word;
}
