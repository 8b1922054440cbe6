/* Between the structs of <gpnpu/program.h> and JSON. A table lists the members of each kind of
 * record, so that writing and reading cannot drift apart. Only types and ranges are checked here;
 * gpnpu_program_check judges the sense. */
#include "isa/metadata.h"

#include "isa/width_reason.h"
#include <math.h>

typedef enum {
    TEXT,
    TEXTS,
    FLAG,
    CHOICE,
    INT32,
    UINT32,
    INT64,
    REAL,
    TRIPLE,
    SHAPE,
    STRIDES,
    BARE_STRIDES, /* of a record without a shape */
    SITES,
    ENTRIES,
    PARTS
} MemberType;

typedef struct {
    const char *name;
    MemberType type;
    size_t offset;
    const char *const *choices;
    size_t count_offset; /* of PARTS */
} Member;

static const char *const type_names[] = {"i8", "u8", "i16", "u16", "i32", NULL};
static const char *const fit_names[] = {"repeat", "pad", "crop", "stretch", "letterbox", NULL};
static const char *const colour_names[] = {"rgb", "bgr", "grey", NULL};
static const char *const core_mode_names[] = {"split", "batch", NULL};

/* clang-format off */
#define MEMBER(record, field, type) {#field, type, offsetof(record, field), NULL, 0}
#define FORMAT(record, field, type) {#field, type, offsetof(record, format.field), NULL, 0}
#define DESCRIPTION(record) \
    MEMBER(record, name, TEXT), MEMBER(record, shape, SHAPE), \
    {"type", CHOICE, offsetof(record, format.type), type_names, 0}, FORMAT(record, scale, REAL), \
    FORMAT(record, zero_point, INT32), FORMAT(record, low, INT32), FORMAT(record, high, INT32), \
    MEMBER(record, range_low, REAL), MEMBER(record, range_high, REAL), \
    MEMBER(record, address, UINT32), MEMBER(record, part_axis, INT32), \
    {"width_reason", CHOICE, offsetof(record, width_reason), WIDTH_REASON_WORDS, 0}, \
    {"parts", PARTS, offsetof(record, parts), NULL, offsetof(record, part_count)}

static const Member program_members[] = {
    MEMBER(GpnpuProgram, source, TEXT), MEMBER(GpnpuProgram, options, TEXT),
    MEMBER(GpnpuProgram, model_digest, TEXT),
    MEMBER(GpnpuProgram, uncalibrated, FLAG), MEMBER(GpnpuProgram, sample_rate_hz, INT32),
    {"fit", CHOICE, offsetof(GpnpuProgram, fit), fit_names, 0},
    {"colour", CHOICE, offsetof(GpnpuProgram, pixels.colour), colour_names, 0},
    {"mean", TRIPLE, offsetof(GpnpuProgram, pixels.mean), NULL, 0},
    {"std", TRIPLE, offsetof(GpnpuProgram, pixels.std), NULL, 0},
    {"core_mode", CHOICE, offsetof(GpnpuProgram, core_mode), core_mode_names, 0},
    MEMBER(GpnpuProgram, external_bytes, UINT32), MEMBER(GpnpuProgram, entry, UINT32),
    MEMBER(GpnpuProgram, warm_entry, UINT32), MEMBER(GpnpuProgram, hop_samples, INT32),
    MEMBER(GpnpuProgram, context, INT32), {0}};

static const Member port_members[] = {
    DESCRIPTION(GpnpuPort), MEMBER(GpnpuPort, core_stride_bytes, UINT32),
    MEMBER(GpnpuPort, frozen, TEXT), MEMBER(GpnpuPort, whole, FLAG),
    MEMBER(GpnpuPort, sensitivity, REAL), MEMBER(GpnpuPort, coherence, REAL),
    MEMBER(GpnpuPort, harmless_below, FLAG), MEMBER(GpnpuPort, harmless_above, FLAG),
    MEMBER(GpnpuPort, float_quotient, FLAG), MEMBER(GpnpuPort, mask, REAL), {0}};

static const Member length_members[] = {
    DESCRIPTION(GpnpuPort), MEMBER(GpnpuPort, core_stride_bytes, UINT32),
    MEMBER(GpnpuPort, length_of, INT32), MEMBER(GpnpuPort, length_axis, INT32), {0}};

static const Member tensor_members[] = {
    DESCRIPTION(GpnpuProgramTensor), MEMBER(GpnpuProgramTensor, stride_bytes, STRIDES),
    MEMBER(GpnpuProgramTensor, region, INT32), MEMBER(GpnpuProgramTensor, core, INT32), {0}};

static const Member region_members[] = {
    MEMBER(GpnpuRegion, name, TEXT), MEMBER(GpnpuRegion, nodes, TEXTS),
    MEMBER(GpnpuRegion, kernel, TEXT), MEMBER(GpnpuRegion, useful_macs, INT64),
    MEMBER(GpnpuRegion, products, INT64), MEMBER(GpnpuRegion, alu_operations, INT64),
    MEMBER(GpnpuRegion, array_load_bytes, INT64), MEMBER(GpnpuRegion, array_store_bytes, INT64),
    MEMBER(GpnpuRegion, external_read_bytes, INT64), MEMBER(GpnpuRegion, external_write_bytes, INT64),
    MEMBER(GpnpuRegion, predicted_cycles, INT64), MEMBER(GpnpuRegion, lrm_bytes, INT64),
    MEMBER(GpnpuRegion, ocm_bytes, INT64), MEMBER(GpnpuRegion, warm_read_bytes, INT64),
    MEMBER(GpnpuRegion, operators, TEXT), MEMBER(GpnpuRegion, operands, TEXT),
    MEMBER(GpnpuRegion, dataflow, TEXT), MEMBER(GpnpuRegion, tile, TEXT),
    MEMBER(GpnpuRegion, buffers, TEXT), MEMBER(GpnpuRegion, runners_up, TEXT),
    MEMBER(GpnpuRegion, plan_cycles, INT64), MEMBER(GpnpuRegion, tile_ir, TEXT), {0}};

#define LIMIT(field, type) {#field, type, offsetof(GpnpuWatch, limits.field), NULL, 0}
static const Member watch_members[] = {
    MEMBER(GpnpuWatch, tensor, TEXT), MEMBER(GpnpuWatch, region, INT32),
    LIMIT(low, INT32), LIMIT(high, INT32), LIMIT(below, FLAG), LIMIT(above, FLAG),
    MEMBER(GpnpuWatch, step, REAL), MEMBER(GpnpuWatch, sensitivity, REAL),
    MEMBER(GpnpuWatch, coherence, REAL), MEMBER(GpnpuWatch, pes, TEXT),
    MEMBER(GpnpuWatch, sites, SITES), MEMBER(GpnpuWatch, entries, ENTRIES), {0}};

static const Member feed_members[] = {
    MEMBER(GpnpuFeed, output, INT32), MEMBER(GpnpuFeed, input, INT32),
    MEMBER(GpnpuFeed, address, UINT32), MEMBER(GpnpuFeed, stride_bytes, BARE_STRIDES),
    MEMBER(GpnpuFeed, core, INT32), {0}};
/* clang-format on */

typedef struct {
    const char *name;
    const Member *members;
    size_t array_offset;  /* in the program; 0 for the program itself */
    size_t format_offset; /* in the record; 0 for none */
} Kind;

static const Kind kinds[] = {
    {"program", program_members, 0, 0},
    {"input", port_members, offsetof(GpnpuProgram, inputs), offsetof(GpnpuPort, format)},
    {"output", port_members, offsetof(GpnpuProgram, outputs), offsetof(GpnpuPort, format)},
    {"length", length_members, offsetof(GpnpuProgram, lengths), offsetof(GpnpuPort, format)},
    {"region", region_members, offsetof(GpnpuProgram, regions), 0},
    {"tensor", tensor_members, offsetof(GpnpuProgram, tensors),
     offsetof(GpnpuProgramTensor, format)},
    {"watch", watch_members, offsetof(GpnpuProgram, watches), 0},
    {"feed", feed_members, offsetof(GpnpuProgram, feeds), 0},
};

G_STATIC_ASSERT(G_N_ELEMENTS(kinds) == METADATA_KINDS);

static GArray *array_of(const GpnpuProgram *program, const Kind *kind) {
    return *(GArray *const *)((const char *)program + kind->array_offset);
}

static void *element(GArray *array, size_t index) {
    return array->data + index * g_array_get_element_size(array);
}

static json_t *text_to_json(const char *text) {
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string(valid);
}

static json_t *texts_to_json(char *const *texts) {
    json_t *list = json_array();
    for (; *texts; texts++)
        json_array_append_new(list, text_to_json(*texts));
    return list;
}

static json_t *integers_to_json(const int64_t *values, int count) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_integer(values[i]));
    return list;
}

static json_t *bare_strides_to_json(const int64_t *strides) {
    int count = GPNPU_MAX_RANK;
    while (count > 0 && strides[count - 1] == 0)
        count--;
    return integers_to_json(strides, count);
}

static json_t *parts_to_json(const GpnpuPart *parts, int count) {
    json_t *list = count ? json_array() : NULL;
    for (int i = 0; i < count; i++) {
        const GpnpuPart *part = &parts[i];
        json_array_append_new(list, json_pack("[If]", (json_int_t)part->count, part->gain));
    }
    return list;
}

static json_t *sites_to_json(const GArray *sites) {
    json_t *list = sites ? json_array() : NULL;
    for (guint i = 0; sites && i < sites->len; i++) {
        const GpnpuWatchSite *site = &g_array_index(sites, GpnpuWatchSite, i);
        json_array_append_new(
            list, json_pack("[II]", (json_int_t)site->address, (json_int_t)site->result_address));
    }
    return list;
}

static json_t *entries_to_json(const GArray *entries) {
    json_t *list = entries ? json_array() : NULL;
    for (guint i = 0; entries && i < entries->len; i++) {
        const GpnpuWatchEntry *entry = &g_array_index(entries, GpnpuWatchEntry, i);
        json_array_append_new(list, json_pack("[if]", entry->index, entry->excess));
    }
    return list;
}

/* NULL for a member that is left out. */
static json_t *member_to_json(const Member *member, const void *record) {
    const void *field = (const char *)record + member->offset;
    switch (member->type) {
    case TEXT: return *(char *const *)field ? text_to_json(*(char *const *)field) : NULL;
    case TEXTS: return *(char **const *)field ? texts_to_json(*(char **const *)field) : NULL;
    case FLAG: return json_boolean(*(const bool *)field);
    case CHOICE: return json_string(member->choices[*(const int *)field]);
    case INT32: return json_integer(*(const int32_t *)field);
    case UINT32: return json_integer(*(const uint32_t *)field);
    case INT64: return json_integer(*(const int64_t *)field);
    case REAL: return json_real(isfinite(*(const double *)field) ? *(const double *)field : 0);
    case TRIPLE: {
        const double *values = field;
        return json_pack("[fff]", values[0], values[1], values[2]);
    }
    case SHAPE:
        return integers_to_json(((const GpnpuShape *)field)->extents,
                                ((const GpnpuShape *)field)->rank);
    case BARE_STRIDES: return bare_strides_to_json(field);
    case SITES: return sites_to_json(*(GArray *const *)field);
    case ENTRIES: return entries_to_json(*(GArray *const *)field);
    case PARTS:
        return parts_to_json(*(GpnpuPart *const *)field,
                             *(const int *)((const char *)record + member->count_offset));
    default: return integers_to_json(field, ((const GpnpuProgramTensor *)record)->shape.rank);
    }
}

static json_t *record_to_json(const Kind *kind, const void *record) {
    json_t *object = json_object();
    for (const Member *member = kind->members; member->name; member++)
        json_object_set_new(object, member->name, member_to_json(member, record));
    return object;
}

json_t *metadata_to_json(const GpnpuProgram *program) {
    json_t *all = json_object();
    for (const Kind *kind = kinds; kind < kinds + G_N_ELEMENTS(kinds); kind++) {
        json_t *list = json_array();
        if (!kind->array_offset)
            json_array_append_new(list, record_to_json(kind, program));
        for (size_t i = 0; kind->array_offset && i < array_of(program, kind)->len; i++)
            json_array_append_new(list, record_to_json(kind, element(array_of(program, kind), i)));
        json_object_set_new(all, kind->name, list);
    }
    return all;
}

static bool read_text(const json_t *value, char **text) {
    g_free(*text);
    *text = g_strdup(json_string_value(value));
    return *text;
}

static bool read_texts(const json_t *list, char ***texts) {
    *texts = g_new0(char *, json_array_size(list) + 1);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!read_text(json_array_get(list, i), &(*texts)[i]))
            return false;
    return json_is_array(list);
}

static bool read_choice(const json_t *value, const char *const *choices, int *choice) {
    for (int i = 0; choices[i]; i++)
        if (g_strcmp0(json_string_value(value), choices[i]) == 0) {
            *choice = i;
            return true;
        }
    return false;
}

static bool read_integers(const json_t *list, int64_t *values) {
    if (!json_is_array(list) || json_array_size(list) > GPNPU_MAX_RANK)
        return false;
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!json_is_integer(json_array_get(list, i)))
            return false;
        values[i] = json_integer_value(json_array_get(list, i));
    }
    return true;
}

static bool read_parts(const json_t *list, GpnpuPart **parts, int *part_count) {
    *part_count = (int)json_array_size(list);
    *parts = g_new0(GpnpuPart, *part_count);
    for (int i = 0; i < *part_count; i++) {
        GpnpuPart *part = &(*parts)[i];
        json_int_t count = 0;
        if (json_unpack(json_array_get(list, (size_t)i), "[IF!]", &count, &part->gain) != 0)
            return false;
        part->count = count;
    }
    return json_is_array(list);
}

static bool read_sites(const json_t *list, GArray **sites) {
    *sites = g_array_new(FALSE, FALSE, sizeof(GpnpuWatchSite));
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_int_t address = 0, result = 0;
        if (json_unpack(json_array_get(list, i), "[II!]", &address, &result) != 0 ||
            (uint64_t)(address | result) > UINT32_MAX)
            return false;
        g_array_append_vals(*sites, &(GpnpuWatchSite){(uint32_t)address, (uint32_t)result}, 1);
    }
    return json_is_array(list);
}

static bool read_entries(const json_t *list, GArray **entries) {
    *entries = g_array_new(FALSE, FALSE, sizeof(GpnpuWatchEntry));
    for (size_t i = 0; i < json_array_size(list); i++) {
        GpnpuWatchEntry entry = {0};
        if (json_unpack(json_array_get(list, i), "[iF!]", &entry.index, &entry.excess) != 0)
            return false;
        g_array_append_val(*entries, entry);
    }
    return json_is_array(list);
}

static bool read_member(const Member *member, const json_t *value, void *field) {
    int64_t integer = json_integer_value(value);
    switch (member->type) {
    case TEXT: return read_text(value, field);
    case TEXTS: return read_texts(value, field);
    case FLAG: *(bool *)field = json_is_true(value); return json_is_boolean(value);
    case CHOICE: return read_choice(value, member->choices, field);
    case INT32:
        *(int32_t *)field = (int32_t)integer;
        return json_is_integer(value) && integer == (int32_t)integer;
    case UINT32:
        *(uint32_t *)field = (uint32_t)integer;
        return json_is_integer(value) && integer == (uint32_t)integer;
    case INT64: *(int64_t *)field = integer; return json_is_integer(value);
    case REAL: *(double *)field = json_number_value(value); return json_is_number(value);
    case TRIPLE: {
        double *values = field;
        return json_unpack((json_t *)value, "[FFF!]", &values[0], &values[1], &values[2]) == 0;
    }
    case SHAPE:
        ((GpnpuShape *)field)->rank = (int)MIN(json_array_size(value), GPNPU_MAX_RANK);
        return read_integers(value, ((GpnpuShape *)field)->extents);
    case SITES: return read_sites(value, field);
    case ENTRIES: return read_entries(value, field);
    case PARTS:
        return read_parts(value, field,
                          (int *)((char *)field - member->offset + member->count_offset));
    default: return read_integers(value, field);
    }
}

static const Kind *find_kind(const char *name) {
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (strcmp(kinds[i].name, name) == 0)
            return &kinds[i];
    return NULL;
}

const char *metadata_kind_name(int kind) {
    return kinds[kind].name;
}

/* A format written by hand may leave out its scale and bounds. */
static void complete_format(GpnpuFormat *format, const json_t *record) {
    GpnpuFormat plain = gpnpu_format_plain(format->type, 1);
    format->scale = json_object_get(record, "scale") ? format->scale : plain.scale;
    format->low = json_object_get(record, "low") ? format->low : plain.low;
    format->high = json_object_get(record, "high") ? format->high : plain.high;
}

bool metadata_add(GpnpuProgram *program, const char *kind, json_t *record, GError **error) {
    const Kind *found = find_kind(kind);
    if (!found || !json_is_object(record))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "'%.60s' is not a known kind of JSON object",
                          kind);
    char *target = (char *)program;
    if (found->array_offset) {
        GArray *array = array_of(program, found);
        g_array_set_size(array, array->len + 1);
        target = element(array, array->len - 1);
    }
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(record, name, value) {
        const Member *member = found->members;
        while (member->name && strcmp(member->name, name) != 0)
            member++;
        if (!member->name || !read_member(member, value, target + member->offset))
            return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s has %s '%.60s'", kind,
                              member->name ? "a wrong value for" : "an unknown member", name);
    }
    if (found->format_offset)
        complete_format((GpnpuFormat *)(target + found->format_offset), record);
    return true;
}

bool metadata_from_json(GpnpuProgram *program, json_t *all, GError **error) {
    const char *kind = NULL;
    json_t *list = NULL;
    json_object_foreach(all, kind, list) {
        for (size_t i = 0; i < json_array_size(list); i++)
            if (!metadata_add(program, kind, json_array_get(list, i), error))
                return false;
    }
    return true;
}

static int append_json(const char *bytes, size_t size, void *text) {
    g_string_append_len(text, bytes, (gssize)size);
    return 0;
}

char *metadata_text(const json_t *value) {
    GString *text = g_string_new("");
    json_dump_callback(value, append_json, text, JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
    return g_string_free(text, FALSE);
}
