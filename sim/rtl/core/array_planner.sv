// Starts an array transfer. Each lane must find its own row's runs, one a cycle, however they are
// mixed with those of other rows. So for each dimension this works out which PEs it steps to, and
// from which PEs the dimensions inside it reach a row. That takes half of the sixteen cycles of a
// start; the rest is the way down a lane.
module array_planner
    import core_pkg::*, dma_pkg::*;
#(
    parameter int PES = 64,
    parameter int COLUMNS = 8
) (
    input logic clock, reset,
    input logic valid,
    input side_t lrm, ocm,
    input logic lanes_finish,  // none has work for the next cycle
    output logic ends,

    output logic launches,
    output run_t first_run,
    output stride_t strides[3],
    output logic [PES-1:0] steps[3],  // by distance
    output logic [2*PES-1:0] reaches[3]  // by PE, with a row's first at bit PES
);
    // One cycle parts the strides, and three go to each of the two inner dimensions.
    localparam int SMEAR_CYCLES = 3;
    localparam int LAUNCH_CYCLE = 1 + 2 * SMEAR_CYCLES;
    // Two cycles for each dimension, one to cut a run, and one in which a memory answers. Only
    // after them does it show that the lanes had nothing to do.
    localparam int SETTLED_CYCLE = LAUNCH_CYCLE + 8;
    localparam int DOUBLINGS = ($clog2(PES) + SMEAR_CYCLES - 1) / SMEAR_CYCLES;

    logic [3:0] cycle;
    logic [9:0] spans[3];  // in PEs

    assign launches = cycle == 4'(LAUNCH_CYCLE) && !(lrm.is_empty || ocm.is_empty);
    assign ends = cycle == 4'(SETTLED_CYCLE) && lanes_finish;
    assign first_run = {10'(lrm.start >> 16), lrm_address_t'(lrm.start), ocm_address_t'(ocm.start)};

    always_ff @(posedge clock)
        if (reset || ends) cycle <= 0;
        else if (valid && cycle != 4'(SETTLED_CYCLE)) cycle <= cycle + 1;

    function automatic logic within_smear(int first_cycle);
        return int'(cycle) >= first_cycle && int'(cycle) < first_cycle + SMEAR_CYCLES;
    endfunction

    assign reaches[0] = (2 * PES)'({COLUMNS{1'b1}}) << PES;

    for (genvar i = 0; i < 3; i++) begin : g_dimension
        // The low half of a stride is a signed step within LRM, and the rest moves between PEs.
        always_ff @(posedge clock)
            if (valid && cycle == 0) begin
                automatic logic [10:0] pes = 11'(lrm.strides[i] >> 16) + 11'(lrm.strides[i][15]);
                automatic logic [9:0] step = lrm.counts[i] == 1 ? 0 : 10'(pes[10] ? -pes : pes);
                strides[i] <= '{
                    count: ocm.counts[i],
                    descends: pes[10],
                    pe_step: step,
                    lrm_stride: lrm_address_t'(lrm.strides[i]),
                    ocm_stride: ocm_address_t'(ocm.strides[i])
                };
                spans[i] <= step * 10'(lrm.counts[i] - 1);
            end

        smear #(.WIDTH(PES), .DOUBLINGS(DOUBLINGS)) stepped (
            .clock,
            .starts(cycle == 1),
            .works(within_smear(1)),
            .seed(PES'(1)),
            .downwards(1'b0),
            .step(strides[i].pe_step),
            .span(spans[i]),
            .mask(steps[i])
        );

        if (i < 2) begin : g_inner
            smear #(.WIDTH(2 * PES), .DOUBLINGS(DOUBLINGS)) reaching (
                .clock,
                .starts(int'(cycle) == 1 + i * SMEAR_CYCLES),
                .works(within_smear(1 + i * SMEAR_CYCLES)),
                .seed(reaches[i]),
                .downwards(!strides[i].descends),
                .step(strides[i].pe_step),
                .span(spans[i]),
                .mask(reaches[i+1])
            );
        end
    end
endmodule
