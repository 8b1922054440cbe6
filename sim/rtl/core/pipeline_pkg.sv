// An instruction on its way from fetch to issue. Each unit gets its own part of the decoded form.
package pipeline_pkg;
    import core_pkg::*;
    import isa_pkg::*;

    typedef struct packed {
        logic running;
        word_t start, finish;
        logic [30:0] rounds;  // left, with the present one
    } loop_t;

    typedef struct packed {loop_t outer, inner;} loops_t;

    // How the cache answered for each of an instruction's two words, which may be in two lines.
    typedef struct packed {
        word_t pc;
        logic is_long;
        logic [1:0] missed, way;
    } lookup_t;

    // With the loops as they stood, so that fetch can start again from this instruction.
    typedef struct packed {
        lookup_t lookup;
        loops_t loops;
    } place_t;

    typedef enum logic [2:0] {
        SCALAR_ALU,
        SCALAR_MULTIPLY,
        SCALAR_DIVIDE,
        SCALAR_LOAD,
        SCALAR_STORE,
        SCALAR_FROM_ARRAY
    } scalar_unit_e;

    // Every instruction has a scalar part, if only to add its address. x0 stands for no register.
    typedef struct packed {
        opcode_e opcode;
        scalar_unit_e unit;
        register_t rd, rs1, rs2;
        logic b_is_immediate;
        word_t immediate;
    } scalar_op_t;

    typedef enum logic [2:0] {
        ARRAY_NONE,
        ARRAY_ALU,
        ARRAY_MULTIPLY,
        ARRAY_DIVIDE,
        ARRAY_FUNCTION,
        ARRAY_MAC,
        ARRAY_MOVE  // between registers and LRM
    } array_unit_e;

    typedef enum logic [2:0] {B_REGISTER, B_SCALAR, B_IMMEDIATE, B_LRM, B_BUS} source_e;

    typedef struct packed {
        logic read, write;
        logic steps;  // the address is the base register, which the offset is then added to
        logic per_pe;
        register_t index;
    } lrm_operand_t;

    typedef struct packed {
        opcode_e opcode;
        array_unit_e unit;
        register_t d, a, b;
        source_e b_source;
        type_e lrm_type;  // also that of a MAC's a, wherever it lies
        type_e b_type;
        lrm_operand_t lrm;
        logic [11:0] count;
        logic [5:0] shift;
        logic predicated;
    } array_op_t;

    typedef struct packed {
        logic sets, starts, fills, waits;
        logic [1:0] engine;
        logic [7:0] number;  // of the field to set, or of the transfers that may be unfinished
    } dma_op_t;

    // The PEs' registers that an instruction touches, a bit for each.
    typedef struct packed {
        word_t reads, writes;
        word_t index;  // read a stage early
        word_t accumulator;
        logic is_mac;
        logic [1:0] latency;
    } registers_used_t;

    // An instruction holds the pipeline for one beat or more.
    typedef logic [9:0] beat_t;

    typedef struct packed {
        scalar_op_t scalar;
        array_op_t array;
        dma_op_t dma;
        registers_used_t used;
        beat_t last_beat;
    } instruction_t;

    // From an instruction's last beat.
    function automatic logic [1:0] latency_of(array_unit_e unit);
        return unit inside {ARRAY_MAC, ARRAY_MULTIPLY} ? 3 : unit == ARRAY_MOVE ? 2 : 1;
    endfunction

    function automatic logic requantises(opcode_e opcode);
        return opcode inside {OP_VRQ, OP_VRQ_WIDE, OP_VRQ_EVEN, OP_VRQ_WIDE_EVEN};
    endfunction

    // A beat of a MAC takes 2^this elements: 16, halved for each operand of 16 bits.
    function automatic logic [2:0] elements_shift(type_e a, type_e b);
        return 4 - 3'(is_wide(a)) - 3'(is_wide(b));
    endfunction

    // A divider's steps. Only the logarithm, which divides on its way, needs to normalise.
    typedef enum logic [2:0] {
        DIVIDER_IDLE,
        DIVIDER_CAPTURE,
        DIVIDER_NORMALISE,
        DIVIDER_MAGNITUDES,
        DIVIDER_ALIGN,
        DIVIDER_ITERATE,
        DIVIDER_FINISH
    } divider_step_e;

    localparam int DIVIDER_BITS = 3;  // of the quotient, in each iteration
    localparam int DIVIDER_ITERATIONS = 33 / DIVIDER_BITS;
    // Three steps before the iterations and one after, and then a beat to write the result.
    localparam int DIVIDE_BEATS = DIVIDER_ITERATIONS + 5;

    function automatic divider_step_e divider_step(beat_t beat, logic normalises);
        beat_t later = beat - beat_t'(normalises);
        if (beat == 0) return DIVIDER_CAPTURE;
        if (later == 0) return DIVIDER_NORMALISE;
        if (later == 1) return DIVIDER_MAGNITUDES;
        if (later == 2) return DIVIDER_ALIGN;
        if (later < beat_t'(3 + DIVIDER_ITERATIONS)) return DIVIDER_ITERATE;
        return later == beat_t'(3 + DIVIDER_ITERATIONS) ? DIVIDER_FINISH : DIVIDER_IDLE;
    endfunction
endpackage
