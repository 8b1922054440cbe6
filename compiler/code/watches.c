/* Keeps track of a builder's watched instructions, which move until they are encoded. */
#include "compiler/code/builder.h"

static void clear_watch(void *watch) {
    g_clear_pointer(&((BuilderWatch *)watch)->entries, g_array_unref);
}

GArray *builder_watches_new(void) {
    GArray *watches = g_array_new(FALSE, FALSE, sizeof(BuilderWatch));
    g_array_set_clear_func(watches, clear_watch);
    return watches;
}

int builder_mark(Builder *builder) {
    g_array_set_size(builder->mark_offsets, builder->mark_offsets->len + 1);
    return (int)builder->mark_offsets->len - 1;
}

static bool same_watch(const Watch *first, const Watch *second) {
    const GpnpuLimits *one = &first->limits, *other = &second->limits;
    return first->node == second->node && first->step == second->step && one->low == other->low &&
           one->high == other->high && one->below == other->below && one->above == other->above;
}

int builder_watch(Builder *builder, int mark, Watch watch, GArray *entries) {
    guint index = 0;
    for (; index < builder->watches->len; index++) {
        const BuilderWatch *known = &g_array_index(builder->watches, BuilderWatch, index);
        if (known->entries == entries && same_watch(&known->watch, &watch))
            break;
    }
    if (index == builder->watches->len)
        g_array_append_vals(builder->watches,
                            &(BuilderWatch){watch, entries ? g_array_ref(entries) : NULL}, 1);
    g_array_append_vals(builder->sites, &(BuilderSite){(int)index, {.watched = mark}}, 1);
    return (int)builder->sites->len - 1;
}

GArray *builder_watch_sites(const Builder *builder, int watch) {
    const uint32_t *offsets = (const uint32_t *)builder->mark_offsets->data;
    GArray *sites = g_array_new(FALSE, FALSE, sizeof(GpnpuWatchSite));
    for (guint index = 0; index < builder->sites->len; index++) {
        const BuilderSite *site = &g_array_index(builder->sites, BuilderSite, index);
        GpnpuWatchSite placed = {offsets[site->marks.watched], offsets[site->marks.result]};
        if (site->watch == watch && placed.address)
            g_array_append_val(sites, placed);
    }
    return sites;
}

char *builder_busy_pes(const Builder *builder) {
    GString *digits = g_string_new(NULL);
    for (int pe = 0; pe < gpnpu_machine_pes(builder->machine); pe += 4)
        g_string_append_c(digits, "0123456789abcdef"[builder->stored_pes[pe / 64] >> pe % 64 & 15]);
    return g_string_free(digits, FALSE);
}
