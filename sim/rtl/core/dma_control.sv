// The four engines' queues, as instructions see them: setting, starting and waiting.
module dma_control
    import core_pkg::*, pipeline_pkg::*, dma_pkg::*;
(
    input logic clock, reset,
    input logic issues,
    input dma_op_t op,
    input logic exits,  // which waits for everything
    input word_t a, b, sum,
    output stall_e stall,

    output logic [3:0] busy,
    output transfer_t transfers[4],
    input logic [3:0] ends
);
    logic [3:0] awaited;

    for (genvar engine = 0; engine < 4; engine++) begin : g_engine
        logic named;
        logic [$clog2(QUEUE_DEPTH):0] unfinished;

        dma_queue queue (
            .sets(issues && named && op.sets),
            .starts(issues && named && op.starts),
            .fill(op.fills),
            .field(op.number[3:0]),
            .value(sum),
            .source(a),
            .target(b),
            .transfer(transfers[engine]),
            .ends(ends[engine]),
            .*
        );

        assign named = op.engine == engine;
        assign busy[engine] = unfinished != 0;
        assign awaited[engine] = exits && busy[engine] ||
            named && op.starts && int'(unfinished) == QUEUE_DEPTH ||
            named && op.waits && 8'(unfinished) > op.number;
    end

    assign stall = awaited[LOAD] || awaited[STORE] ? STALL_ARRAY_DMA :
                   awaited[READ] || awaited[WRITE] ? STALL_EXTERNAL_DMA : STALL_NONE;
endmodule
