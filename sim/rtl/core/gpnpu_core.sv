// One whole core. Its seven stages are: next address, fetch, decode, issue, and the PEs' three.
// The control core executes in the issue stage. docs/rtl.md is the map.
module gpnpu_core
    import core_pkg::*, isa_pkg::*, pipeline_pkg::*, array_pkg::*, dma_pkg::*;
#(
    parameter int ROWS = 8,
    parameter int COLUMNS = 8,
    parameter int LRM_BYTES = 4096,
    parameter int OCM_BYTES = 4 * 1024 * 1024,
    parameter int ICACHE_BYTES = 256 * 1024,
    parameter int ICACHE_LINE_BYTES = 4096
) (
    input logic clock, reset,
    input logic warm,  // the reset starts a stream's next step, and leaves the cache as it is
    input word_t entry, core_number,

    // The host and the other cores. A trap, like an exit, stops the core.
    output logic calls, traps,
    output word_t call_number,
    output word_t [2:0] call_arguments,
    output logic at_barrier,
    input logic barrier_release,
    output stall_e stall,

    // External memory. AxUSER says whether a burst ends a run, and how many bytes of it are wanted.
    output logic arvalid, arid, awvalid,
    input logic arready, awready,
    output word_t araddr, awaddr,
    output logic [7:0] arlen, awlen,
    output logic [2:0] arsize, awsize,
    output logic [1:0] arburst, awburst,
    output logic [13:0] aruser, awuser,
    input logic rvalid, rid,
    output logic rready,
    input line_t rdata,
    output logic wvalid, wlast,
    input logic wready,
    output line_t wdata,
    output logic [15:0] wstrb,
    input logic bvalid,
    output logic bready
);
    localparam int BANKS = 2 * ROWS;
    localparam word_t CALL_EXIT = 93;

    // OCM's ports, in the order of their priority.
    localparam int BUS_PORT = 0, SCALAR_PORTS = 1, READ_PORT = 3, WRITE_PORT = 4, LOAD_PORTS = 5;
    localparam int STORE_PORTS = LOAD_PORTS + ROWS, PORTS = STORE_PORTS + ROWS;

    // From fetch to issue.

    logic decoded_valid, decoded_skips, takes, refilled;
    instruction_t decoded;
    scalar_op_t scalar_op;
    array_op_t array_op;
    dma_op_t dma_op;
    registers_used_t used;
    place_t decoded_place, place;
    stall_e decoded_stall, count_stall, scalar_stall, dma_stall;
    register_t count_register;
    word_t count_value, jump_target;
    logic valid, skips, issues, active, is_last, jumps, exits;
    beat_t beat;
    logic registers_pending, lrm_pending, bus_ready, bank_taken;
    logic refill_valid, refill_ready, refill_beat_valid;
    burst_t refill_burst;

    front_end #(.ICACHE_BYTES(ICACHE_BYTES), .ICACHE_LINE_BYTES(ICACHE_LINE_BYTES)) front_end (
        .taken(takes),
        .valid(decoded_valid),
        .stall(decoded_stall),
        .instruction(decoded),
        .place(decoded_place),
        .skips(decoded_skips),
        .turn_valid(valid),
        .turn(place),
        .burst_valid(refill_valid),
        .burst_ready(refill_ready),
        .burst(refill_burst),
        .beat_valid(refill_beat_valid),
        .beat(rdata),
        .*
    );

    issue issue (
        .array_result_pending(registers_pending || lrm_pending),
        .exits(exits || traps),
        .*
    );
    scoreboard scoreboard (.finishes(active && is_last), .pending(registers_pending), .*);

    opcode_e opcode;
    assign opcode = scalar_op.opcode;
    assign exits = opcode == OP_ECALL && call_number == CALL_EXIT;
    assign calls = issues && opcode == OP_ECALL;
    assign traps = issues && opcode inside {OP_EBREAK, OP_ILLEGAL};

    // The control core.

    word_t a, b, sum, loaded, from_array;
    scalar_core scalar_core (.op(scalar_op), .pc(place.lookup.pc), .stall(scalar_stall), .*);

    logic bus_will_request;
    ocm_line_t bus_next_line;
    ocm_request_t scalar_requests[2];
    line_t scalar_lines[2];
    scalar_memory #(.BANKS(BANKS)) scalar_memory (
        .accesses(scalar_op.unit inside {SCALAR_LOAD, SCALAR_STORE}),
        .address(ocm_address_t'(sum)),
        .value(b),
        .requests(scalar_requests),
        .lines(scalar_lines),
        .*
    );

    // The array.

    issue_stage_t issue_stage;
    first_stage_t first;
    second_stage_t second;
    third_stage_t third;
    line_t bus_data;
    length_t bus_bytes;
    array_control array_control (.op(array_op), .scalar_a(a), .scalar_b(b), .scalar_sum(sum), .*);

    lane_piece_t loads[ROWS], stores[ROWS];
    word_t load_data[ROWS], store_data[ROWS];
    pe_array #(.ROWS(ROWS), .COLUMNS(COLUMNS), .LRM_BYTES(LRM_BYTES)) array (
        .wanted_pe(10'(b)),
        .wants_any(opcode == OP_VANY),
        .answer(from_array),
        .*
    );

    // OCM and the bus.

    ocm_request_t requests[PORTS], served[BANKS], load_requests[ROWS], store_requests[ROWS];
    logic [PORTS-1:0] granted;
    line_t lines[PORTS], load_lines[ROWS];
    ocm #(.BYTES(OCM_BYTES), .BANKS(BANKS), .PORTS(PORTS)) ocm (.*);

    // The bus and the control core are never refused.
    logic unused_grants;
    assign unused_grants = |granted[READ_PORT-1:0];

    for (genvar i = 0; i < 2; i++) begin : g_scalar_port
        assign requests[SCALAR_PORTS+i] = scalar_requests[i];
        assign scalar_lines[i] = lines[SCALAR_PORTS+i];
    end
    for (genvar row = 0; row < ROWS; row++) begin : g_lane_port
        assign requests[LOAD_PORTS+row] = load_requests[row];
        assign requests[STORE_PORTS+row] = store_requests[row];
        assign load_lines[row] = lines[LOAD_PORTS+row];
    end

    bus #(.BANKS(BANKS)) bus (
        .seek(issues && opcode == OP_BUS_SEEK),
        .address(ocm_address_t'(sum)),
        .consumed(bus_bytes),
        .ready(bus_ready),
        .data(bus_data),
        .request(requests[BUS_PORT]),
        .line(lines[BUS_PORT]),
        .will_request(bus_will_request),
        .next_line(bus_next_line),
        .*
    );

    // DMA.

    logic [3:0] dma_busy, dma_ends;
    transfer_t transfers[4];
    dma_control dma_control (.op(dma_op), .stall(dma_stall), .busy(dma_busy), .ends(dma_ends), .*);

    load_engine #(.ROWS(ROWS), .COLUMNS(COLUMNS)) load_engine (
        .valid(dma_busy[LOAD]),
        .transfer(transfers[LOAD]),
        .ends(dma_ends[LOAD]),
        .requests(load_requests),
        .granted(granted[LOAD_PORTS+:ROWS]),
        .lines(load_lines),
        .pieces(loads),
        .data(load_data),
        .*
    );

    store_engine #(.ROWS(ROWS), .COLUMNS(COLUMNS)) store_engine (
        .valid(dma_busy[STORE]),
        .transfer(transfers[STORE]),
        .ends(dma_ends[STORE]),
        .requests(store_requests),
        .granted(granted[STORE_PORTS+:ROWS]),
        .pieces(stores),
        .data(store_data),
        .*
    );

    logic read_valid, read_ready, read_beat_valid, read_beat_ready;
    burst_t read_burst, write_burst;
    read_engine read_engine (
        .valid(dma_busy[READ]),
        .transfer(transfers[READ]),
        .ends(dma_ends[READ]),
        .burst_valid(read_valid),
        .burst_ready(read_ready),
        .burst(read_burst),
        .beat_valid(read_beat_valid),
        .beat_ready(read_beat_ready),
        .beat(rdata),
        .request(requests[READ_PORT]),
        .granted(granted[READ_PORT]),
        .*
    );

    write_engine write_engine (
        .valid(dma_busy[WRITE]),
        .transfer(transfers[WRITE]),
        .ends(dma_ends[WRITE]),
        .request(requests[WRITE_PORT]),
        .granted(granted[WRITE_PORT]),
        .line(lines[WRITE_PORT]),
        .burst_valid(awvalid),
        .burst_ready(awready),
        .burst(write_burst),
        .beat_valid(wvalid),
        .beat_ready(wready),
        .beat({wstrb, wdata}),
        .beat_is_last(wlast),
        .response(bvalid),
        .*
    );

    axi_port axi_port (.*);
endmodule
