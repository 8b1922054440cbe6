// The core as the harness sees it: with a register on each input, so that Verilator evaluates it
// once a cycle, and with what the commit log needs brought out. This is not for synthesis.
module probe
    import core_pkg::*, pipeline_pkg::*, array_pkg::*;
#(
    parameter int ROWS = 8,
    parameter int COLUMNS = 8,
    parameter int LRM_BYTES = 4096,
    parameter int OCM_BYTES = 4 * 1024 * 1024
) (
    input logic clock, reset, warm,
    input word_t entry,

    // For the next cycle.
    input logic next_logs, next_barrier_release, next_rvalid, next_rid, next_wready, next_bvalid,
    input line_t next_rdata,

    output logic calls, traps, at_barrier,
    output word_t call_number,
    output word_t [2:0] call_arguments,
    output stall_e stall,

    output logic arvalid, arid, awvalid, rready, wvalid, wlast, bready,
    output word_t araddr, awaddr,
    output logic [7:0] arlen, awlen,
    output logic [2:0] arsize, awsize,
    output logic [1:0] arburst, awburst,
    output logic [13:0] aruser, awuser,
    output line_t wdata,
    output logic [15:0] wstrb,

    output logic has_turn, issues, refilled,
    output word_t pc,
    output logic [3:0] transfers_end,

    // The control core's writes, by the cycles since their instruction's beat. x0 stands for none.
    output register_t x_numbers[4],
    output word_t x_values[4],
    output word_t stored_lanes,  // of two lines
    output ocm_line_t stored_line,
    output line_t stored_data,

    // The PEs' writes: a slot of the store buffer is given out, and each stage has a destination.
    output logic claims_slot, sets_predicate,
    output slot_t claimed_slot,
    output length_t claimed_bytes,
    output logic [2:0] register_counts[3],
    output register_t register_numbers[3],
    output logic to_lrm[3],
    output slot_t slots[3],
    output lrm_address_t pe_addresses[ROWS*COLUMNS],
    output logic [3:0] pe_flags[ROWS*COLUMNS],  // enabled in each stage, and the predicate
    output word_t pe_values[ROWS*COLUMNS][3][4]
);
    logic logs, barrier_release, rvalid, rid, wready, bvalid;
    line_t rdata;

    always_ff @(posedge clock) begin
        {logs, barrier_release} <= {next_logs, next_barrier_release};
        {wready, bvalid} <= {next_wready, next_bvalid};
        {rvalid, rid, rdata} <= {next_rvalid, next_rid, next_rdata};
    end

    gpnpu_core #(
        .ROWS(ROWS),
        .COLUMNS(COLUMNS),
        .LRM_BYTES(LRM_BYTES),
        .OCM_BYTES(OCM_BYTES)
    ) core (
        .core_number(0),
        .arready(1'b1),
        .awready(1'b1),
        .*
    );

    assign {has_turn, issues, refilled} = {core.valid, core.issues, core.refilled};
    assign pc = core.place.lookup.pc;
    assign transfers_end = core.dma_ends;

    assign x_numbers = '{
        core.scalar_core.writes_now ? core.scalar_op.rd : 0,
        0,
        core.scalar_core.late[2].unit == SCALAR_MULTIPLY ? core.scalar_core.late[2].rd : 0,
        core.scalar_core.late[3].rd
    };
    assign x_values =
        '{core.scalar_core.value_now, 0, core.scalar_core.product_word, core.scalar_core.fetched};

    for (genvar i = 0; i < 2; i++) begin : g_line
        assign stored_lanes[16*i+:16] =
            core.scalar_requests[i].valid ? core.scalar_requests[i].write : 0;
    end
    assign stored_line = core.scalar_requests[0].line;
    assign stored_data = core.scalar_requests[0].data;

    assign claims_slot = core.issue_stage.access.write;
    assign claimed_slot = core.issue_stage.access.slot;
    assign claimed_bytes = core.issue_stage.access.bytes;
    assign sets_predicate = core.first.sets_predicate;
    for (genvar stage = 0; stage < 3; stage++) begin : g_stage
        assign {register_counts[stage], register_numbers[stage], to_lrm[stage], slots[stage]} =
            stage == 0 ? core.first.destination :
            stage == 1 ? core.second.destination : core.third.destination;
    end

    for (genvar row = 0; row < ROWS; row++) begin : g_row
        for (genvar column = 0; column < COLUMNS; column++) begin : g_column
            localparam int PE = row * COLUMNS + column;
`define PE core.array.g_row[row].g_column[column].pe
            always_latch
                if (logs) begin
                    pe_addresses[PE] = `PE.access.address;
                    pe_flags[PE] =
                        {`PE.predicate, `PE.third_enabled, `PE.second_enabled, `PE.first_enabled};
                    pe_values[PE][0][0] = `PE.first_value;
                    for (int i = 0; i < 4; i++) pe_values[PE][1][i] = `PE.second_values[i];
                    pe_values[PE][2][0] = `PE.third_value;
                end
`undef PE
        end
    end
endmodule
