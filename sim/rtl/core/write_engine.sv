// The DMA engine from OCM to external memory. A transfer ends when memory has answered all its
// bursts. A fill goes the same way as a copy, but asks no bank.
module write_engine
    import core_pkg::*, dma_pkg::*;
(
    input logic clock, reset,
    input logic valid,
    input transfer_t transfer,
    output logic ends,

    output ocm_request_t request,
    input logic granted,
    input line_t line,

    output logic burst_valid,
    input logic burst_ready,
    output burst_t burst,
    output logic beat_valid,
    input logic beat_ready,
    output beat_data_t beat,
    output logic beat_is_last,
    input logic response
);
    localparam int MOST_BURSTS = 255;  // unanswered: more than a start's worth of short runs

    logic started, starts, fetching, requesting, aligning;
    word_t run_bytes;
    side_t source, target;

    assign starts = valid && !started;
    assign run_bytes = transfer.run_bytes;
    assign target = transfer.target;
    assign source = transfer.fill ? transfer.target : transfer.source;

    // From OCM into the buffer.

    logic segment_valid, wants, fetches, arriving, unused_ends_run;
    word_t segment_address;
    length_t unused_bytes;
    run_cutter #(.BOUNDARY(16)) segments (
        .side(source),
        .valid(segment_valid),
        .taken(fetches),
        .address(segment_address),
        .bytes(unused_bytes),
        .ends_run(unused_ends_run),
        .busy(fetching),
        .*
    );

    logic [$clog2(EXTERNAL_LINES):0] buffered;
    logic line_ready;
    line_t oldest;
    fifo #(.WIDTH($bits(line_t)), .DEPTH(EXTERNAL_LINES)) lines (
        .push(arriving),
        .pop(line_ready && buffered != 0),
        .newest(line),
        .count(buffered),
        .*
    );
    assign wants = segment_valid && int'(buffered) + int'(arriving) < EXTERNAL_LINES;
    assign request = '{
        valid: wants && !transfer.fill,
        line: ocm_line_t'(segment_address >> 4),
        default: '0
    };
    assign fetches = transfer.fill ? wants : granted;

    // From the buffer to memory.

    logic [7:0] unanswered;
    logic has_burst, may_ask, ends_run;
    word_t address;

    assign may_ask = unanswered != 8'(MOST_BURSTS);
    assign burst_valid = has_burst && may_ask;
    burst_maker bursts (
        .side(target),
        .valid(has_burst),
        .taken(burst_ready && may_ask),
        .busy(requesting),
        .*
    );

    realigner realigner (
        .fill(transfer.fill),
        .pattern(transfer.pattern),
        .in_valid(buffered != 0),
        .in_ready(line_ready),
        .in_data(oldest),
        .out_valid(beat_valid),
        .out_ready(beat_ready),
        .out(beat),
        .busy(aligning),
        .*
    );
    assign beat_is_last = ends_run || address % 4096 >= 4096 - 16;
    assign ends = started && !fetching && !requesting && !aligning && unanswered == 8'(response);

    always_ff @(posedge clock) begin
        {started, arriving} <= {valid && !ends, fetches};
        unanswered <= unanswered + 8'(burst_valid && burst_ready) - 8'(response);
        if (reset) {started, arriving, unanswered} <= '0;
    end
endmodule
