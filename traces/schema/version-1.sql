-- The tables of a profile as version 1 has them, which the later versions add to. docs/profile.md
-- explains every column, and views.sql makes them readable.
--
-- Whatever runs have in common is stored once, under a digest of its contents: a machine, a
-- program, and a timing, which is the whole set of counters that a run produced. Every run counts
-- its own cycles, but a compiled model mostly counts the same for any input, so an evaluation costs
-- little more than its scores. A table that belongs to another has its owner's id as first column.

PRAGMA application_id = 0x47504e50;
PRAGMA user_version = 1;

CREATE TABLE machines (
    id INTEGER PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    cores INTEGER NOT NULL,
    pes INTEGER NOT NULL,
    peak_macs INTEGER NOT NULL,
    lrm_size INTEGER NOT NULL,
    ocm_size INTEGER NOT NULL,
    memory_bytes INTEGER NOT NULL,
    clock_freq_ghz REAL NOT NULL,
    array_dma_rate REAL NOT NULL,
    external_read_rate REAL NOT NULL,
    external_write_rate REAL NOT NULL,
    energy_register REAL NOT NULL,
    energy_lrm REAL NOT NULL,
    energy_ocm REAL NOT NULL,
    energy_external REAL NOT NULL
);

CREATE TABLE machine_parameters (
    machine_id INTEGER NOT NULL REFERENCES machines,
    key TEXT NOT NULL,
    value NUMERIC NOT NULL,
    as_typed TEXT NOT NULL,
    PRIMARY KEY (machine_id, key)
) WITHOUT ROWID;

CREATE TABLE programs (
    id INTEGER PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    name TEXT,
    source TEXT,
    options TEXT,
    calibrated INTEGER NOT NULL,
    inferences INTEGER NOT NULL,
    code_bytes INTEGER NOT NULL,
    data_bytes INTEGER NOT NULL
);

CREATE TABLE program_regions (
    program_id INTEGER NOT NULL REFERENCES programs,
    region_index INTEGER NOT NULL,
    region TEXT NOT NULL,
    kernel TEXT,
    useful_macs INTEGER NOT NULL,
    int8_products INTEGER NOT NULL,
    alu_operations INTEGER NOT NULL,
    least_load_bytes INTEGER NOT NULL,
    least_store_bytes INTEGER NOT NULL,
    least_read_bytes INTEGER NOT NULL,
    least_write_bytes INTEGER NOT NULL,
    predicted_cycles INTEGER NOT NULL,
    peak_lrm_bytes INTEGER NOT NULL,
    peak_ocm_bytes INTEGER NOT NULL,
    read_bytes_so_far INTEGER NOT NULL,
    PRIMARY KEY (program_id, region_index)
) WITHOUT ROWID;

CREATE TABLE program_nodes (
    program_id INTEGER NOT NULL REFERENCES programs,
    region_index INTEGER NOT NULL,
    node TEXT NOT NULL,
    PRIMARY KEY (program_id, region_index, node)
) WITHOUT ROWID;

CREATE TABLE program_tensors (
    program_id INTEGER NOT NULL REFERENCES programs,
    position INTEGER NOT NULL,
    tensor TEXT NOT NULL,
    role TEXT NOT NULL,
    region_index INTEGER,
    shape TEXT NOT NULL,
    type TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    scale REAL,
    zero_point INTEGER NOT NULL,
    format_low REAL,
    format_high REAL,
    range_low REAL,
    range_high REAL,
    PRIMARY KEY (program_id, position)
) WITHOUT ROWID;

CREATE TABLE timings (
    id INTEGER PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    program_id INTEGER NOT NULL REFERENCES programs,
    machine_id INTEGER NOT NULL REFERENCES machines,
    total_cycles INTEGER NOT NULL,
    compute INTEGER NOT NULL,
    mac INTEGER NOT NULL,
    data_array INTEGER NOT NULL,
    data_ocm INTEGER NOT NULL,
    data_external INTEGER NOT NULL,
    instructions INTEGER NOT NULL,
    useful_macs INTEGER NOT NULL,
    external_read_bytes INTEGER NOT NULL,
    external_write_bytes INTEGER NOT NULL
);

CREATE TABLE timing_regions (
    timing_id INTEGER NOT NULL REFERENCES timings,
    core INTEGER NOT NULL,
    region_index INTEGER NOT NULL,
    start_cycle INTEGER, end_cycle INTEGER,
    compute INTEGER, mac INTEGER, data_array INTEGER, data_ocm INTEGER, data_external INTEGER,
    stall_result INTEGER, stall_branch INTEGER, stall_scalar_load INTEGER, stall_bus INTEGER,
    stall_array_dma INTEGER, stall_external_dma INTEGER, stall_fetch INTEGER, stall_barrier INTEGER,
    instructions INTEGER,
    scalar_count INTEGER, control_count INTEGER, dma_count INTEGER, mac_count INTEGER,
    alu_count INTEGER, lrm_count INTEGER, neighbour_count INTEGER,
    issued_products INTEGER,
    load_transfers INTEGER, store_transfers INTEGER, read_transfers INTEGER, write_transfers INTEGER,
    load_bytes INTEGER, store_bytes INTEGER, read_bytes INTEGER, write_bytes INTEGER,
    load_busy INTEGER, store_busy INTEGER, read_busy INTEGER, write_busy INTEGER,
    bus_bytes INTEGER, register_bytes INTEGER,
    lrm_read_bytes INTEGER, lrm_write_bytes INTEGER,
    ocm_read_bytes INTEGER, ocm_write_bytes INTEGER,
    external_read_bytes INTEGER, external_write_bytes INTEGER, fetch_bytes INTEGER,
    PRIMARY KEY (timing_id, region_index, core)
) WITHOUT ROWID;

CREATE TABLE timing_spans (
    timing_id INTEGER NOT NULL REFERENCES timings,
    position INTEGER NOT NULL,
    core INTEGER, region_index INTEGER, start_cycle INTEGER, end_cycle INTEGER,
    PRIMARY KEY (timing_id, position)
) WITHOUT ROWID;

CREATE TABLE timing_instructions (
    timing_id INTEGER NOT NULL REFERENCES timings,
    core INTEGER NOT NULL,
    region_index INTEGER NOT NULL,
    address INTEGER NOT NULL,
    executions INTEGER,
    compute INTEGER, mac INTEGER, data_array INTEGER, data_ocm INTEGER, data_external INTEGER,
    stall_result INTEGER, stall_branch INTEGER, stall_scalar_load INTEGER, stall_bus INTEGER,
    stall_array_dma INTEGER, stall_external_dma INTEGER, stall_fetch INTEGER, stall_barrier INTEGER,
    instruction TEXT,
    PRIMARY KEY (timing_id, region_index, core, address)
) WITHOUT ROWID;

CREATE TABLE timing_transfers (
    timing_id INTEGER NOT NULL REFERENCES timings,
    position INTEGER NOT NULL,
    core INTEGER, region_index INTEGER, address INTEGER,
    is_fill INTEGER, bytes INTEGER,
    issue_cycle INTEGER, start_cycle INTEGER, end_cycle INTEGER, wait_cycles INTEGER,
    engine TEXT,
    PRIMARY KEY (timing_id, position)
) WITHOUT ROWID;

CREATE TABLE run_log (
    id INTEGER PRIMARY KEY,
    timing_id INTEGER NOT NULL REFERENCES timings,
    input TEXT,
    exit_status INTEGER NOT NULL,
    clipped_inputs INTEGER NOT NULL,
    recorded_at INTEGER NOT NULL,
    host_seconds REAL,
    token INTEGER
);
CREATE UNIQUE INDEX run_tokens ON run_log (token) WHERE token IS NOT NULL;

CREATE TABLE outputs (
    run_id INTEGER NOT NULL REFERENCES run_log,
    position INTEGER NOT NULL,
    output TEXT NOT NULL,
    shape TEXT NOT NULL,
    minimum REAL,
    mean REAL,
    maximum REAL,
    json TEXT,
    float32 BLOB,
    PRIMARY KEY (run_id, position)
) WITHOUT ROWID;

CREATE TABLE studies (
    id INTEGER PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    name TEXT,
    item_count INTEGER NOT NULL,
    score_output TEXT,
    threshold REAL
);

CREATE TABLE study_shards (
    study_id INTEGER NOT NULL REFERENCES studies,
    shard_count INTEGER NOT NULL,
    shard INTEGER NOT NULL,
    PRIMARY KEY (study_id, shard_count, shard)
) WITHOUT ROWID;

CREATE TABLE study_items (
    study_id INTEGER NOT NULL REFERENCES studies,
    position INTEGER NOT NULL,
    run_id INTEGER REFERENCES run_log,
    name TEXT NOT NULL,
    failure TEXT,
    key TEXT,
    attack TEXT,
    score REAL,
    float_score REAL,
    PRIMARY KEY (study_id, position)
) WITHOUT ROWID;

CREATE TABLE sweep_parameters (
    study_id INTEGER NOT NULL REFERENCES studies,
    position INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (study_id, position, key)
) WITHOUT ROWID;
