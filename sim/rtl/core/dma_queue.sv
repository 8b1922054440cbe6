// One engine's fields, and the transfers that were started with them and have not ended.
module dma_queue
    import core_pkg::*, dma_pkg::*;
(
    input logic clock, reset,
    input logic sets, starts, fill,
    input logic [3:0] field,
    input word_t value,  // for the field
    input word_t source, target,

    output transfer_t transfer,  // the oldest
    input logic ends,
    output logic [$clog2(QUEUE_DEPTH):0] unfinished
);
    localparam int FIELDS = $bits(fields_t) / 32;
    localparam dimension_t ONCE = '{count: 1, default: 0};

    word_t [FIELDS-1:0] fields;
    fields_t started, oldest;
    logic oldest_is_fill;

    always_comb begin
        started = fields;
        started.source += source;
        started.target += target;
    end

    fifo #(.WIDTH($bits(fields_t) + 1), .DEPTH(QUEUE_DEPTH)) queue (
        .push(starts),
        .pop(ends),
        .newest({fill, started}),
        .oldest({oldest_is_fill, oldest}),
        .count(unfinished),
        .*
    );

    function automatic side_t side(logic is_target);
        side_t runs;
        runs.is_empty = oldest.bytes == 0;
        runs.start = is_target ? oldest.target : oldest.source;
        for (int i = 0; i < 3; i++) begin
            dimension_t dimension = oldest.dimensions[i];
            runs.is_empty |= dimension.count == 0;
            runs.counts[i] = dimension.count;
            runs.strides[i] = is_target ? dimension.target_stride : dimension.source_stride;
        end
        return runs;
    endfunction

    always_comb transfer = {oldest_is_fill, oldest.pattern, oldest.bytes, side(0), side(1)};

    always_ff @(posedge clock)
        if (reset) fields <= {{3{ONCE}}, 128'b0};
        else
            for (int i = 0; i < FIELDS; i++)
                if (sets && field == 4'(i)) fields[i] <= value;
endmodule
