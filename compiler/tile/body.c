/* The cost model's innermost level: what one call of a body takes. */
#include "compiler/tile/body.h"

#include "compiler/tile/issue.h"
#include "isa/encode.h"

static void site_clear(void *site) {
    g_clear_pointer(&((Site *)site)->entries, g_array_unref);
}

GArray *sites_new(void) {
    GArray *sites = g_array_new(FALSE, FALSE, sizeof(Site));
    g_array_set_clear_func(sites, site_clear);
    return sites;
}

void sites_add(GArray *sites, Site site) {
    if (site.entries)
        g_array_ref(site.entries);
    g_array_append_val(sites, site);
}

Body *body_new(const char *name) {
    Body *body = g_new0(Body, 1);
    body->name = name;
    body->items = g_array_new(FALSE, FALSE, sizeof(Item));
    body->sites = sites_new();
    return body;
}

void body_free(Body *body) {
    if (!body)
        return;
    g_array_unref(body->items);
    g_array_unref(body->sites);
    g_free(body);
}

typedef struct {
    const GpnpuMachine *machine;
    const GArray *items;
    const Effects *effects; /* by item */
    guint next;
    Scoreboard board;
} Estimate;

static int estimate_block(Estimate *estimate);

/* Moves the clock on, and with it all that is still awaited. */
static void skip_cycles(Scoreboard *board, int64_t cycles) {
    for (size_t number = 0; number < G_N_ELEMENTS(board->ready); number++)
        board->ready[number] += cycles;
    board->predicate_ready += cycles;
    board->bus_ready += cycles;
    board->lrm_ready += cycles;
    board->now += cycles;
}

/* Times two iterations, and takes the second for all the rest. Returns how deep the loops nest. */
static int estimate_loop(Estimate *estimate, int64_t count) {
    guint first = estimate->next;
    estimate->board.now += count > 1;
    int height = estimate_block(estimate);
    if (count <= 1)
        return height;
    int64_t first_end = estimate->board.now;
    estimate->next = first;
    estimate_block(estimate);
    skip_cycles(&estimate->board, (count - 2) * (estimate->board.now - first_end));
    if (height >= ISA_LOOP_DEPTH)
        estimate->board.now += (count - 1) * (estimate->machine->branch_cycles + 1) + 2;
    return height + 1;
}

static int estimate_block(Estimate *estimate) {
    int height = 0;
    while (estimate->next < estimate->items->len) {
        guint index = estimate->next++;
        const Item *item = &g_array_index(estimate->items, Item, index);
        int inner_height = 0;
        if (item->kind == ITEM_END)
            break;
        if (item->kind == ITEM_INSTRUCTION)
            scoreboard_issue(estimate->machine, &estimate->board, &estimate->effects[index]);
        else
            inner_height = estimate_loop(estimate, item->number);
        height = MAX(height, inner_height);
    }
    return height;
}

void body_measure(const GpnpuMachine *machine, Body *body) {
    g_autofree Effects *effects = g_new(Effects, body->items->len + 1);
    body->code_bytes = 0;
    for (int index = 0; index < body->parameter_count; index++)
        body->scalars |= 1U << body->parameters[index].number;
    for (guint index = 0; index < body->items->len; index++) {
        const Item *item = &g_array_index(body->items, Item, index);
        body->code_bytes += item->kind == ITEM_LOOP && item->number > 1 ? ISA_LOOP_BYTES : 0;
        if (item->kind != ITEM_INSTRUCTION)
            continue;
        effects[index] = effects_of(machine, &item->instruction);
        body->scalars |= (uint32_t)(effects[index].results | effects[index].advances);
        body->code_bytes += isa_size(&item->instruction);
        body->starts_copies |= item->instruction.opcode == ISA_DMA_SET;
    }
    Estimate estimate = {.machine = machine, .items = body->items, .effects = effects};
    body->height = estimate_block(&estimate);
    body->cycles = estimate.board.now + body->hidden_cycles;
}

static void add_numbers(GByteArray *key, const int64_t *numbers, size_t bytes) {
    g_byte_array_append(key, (const guint8 *)numbers, (guint)bytes);
}

#define ADD_NUMBERS(key, ...)                                                                      \
    add_numbers(key, (const int64_t[]){__VA_ARGS__}, sizeof((const int64_t[]){__VA_ARGS__}))

GBytes *body_key(const Body *body) {
    GByteArray *key = g_byte_array_new();
    ADD_NUMBERS(key, body->parameter_count, body->sites->len, body->hidden_cycles);
    for (int index = 0; index < body->parameter_count; index++) {
        const Parameter *parameter = &body->parameters[index];
        ADD_NUMBERS(key, parameter->number, parameter->use, parameter->low, parameter->end);
    }
    for (guint index = 0; index < body->sites->len; index++) {
        const Site *site = &g_array_index(body->sites, Site, index);
        ADD_NUMBERS(key, (intptr_t)site->watch.node, site->marks.watched, site->marks.result,
                    site->sharing_pes);
    }
    for (guint index = 0; index < body->items->len; index++) {
        const Item *item = &g_array_index(body->items, Item, index);
        int64_t encoded = item->number;
        if (item->kind == ITEM_INSTRUCTION)
            isa_encode(&item->instruction, (uint8_t *)&encoded);
        ADD_NUMBERS(key, item->kind, encoded);
    }
    return g_byte_array_free_to_bytes(key);
}
