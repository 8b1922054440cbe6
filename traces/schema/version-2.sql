-- What version 2 adds. A new column is NULL in the rows that were there before it.

PRAGMA user_version = 2;

ALTER TABLE machines ADD COLUMN technology TEXT;
ALTER TABLE machines ADD COLUMN area_mm2 REAL;
ALTER TABLE machines ADD COLUMN array_mm2 REAL;
ALTER TABLE machines ADD COLUMN control_mm2 REAL;
ALTER TABLE machines ADD COLUMN lrm_mm2 REAL;
ALTER TABLE machines ADD COLUMN ocm_mm2 REAL;
ALTER TABLE machines ADD COLUMN icache_mm2 REAL;

ALTER TABLE program_regions ADD COLUMN operator TEXT;

ALTER TABLE timings ADD COLUMN energy_uj REAL;
ALTER TABLE timing_regions ADD COLUMN narrow_products INTEGER;
ALTER TABLE timing_regions ADD COLUMN multiplier_cycles INTEGER;
ALTER TABLE timing_regions ADD COLUMN bank_wait_cycles INTEGER;
ALTER TABLE timing_regions ADD COLUMN energy_uj REAL;
ALTER TABLE timing_regions ADD COLUMN arithmetic_uj REAL;
ALTER TABLE timing_regions ADD COLUMN control_uj REAL;
ALTER TABLE timing_regions ADD COLUMN register_uj REAL;
ALTER TABLE timing_regions ADD COLUMN lrm_uj REAL;
ALTER TABLE timing_regions ADD COLUMN ocm_uj REAL;
ALTER TABLE timing_regions ADD COLUMN external_uj REAL;
ALTER TABLE timing_regions ADD COLUMN leakage_uj REAL;

ALTER TABLE program_regions ADD COLUMN least_warm_read_bytes INTEGER;
ALTER TABLE program_regions ADD COLUMN warm_read_bytes_so_far INTEGER;

ALTER TABLE program_regions ADD COLUMN operands TEXT;
ALTER TABLE program_regions ADD COLUMN dataflow TEXT;
ALTER TABLE program_regions ADD COLUMN tile TEXT;
ALTER TABLE program_regions ADD COLUMN buffers TEXT;
ALTER TABLE program_regions ADD COLUMN runners_up TEXT;
ALTER TABLE program_regions ADD COLUMN plan_cycles INTEGER;
ALTER TABLE program_regions ADD COLUMN tile_ir TEXT;
ALTER TABLE program_tensors ADD COLUMN width_reason TEXT;

CREATE TABLE program_parts (
    program_id INTEGER NOT NULL REFERENCES programs,
    position INTEGER NOT NULL,
    first_index INTEGER NOT NULL,
    index_count INTEGER NOT NULL,
    axis INTEGER NOT NULL,
    gain REAL,
    format_low REAL, format_high REAL,
    PRIMARY KEY (program_id, position, first_index)
) WITHOUT ROWID;

ALTER TABLE outputs ADD COLUMN int32 BLOB;

ALTER TABLE run_log ADD COLUMN saturated INTEGER;
ALTER TABLE run_log ADD COLUMN simulated_by TEXT;
ALTER TABLE run_log ADD COLUMN window_index INTEGER NOT NULL DEFAULT 0;
ALTER TABLE run_log ADD COLUMN start_seconds REAL NOT NULL DEFAULT 0;
ALTER TABLE run_log ADD COLUMN recorded_at_us INTEGER;
ALTER TABLE run_log ADD COLUMN step INTEGER;

-- A trial has a run for each window of its clip, so it is the run that names its item.
ALTER TABLE run_log ADD COLUMN study_id INTEGER REFERENCES studies;
ALTER TABLE run_log ADD COLUMN position INTEGER;
UPDATE run_log SET study_id = i.study_id, position = i.position
FROM study_items i WHERE i.run_id = run_log.id;
CREATE INDEX runs_of_items ON run_log (study_id, position) WHERE study_id IS NOT NULL;

CREATE TABLE run_saturations (
    run_id INTEGER NOT NULL REFERENCES run_log,
    position INTEGER NOT NULL,
    tensor TEXT NOT NULL,
    region_index INTEGER,
    saturated_values INTEGER NOT NULL,
    noise REAL,
    PRIMARY KEY (run_id, position)
) WITHOUT ROWID;

ALTER TABLE studies ADD COLUMN windows TEXT;
ALTER TABLE studies ADD COLUMN score_heading TEXT;
ALTER TABLE studies ADD COLUMN subset TEXT;
ALTER TABLE studies ADD COLUMN miss_weight REAL;
UPDATE studies SET windows = 'first', miss_weight = 1.9 WHERE kind = 'evaluation';

CREATE TABLE study_tandem_costs (
    study_id INTEGER NOT NULL REFERENCES studies,
    attack TEXT NOT NULL,
    codec TEXT NOT NULL,
    floor_cost REAL, miss_cost REAL, false_alarm_cost REAL,
    PRIMARY KEY (study_id, attack, codec)
) WITHOUT ROWID;

ALTER TABLE study_items ADD COLUMN input_digest TEXT;
ALTER TABLE study_items ADD COLUMN codec TEXT;
ALTER TABLE study_items ADD COLUMN subset TEXT;
ALTER TABLE study_items ADD COLUMN class INTEGER;
ALTER TABLE study_items ADD COLUMN predicted INTEGER;
ALTER TABLE study_items ADD COLUMN rank INTEGER;
ALTER TABLE study_items ADD COLUMN float_predicted INTEGER;
ALTER TABLE study_items ADD COLUMN float_rank INTEGER;
