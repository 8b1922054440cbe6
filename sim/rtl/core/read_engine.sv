// The DMA engine from external memory to OCM. A fill goes the same way as a copy: it reads the
// first bytes of external memory for each run, and the pattern takes their place.
module read_engine
    import core_pkg::*, dma_pkg::*;
(
    input logic clock, reset,
    input logic valid,
    input transfer_t transfer,
    output logic ends,

    output logic burst_valid,
    input logic burst_ready,
    output burst_t burst,
    input logic beat_valid,
    output logic beat_ready,
    input line_t beat,

    output ocm_request_t request,
    input logic granted
);
    localparam word_t EXTERNAL_BASE = 32'h40000000;

    logic started, starts, requesting, aligning;
    word_t run_bytes;
    side_t source, target;

    assign starts = valid && !started;
    assign run_bytes = transfer.run_bytes;
    assign target = transfer.target;
    always_comb begin
        source = transfer.source;
        if (transfer.fill) {source.start, source.strides} = {EXTERNAL_BASE, 96'b0};
    end

    burst_maker bursts (
        .side(source),
        .valid(burst_valid),
        .taken(burst_ready),
        .busy(requesting),
        .*
    );

    logic line_valid, has_room, unused_ends_run;
    word_t address;
    beat_data_t line;
    realigner realigner (
        .fill(transfer.fill),
        .pattern(transfer.pattern),
        .in_valid(beat_valid),
        .in_ready(beat_ready),
        .in_data(beat),
        .out_valid(line_valid),
        .out_ready(has_room),
        .out(line),
        .ends_run(unused_ends_run),
        .busy(aligning),
        .*
    );

    logic [$clog2(EXTERNAL_LINES):0] buffered;
    logic [$bits(ocm_request_t)-2:0] oldest;
    fifo #(.WIDTH($bits(oldest)), .DEPTH(EXTERNAL_LINES)) lines (
        .push(line_valid && has_room),
        .pop(granted),
        .newest({ocm_line_t'(address >> 4), line}),
        .count(buffered),
        .*
    );
    assign has_room = int'(buffered) < EXTERNAL_LINES;
    assign request = {buffered != 0, oldest};
    assign ends = started && !requesting && !aligning && int'(buffered) == int'(granted);

    always_ff @(posedge clock) started <= valid && !ends && !reset;
endmodule
