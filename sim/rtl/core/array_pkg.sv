// What the array's control broadcasts to every PE, for each of four stages:
//   issue   the LRM address goes out
//   first   operands are read; the ALU computes and writes
//   second  the multipliers work; a load writes its registers, and a store takes its data
//   third   sums are accumulated, and products rounded and written
package array_pkg;
    import core_pkg::*;
    import isa_pkg::*;
    import pipeline_pkg::*;

    // A result takes up to four cycles from issue until it can leave the store buffer.
    localparam int STORE_SLOTS = 4;
    typedef logic [1:0] slot_t;

    typedef struct packed {
        logic read, write;
        lrm_address_t address;
        length_t bytes;
        slot_t slot;  // of the store buffer, for a write
        logic drain;  // the port is free, and writes this slot
        slot_t drain_slot;
    } lrm_access_t;

    typedef struct packed {
        lrm_access_t access;
        logic per_pe;
        register_t index;
    } issue_stage_t;

    typedef struct packed {
        logic [2:0] registers;  // how many, from `number` on
        register_t number;
        logic to_lrm;
        slot_t slot;
    } destination_t;

    typedef enum logic [2:0] {
        X_A,
        X_BIASED,
        X_RESULT,  // of the multiplication before
        X_QUOTIENT,
        X_FRACTION,
        X_SINE_ANGLE,
        X_COSINE_ANGLE
    } x_source_e;
    typedef enum logic [2:0] {Y_B, Y_RECORD, Y_CONSTANT, Y_X, Y_POWER, Y_FACTOR} y_source_e;
    typedef enum logic [1:0] {SCALE_GIVEN, SCALE_RECORD, SCALE_EXP, SCALE_LOG} scale_e;
    typedef enum logic [1:0] {HALF_UP, HALF_TO_EVEN, DOWN} rounding_e;

    // One use of the multiplier: round((x * y + addend) / 2^shift) + offset.
    typedef struct packed {
        logic enable;
        x_source_e x;
        y_source_e y;
        logic keep_power, keep_factor;  // keep x, as a later y
        logic [32:0] constant;
        logic [71:0] addend;
        word_t negative_flips;  // these bits of it, where a series' argument is negative
        scale_e scale;  // where the shift and the offset come from
        logic [5:0] shift;
        rounding_e rounding;
    } multiply_t;

    typedef struct packed {
        logic wraps;
        word_t low, high;
    } bounds_t;

    typedef struct packed {
        logic enable;
        opcode_e opcode;
        register_t a, b;
        logic a_in_lrm, b_in_lrm, b_is_common;
        type_e lrm_type;
        quad_t common;  // from a scalar register, the instruction or the bus
        logic [15:0] b_lanes;  // those of a MAC's b that are within its run
        logic stages;  // a MAC's operands, or the data of a load or store
        logic predicated, sets_predicate;
        multiply_t multiply;
        divider_step_e divider;
        logic [4:0] divider_shift;
        destination_t destination;
    } first_stage_t;

    typedef enum logic [1:0] {FROM_ZERO, FROM_REGISTER, FROM_SUM} start_e;

    typedef struct packed {
        logic enable;
        type_e a_type, b_type;
        start_e start;
    } mac_t;

    typedef struct packed {
        mac_t mac;
        register_t accumulator;
        type_e load_type;
        destination_t destination;
    } second_stage_t;

    typedef struct packed {
        logic from_mac;
        bounds_t bounds;
        destination_t destination;
        logic superseded;  // a later instruction has already written the register
    } third_stage_t;

    // What a DMA lane moves in a cycle: up to four bytes of one PE's LRM.
    typedef struct packed {
        logic valid;
        lrm_address_t address;
        logic [2:0] bytes;
    } piece_t;

    typedef struct packed {
        piece_t piece;
        logic [4:0] column;
    } lane_piece_t;

    // LRM is an even and an odd half, of 16-byte rows. Any access is within one row of each.
    typedef struct packed {
        logic [1:0][9:0] row;
        logic [1:0][15:0] lanes;
    } span_t;
endpackage
