/* What a run ran on and what it ran: the machine, and the program with its regions and tensors.
 * Rates and work are stored for the whole machine and the whole run, so that the views need only
 * divide one by the other. */
#include "traces/record.h"

#include <math.h>

static void record_machine_parameters(GpnpuProfile *profile, int64_t id,
                                      const GpnpuMachine *machine) {
    for (int key = 0; key < gpnpu_machine_key_count(); key++) {
        g_autofree char *as_typed = gpnpu_machine_value_text(machine, key);
        database_execute(profile, "INSERT INTO machine_parameters VALUES (?, ?, ?, ?)", "isds", id,
                         gpnpu_machine_key_name(key), gpnpu_machine_value(machine, key), as_typed);
    }
}

/* The same design in another technology is another machine. */
int64_t record_machine(GpnpuProfile *profile, const GpnpuMachine *machine,
                       const GpnpuTechnology *technology) {
    g_autofree char *design = gpnpu_machine_text(machine);
    g_autofree char *process = gpnpu_technology_text(technology);
    g_autofree char *text = g_strconcat(design, process, NULL);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
    int64_t id = database_integer(profile, "SELECT id FROM machines WHERE digest = ?", "s", digest);
    if (id)
        return id;

    int64_t cores = gpnpu_machine_cores(machine);
    int64_t pes = cores * gpnpu_machine_pes(machine);
    double array_dma_rate = (double)(cores * machine->pe_rows * machine->array_dma_piece_size) /
                            machine->array_dma_piece_cycles;
    double links_per_hz = machine->num_clusters / (machine->clock_freq_ghz * 1e9);
    GpnpuArea area = gpnpu_technology_area(technology, machine);
    id = database_execute(
        profile,
        "INSERT INTO machines VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,"
        " ?, ?, ?, ?, ?, ?, ?)",
        "ssiiiiiiddddddddsdddddd", digest, machine->name, cores, pes, pes * machine->macs_per_pe,
        (int64_t)machine->lrm_size, (int64_t)machine->ocm_size,
        pes * machine->lrm_size + cores * machine->ocm_size, machine->clock_freq_ghz,
        array_dma_rate, (double)machine->ext_rd_bw * links_per_hz,
        (double)machine->ext_wr_bw * links_per_hz, machine->energy_register, machine->energy_lrm,
        machine->energy_ocm, machine->energy_external, gpnpu_technology_name(technology),
        area.total_mm2, area.array_mm2, area.control_mm2, area.lrm_mm2, area.ocm_mm2,
        area.icache_mm2);
    record_machine_parameters(profile, id, machine);
    return id;
}

/* Saturates, since the figures of a program file are anyone's. */
static int64_t times(int64_t work, int64_t inferences) {
    int64_t product = 0;
    return __builtin_mul_overflow(work, inferences, &product) ? INT64_MAX : product;
}

static void record_regions(GpnpuProfile *profile, int64_t id, const GpnpuProgram *program,
                           int64_t inferences) {
    double read_bytes_so_far = 0, warm_bytes_so_far = 0;
    for (int64_t index = 0; index < program->regions->len; index++) {
        const GpnpuRegion *region = gpnpu_program_region(program, (size_t)index);
        read_bytes_so_far += (double)times(region->external_read_bytes, inferences);
        warm_bytes_so_far += (double)region->warm_read_bytes;
        database_execute(
            profile,
            "INSERT INTO program_regions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,"
            " ?, ?, ?, ?, ?, ?, ?, nullif(?, 0), ?)",
            "iissiiiiiiiiiidsidsssssis", id, index, region->name, region->kernel,
            times(region->useful_macs, inferences), times(region->products, inferences),
            times(region->alu_operations, inferences), times(region->array_load_bytes, inferences),
            times(region->array_store_bytes, inferences),
            times(region->external_read_bytes, inferences),
            times(region->external_write_bytes, inferences), region->predicted_cycles,
            region->lrm_bytes, region->ocm_bytes, read_bytes_so_far, region->operators,
            region->warm_read_bytes, warm_bytes_so_far, region->operands, region->dataflow,
            region->tile, region->buffers, region->runners_up, region->plan_cycles,
            region->tile_ir);
        for (char **node = region->nodes; node && *node; node++)
            database_execute(profile, "INSERT OR IGNORE INTO program_nodes VALUES (?, ?, ?)", "iis",
                             id, index, *node);
    }
}

/* A `region` below 0 is none. */
static void record_tensor(GpnpuProfile *profile, int64_t id, int64_t position, const char *role,
                          const GpnpuProgramTensor *tensor) {
    const GpnpuFormat *format = &tensor->format;
    g_autofree char *shape = gpnpu_shape_text(&tensor->shape);
    bool has_range = tensor->range_low != 0 || tensor->range_high != 0;
    database_execute(
        profile,
        "INSERT INTO program_tensors VALUES (?, ?, ?, ?, nullif(?, -1), ?, ?, ?, ?, ?, ?, ?, ?, ?,"
        " ?)",
        "iississididddds", id, position, tensor->name, role, (int64_t)tensor->region, shape,
        gpnpu_type_name(format->type),
        gpnpu_shape_elements(&tensor->shape) * gpnpu_type_bytes(format->type), format->scale,
        (int64_t)format->zero_point, gpnpu_format_decode(format, format->low),
        gpnpu_format_decode(format, format->high), has_range ? tensor->range_low : NAN,
        has_range ? tensor->range_high : NAN, gpnpu_width_reason_text(tensor->width_reason));
}

/* The port's own row is left with the span of all its parts. */
static void record_parts(GpnpuProfile *profile, int64_t id, int64_t position,
                         const GpnpuPort *port) {
    double low = gpnpu_format_decode(&port->format, port->format.low);
    double high = gpnpu_format_decode(&port->format, port->format.high);
    int64_t first_index = 0;
    for (const GpnpuPart *part = port->parts; part < port->parts + port->part_count; part++) {
        database_execute(profile, "INSERT INTO program_parts VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                         "iiiiiddd", id, position, first_index, part->count,
                         (int64_t)port->part_axis, part->gain, part->gain * low, part->gain * high);
        first_index += part->count;
    }
    database_execute(profile,
                     "UPDATE program_tensors SET (format_low, format_high) = (SELECT"
                     " min(format_low), max(format_high) FROM program_parts"
                     " WHERE program_id = ?1 AND position = ?2)"
                     " WHERE program_id = ?1 AND position = ?2",
                     "ii", id, position);
}

static void record_ports(GpnpuProfile *profile, int64_t id, int64_t *position, const char *role,
                         const GArray *ports) {
    for (guint i = 0; i < ports->len; i++) {
        const GpnpuPort *port = &g_array_index(ports, GpnpuPort, i);
        GpnpuProgramTensor tensor = {.name = port->name,
                                     .shape = port->shape,
                                     .format = port->format,
                                     .range_low = port->range_low,
                                     .range_high = port->range_high,
                                     .region = -1,
                                     .width_reason = port->width_reason};
        record_tensor(profile, id, *position, role, &tensor);
        if (port->parts)
            record_parts(profile, id, *position, port);
        ++*position;
    }
}

int64_t record_program(GpnpuProfile *profile, const GpnpuRunRecord *record) {
    const GpnpuProgram *program = record->program;
    g_autofree char *digest =
        record->program_hash ? g_strdup(record->program_hash) : gpnpu_program_hash(program);
    int64_t id = database_integer(profile, "SELECT id FROM programs WHERE digest = ?", "s", digest);
    if (id)
        return id;

    int64_t inferences =
        program->core_mode == GPNPU_CORES_BATCH ? gpnpu_machine_cores(&program->machine) : 1;
    id = database_execute(profile, "INSERT INTO programs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                          "ssssiiii", digest,
                          record->program_name ? record->program_name : program->source,
                          program->source, program->options, (int64_t)!program->uncalibrated,
                          inferences, (int64_t)program->code->len, (int64_t)program->data->len);
    record_regions(profile, id, program, inferences);

    int64_t position = 0;
    record_ports(profile, id, &position, "input", program->inputs);
    for (guint i = 0; i < program->tensors->len; i++)
        record_tensor(profile, id, position++, "inner", gpnpu_program_tensor(program, i));
    record_ports(profile, id, &position, "output", program->outputs);
    return id;
}
