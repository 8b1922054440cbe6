/* A run's counters. They are laid out as the rows that the schema has for them, and those rows are
 * gone through twice: first into a digest and then, only if no earlier run counted exactly the
 * same, into the tables. */
#include "traces/record.h"

#include <gpnpu/assembly.h>
#include <string.h>

enum { MOST_COLUMNS = 64, ENERGY_COLUMNS = 8 };

/* The integer columns of a row, after the timing's id. What follows them is decided by them and by
 * the program and the machine, so the digest can do without it. */
typedef struct {
    int count;
    int64_t values[MOST_COLUMNS];
    const char *text;          /* or NULL */
    const GpnpuEnergy *energy; /* or NULL */
} Row;

typedef struct {
    GpnpuProfile *profile;
    const GpnpuRunRecord *record;
    const GpnpuMachine *machine;
    const GpnpuTechnology *technology;
    GChecksum *digest; /* where rows go while there is no id */
    int64_t id;
} Writer;

static void add(Row *row, const int64_t *values, int count) {
    g_assert(row->count + count <= MOST_COLUMNS);
    memcpy(row->values + row->count, values, (size_t)count * sizeof *values);
    row->count += count;
}

#define ADD_ARRAY(row, array) add(row, array, G_N_ELEMENTS(array))
#define ADD(row, ...) ADD_ARRAY(row, ((const int64_t[]){__VA_ARGS__}))

static void bind_energy(sqlite3_stmt *insert, int first, const GpnpuEnergy *energy) {
    double columns[ENERGY_COLUMNS] = {
        energy->total_uj, energy->arithmetic_uj, energy->control_uj,  energy->register_uj,
        energy->lrm_uj,   energy->ocm_uj,        energy->external_uj, energy->leakage_uj};
    for (int i = 0; i < ENERGY_COLUMNS; i++)
        sqlite3_bind_double(insert, first + i, columns[i]);
}

static void emit(Writer *writer, const char *table, const Row *row) {
    if (!writer->id) {
        g_checksum_update(writer->digest, (const guchar *)table, -1);
        g_checksum_update(writer->digest, (const guchar *)row->values,
                          row->count * (gssize)sizeof *row->values);
        return;
    }
    int last_columns = row->energy ? ENERGY_COLUMNS : row->text != NULL;
    sqlite3_stmt *insert =
        database_prepare_insert(writer->profile, table, 1 + row->count + last_columns);
    if (!insert)
        return;
    sqlite3_bind_int64(insert, 1, writer->id);
    for (int i = 0; i < row->count; i++)
        sqlite3_bind_int64(insert, 2 + i, row->values[i]);
    if (row->text)
        sqlite3_bind_text(insert, 2 + row->count, g_strdup(row->text), -1, g_free);
    if (row->energy)
        bind_energy(insert, 2 + row->count, row->energy);
    database_step(writer->profile, insert);
}

static void emit_region(Writer *writer, const GpnpuRegionProfile *region) {
    const GpnpuCounters *counters = &region->counters;
    GpnpuEnergy energy = gpnpu_counters_energy(counters, writer->technology, writer->machine);
    Row row = {.energy = &energy};
    ADD(&row, region->core, region->region, region->start_cycle, region->end_cycle);
    ADD_ARRAY(&row, counters->cycles);
    ADD_ARRAY(&row, counters->stall_cycles);
    ADD(&row, counters->instructions);
    ADD_ARRAY(&row, counters->mix);
    ADD(&row, counters->products);
    ADD_ARRAY(&row, counters->dma_transfers);
    ADD_ARRAY(&row, counters->dma_bytes);
    ADD_ARRAY(&row, counters->dma_busy_cycles);
    ADD(&row, counters->bus_bytes, counters->register_bytes, counters->lrm_read_bytes,
        counters->lrm_write_bytes, counters->ocm_read_bytes, counters->ocm_write_bytes,
        counters->external_read_bytes, counters->external_write_bytes, counters->fetch_bytes);
    ADD(&row, counters->narrow_products, counters->multiplier_cycles, counters->bank_wait_cycles);
    emit(writer, "timing_regions", &row);
}

static void emit_span(Writer *writer, int64_t position, const GpnpuSpan *span) {
    Row row = {0};
    ADD(&row, position, span->core, span->region, span->start_cycle, span->end_cycle);
    emit(writer, "timing_spans", &row);
}

static void emit_instruction(Writer *writer, const GpnpuInstructionProfile *instruction) {
    Row row = {0};
    ADD(&row, instruction->core, instruction->region, instruction->address,
        instruction->executions);
    ADD_ARRAY(&row, instruction->cycles);
    ADD_ARRAY(&row, instruction->stall_cycles);
    g_autofree char *text =
        writer->id ? gpnpu_disassemble_at(writer->record->program, instruction->address, NULL)
                   : NULL;
    row.text = text ? text : "";
    emit(writer, "timing_instructions", &row);
}

static void emit_transfer(Writer *writer, int64_t position, const GpnpuTransfer *transfer) {
    Row row = {.text = gpnpu_dma_engine_name(transfer->engine)};
    ADD(&row, position, transfer->core, transfer->region, transfer->address, transfer->fill,
        transfer->bytes, transfer->issue_cycle, transfer->start_cycle, transfer->end_cycle,
        transfer->wait_cycles);
    emit(writer, "timing_transfers", &row);
}

static void emit_rows(Writer *writer) {
    const GpnpuRun *run = writer->record->run;
    for (int i = 0; i < run->region_count; i++)
        emit_region(writer, &run->regions[i]);
    for (int i = 0; i < run->span_count; i++)
        emit_span(writer, i, &run->spans[i]);
    for (int64_t i = 0; i < run->instruction_count; i++)
        emit_instruction(writer, &run->instructions[i]);
    for (int64_t i = 0; i < run->transfer_count; i++)
        emit_transfer(writer, i, &run->transfers[i]);
}

static int64_t insert_totals(const Writer *writer, const char *digest, int64_t program_id,
                             int64_t machine_id) {
    const GpnpuRun *run = writer->record->run;
    const GpnpuCounters *totals = &run->counters;
    return database_execute(
        writer->profile,
        "INSERT INTO timings VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10,"
        " (SELECT total(useful_macs) FROM program_regions WHERE program_id = ?2), ?11, ?12, ?13)",
        "siiiiiiiiiiid", digest, program_id, machine_id, run->total_cycles,
        totals->cycles[GPNPU_CATEGORY_COMPUTE], totals->cycles[GPNPU_CATEGORY_MAC],
        totals->cycles[GPNPU_CATEGORY_DATA_ARRAY], totals->cycles[GPNPU_CATEGORY_DATA_OCM],
        totals->cycles[GPNPU_CATEGORY_DATA_EXTERNAL], totals->instructions,
        totals->external_read_bytes, totals->external_write_bytes,
        gpnpu_counters_energy(totals, writer->technology, writer->machine).total_uj);
}

int64_t record_timing(GpnpuProfile *profile, const GpnpuRunRecord *record) {
    if (!record->technology && !profile->default_technology)
        profile->default_technology = gpnpu_technology_load(NULL, NULL);
    Writer writer = {.profile = profile,
                     .record = record,
                     .machine = record->machine ? record->machine : &record->program->machine,
                     .technology =
                         record->technology ? record->technology : profile->default_technology};
    int64_t program_id = record_program(profile, record);
    int64_t machine_id = record_machine(profile, writer.machine, writer.technology);

    /* Ids differ from one profile to the next, so the digest takes the owners' digests instead. */
    g_autoptr(json_t) owners =
        database_row(profile,
                     "SELECT p.digest || m.digest AS digests FROM programs p, machines m"
                     " WHERE p.id = ? AND m.id = ?",
                     "ii", program_id, machine_id);
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(checksum, (const guchar *)row_text(owners, "digests"), -1);
    writer.digest = checksum;
    emit_rows(&writer);
    const char *digest = g_checksum_get_string(checksum);

    int64_t id = database_integer(profile, "SELECT id FROM timings WHERE digest = ?", "s", digest);
    if (id)
        return id;
    writer.id = insert_totals(&writer, digest, program_id, machine_id);
    if (writer.id)
        emit_rows(&writer);
    return writer.id;
}
