/* A program in memory: making and freeing it, and what follows from its code, which is its regions
 * and their symbols. isa/program_check.c judges whether it makes sense. */
#include "isa/program.h"

#include "isa/encode.h"

#include <math.h>

static void clear_port(void *port) {
    g_free(((GpnpuPort *)port)->name);
    g_free(((GpnpuPort *)port)->frozen);
    g_free(((GpnpuPort *)port)->parts);
}

static void clear_region(void *pointer) {
    GpnpuRegion *region = pointer;
    g_free(region->name);
    g_strfreev(region->nodes);
    g_free(region->kernel);
    g_free(region->operators);
    g_free(region->operands);
    g_free(region->dataflow);
    g_free(region->tile);
    g_free(region->buffers);
    g_free(region->runners_up);
    g_free(region->tile_ir);
}

static void clear_tensor(void *tensor) {
    g_free(((GpnpuProgramTensor *)tensor)->name);
    g_free(((GpnpuProgramTensor *)tensor)->parts);
}

static void clear_watch(void *pointer) {
    GpnpuWatch *watch = pointer;
    g_free(watch->tensor);
    g_free(watch->pes);
    g_clear_pointer(&watch->sites, g_array_unref);
    g_clear_pointer(&watch->entries, g_array_unref);
}

static void clear_symbol(void *symbol) {
    g_free(((GpnpuSymbol *)symbol)->name);
}

static GArray *owning_array(size_t element_bytes, GDestroyNotify clear) {
    GArray *array = g_array_new(FALSE, TRUE, (guint)element_bytes);
    g_array_set_clear_func(array, clear);
    return array;
}

GpnpuProgram *gpnpu_program_new(const GpnpuMachine *machine) {
    GpnpuProgram *program = g_new(GpnpuProgram, 1);
    *program = (GpnpuProgram){
        .machine = machine ? *machine : gpnpu_machine_default(),
        .sample_rate_hz = 16000,
        .entry = ISA_EXTERNAL_BASE,
        .code_address = ISA_EXTERNAL_BASE,
        .code = g_byte_array_new(),
        .data = g_byte_array_new(),
        .inputs = owning_array(sizeof(GpnpuPort), clear_port),
        .outputs = owning_array(sizeof(GpnpuPort), clear_port),
        .lengths = owning_array(sizeof(GpnpuPort), clear_port),
        .regions = owning_array(sizeof(GpnpuRegion), clear_region),
        .tensors = owning_array(sizeof(GpnpuProgramTensor), clear_tensor),
        .watches = owning_array(sizeof(GpnpuWatch), clear_watch),
        .symbols = owning_array(sizeof(GpnpuSymbol), clear_symbol),
        .feeds = owning_array(sizeof(GpnpuFeed), NULL),
    };
    return program;
}

void gpnpu_program_free(GpnpuProgram *program) {
    if (!program)
        return;
    g_free(program->source);
    g_free(program->options);
    g_free(program->model_digest);
    g_free(program->stored_hash);
    g_byte_array_unref(program->code);
    g_byte_array_unref(program->data);
    g_array_unref(program->inputs);
    g_array_unref(program->outputs);
    g_array_unref(program->lengths);
    g_array_unref(program->regions);
    g_array_unref(program->tensors);
    g_array_unref(program->watches);
    g_array_unref(program->symbols);
    g_array_unref(program->feeds);
    g_free(program);
}

const GpnpuPort *gpnpu_program_length(const GpnpuProgram *program, size_t output) {
    for (guint index = 0; index < program->lengths->len; index++)
        if ((size_t)g_array_index(program->lengths, GpnpuPort, index).length_of == output)
            return &g_array_index(program->lengths, GpnpuPort, index);
    return NULL;
}

const GpnpuFeed *gpnpu_program_feed_to(const GpnpuProgram *program, int input) {
    for (guint i = 0; i < program->feeds->len; i++)
        if (gpnpu_program_feed(program, i)->input == input)
            return gpnpu_program_feed(program, i);
    return NULL;
}

const GpnpuFeed *gpnpu_program_feed_from(const GpnpuProgram *program, int output) {
    for (guint i = 0; i < program->feeds->len; i++)
        if (gpnpu_program_feed(program, i)->output == output)
            return gpnpu_program_feed(program, i);
    return NULL;
}

char *gpnpu_frozen_text(const GpnpuTensor *tensor) {
    enum { SHOWN_ELEMENTS = 16 };
    int64_t elements = gpnpu_shape_elements(&tensor->shape);
    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_SHA256);
    GString *text = g_string_new("");
    for (int64_t index = 0; index < elements; index++) {
        float value = tensor->data[index] + 0.0F; /* which makes -0 into 0 */
        double exact = gpnpu_tensor_get(tensor, index) + 0.0;
        /* A value that a float holds has one text, whether or not it came as an integer. */
        bool is_float = !islessgreater(exact, value);
        g_checksum_update(digest, is_float ? (const guchar *)&value : (const guchar *)&exact,
                          is_float ? sizeof value : sizeof exact);
        char number[G_ASCII_DTOSTR_BUF_SIZE];
        if (index < SHOWN_ELEMENTS)
            g_string_append_printf(
                text, "%s%s", index ? " " : "",
                g_ascii_formatd(number, sizeof number, is_float ? "%.9g" : "%.0f", exact));
    }
    if (elements > SHOWN_ELEMENTS)
        g_string_append_printf(text, " ... (digest %.16s)", g_checksum_get_string(digest));
    return g_string_free(text, FALSE);
}

/* Finds the next `region` instruction from `*offset` on, and returns its index or -1. */
static int next_region(const GByteArray *code, size_t *offset) {
    while (*offset < code->len) {
        IsaInstruction instruction;
        int size = isa_decode(code->data + *offset, code->len - *offset, &instruction);
        *offset += (size_t)MAX(size, 4);
        if (size && instruction.opcode == ISA_REGION)
            return instruction.immediate;
    }
    return -1;
}

/* One more than the highest index that the code enters. A run starts in region 0. */
static guint regions_in_code(const GByteArray *code) {
    guint count = 1;
    size_t offset = 0;
    for (int index; (index = next_region(code, &offset)) >= 0;)
        count = MAX(count, (guint)index + 1);
    return count;
}

static char *default_region_name(guint index) {
    return index ? g_strdup_printf("region%u", index) : g_strdup(PROGRAM_FIRST_REGION_NAME);
}

void program_name_regions(GpnpuProgram *program) {
    guint in_code = regions_in_code(program->code);
    g_array_set_size(program->regions, MAX(program->regions->len, in_code));
    for (guint i = 0; i < program->regions->len; i++) {
        GpnpuRegion *region = gpnpu_program_region(program, i);
        if (!region->name)
            region->name = default_region_name(i);
    }
}

static bool is_default_region(const GpnpuProgram *program, guint index) {
    const GpnpuRegion *region = gpnpu_program_region(program, index);
    GpnpuRegion blank = {.name = region->name};
    g_autofree char *name = default_region_name(index);
    return memcmp(region, &blank, sizeof blank) == 0 && g_strcmp0(region->name, name) == 0;
}

guint program_described_regions(const GpnpuProgram *program) {
    guint count = program->regions->len;
    if (count == regions_in_code(program->code))
        while (count > 1 && is_default_region(program, count - 1))
            count--;
    return count;
}

static int compare_symbols(const void *first_pointer, const void *second_pointer) {
    const GpnpuSymbol *first = first_pointer;
    const GpnpuSymbol *second = second_pointer;
    if (first->address != second->address)
        return first->address < second->address ? -1 : 1;
    return g_strcmp0(first->name, second->name);
}

GArray *program_all_symbols(const GpnpuProgram *program) {
    GArray *symbols = g_array_new(FALSE, FALSE, sizeof(GpnpuSymbol));
    g_array_append_vals(symbols, program->symbols->data, program->symbols->len);
    size_t offset = 0;
    for (int index; (index = next_region(program->code, &offset)) >= 0;)
        if ((guint)index < program->regions->len) {
            GpnpuSymbol symbol = {gpnpu_program_region(program, (size_t)index)->name,
                                  program->code_address + (uint32_t)offset - 4};
            g_array_append_val(symbols, symbol);
        }
    g_array_sort(symbols, compare_symbols);

    guint kept = 0;
    for (guint i = 0; i < symbols->len; i++) {
        GpnpuSymbol symbol = g_array_index(symbols, GpnpuSymbol, i);
        bool repeated =
            kept && !compare_symbols(&symbol, &g_array_index(symbols, GpnpuSymbol, kept - 1));
        if (symbol.name && *symbol.name && !repeated)
            g_array_index(symbols, GpnpuSymbol, kept++) = symbol;
    }
    return g_array_set_size(symbols, kept);
}
