/* Every transfer is written with all of its fields, so that no kernel need track what an engine
 * holds. This pass then removes the settings that the engine holds already.
 *
 * A field that a block sets to one constant throughout is set once before it. Any other field that
 * the block sets is unknown where it begins and ends. */
#include "compiler/codegen/encode.h"

/* What is known of the engines' fields at some point of the code. */
typedef struct {
    bool known[ISA_ENGINE_COUNT][ISA_DMA_FIELD_COUNT];
    int32_t values[ISA_ENGINE_COUNT][ISA_DMA_FIELD_COUNT];
} DmaFields;

static DmaFields dma_fields_at_reset(void) {
    DmaFields fields = {0};
    for (int engine = 0; engine < ISA_ENGINE_COUNT; engine++) {
        for (int field = 0; field < ISA_DMA_FIELD_COUNT; field++) {
            fields.known[engine][field] = true;
            fields.values[engine][field] =
                field == ISA_DMA_COUNT1 || field == ISA_DMA_COUNT2 || field == ISA_DMA_COUNT3;
        }
    }
    return fields;
}

/* In a setting, `count` is the engine and `shift` the field; it is a constant if `a` is x0. */
static bool is_setting(const Item *item) {
    return item->kind == ITEM_INSTRUCTION && item->instruction.opcode == ISA_DMA_SET;
}

static bool holds(const DmaFields *fields, const IsaInstruction *setting) {
    return setting->a.number == 0 && fields->known[setting->count][setting->shift] &&
           fields->values[setting->count][setting->shift] == setting->immediate;
}

static void keep_if_needed(GArray *kept, DmaFields *fields, const Item *item) {
    const IsaInstruction *setting = &item->instruction;
    if (holds(fields, setting))
        return;
    fields->known[setting->count][setting->shift] = setting->a.number == 0;
    fields->values[setting->count][setting->shift] = setting->immediate;
    g_array_append_val(kept, *item);
}

typedef struct {
    const Item *first[ISA_ENGINE_COUNT][ISA_DMA_FIELD_COUNT]; /* NULL where the block sets none */
    bool varies[ISA_ENGINE_COUNT][ISA_DMA_FIELD_COUNT];
} BlockSettings;

static BlockSettings settings_within(const Item *opening) {
    BlockSettings block = {0};
    int depth = 1;
    for (const Item *item = opening + 1; depth > 0; item++) {
        depth += item_opens_block(item) - (item->kind == ITEM_END);
        if (!is_setting(item))
            continue;
        const IsaInstruction *setting = &item->instruction;
        const Item **first = &block.first[setting->count][setting->shift];
        if (!*first)
            *first = item;
        if (setting->a.number != 0 || setting->immediate != (*first)->instruction.immediate)
            block.varies[setting->count][setting->shift] = true;
    }
    return block;
}

static void hoist(GArray *kept, DmaFields *fields, const Item *opening) {
    BlockSettings block = settings_within(opening);
    for (int engine = 0; engine < ISA_ENGINE_COUNT; engine++) {
        for (int field = 0; field < ISA_DMA_FIELD_COUNT; field++) {
            if (block.varies[engine][field])
                fields->known[engine][field] = false;
            else if (block.first[engine][field])
                keep_if_needed(kept, fields, block.first[engine][field]);
        }
    }
}

/* Returns the item that ends the block, or `end`. */
static const Item *prune_block(GArray *kept, DmaFields *fields, const Item *item, const Item *end) {
    for (; item < end && item->kind != ITEM_END; item++) {
        if (is_setting(item)) {
            keep_if_needed(kept, fields, item);
            continue;
        }
        if (item->kind == ITEM_LABEL)
            *fields = (DmaFields){0};
        if (item_opens_block(item)) {
            hoist(kept, fields, item);
            g_array_append_val(kept, *item);
            DmaFields inside = *fields;
            item = prune_block(kept, &inside, item + 1, end);
        }
        g_array_append_val(kept, *item);
    }
    return item;
}

void dma_fields_prune(GArray *items) {
    DmaFields fields = dma_fields_at_reset();
    if (items->len == 0)
        return;
    g_autoptr(GArray) kept = g_array_sized_new(FALSE, FALSE, sizeof(Item), items->len);
    const Item *first = &g_array_index(items, Item, 0);
    prune_block(kept, &fields, first, first + items->len);
    g_array_set_size(items, 0);
    g_array_append_vals(items, kept->data, kept->len);
}
