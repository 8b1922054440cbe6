// The union of a mask's copies at every multiple of `step` up to `span`, found by doubling.
module smear #(
    parameter int WIDTH = 64,
    parameter int DOUBLINGS = 2  // in each cycle
) (
    input logic clock,
    input logic starts, works,  // the first cycle, and each cycle
    input logic [WIDTH-1:0] seed,
    input logic downwards,
    input logic [9:0] step, span,
    output logic [WIDTH-1:0] mask
);
    typedef logic [$clog2(WIDTH)-1:0] distance_t;

    distance_t reached;

    always_ff @(posedge clock)
        if (works) begin
            automatic logic [WIDTH-1:0] copies = starts ? seed : mask;
            automatic distance_t reach = starts ? 0 : reached;
            for (int i = 0; i < DOUBLINGS; i++) begin
                automatic distance_t left = distance_t'(span - 10'(reach));
                automatic logic [10:0] doubled = 11'(reach) + 11'(step);
                automatic distance_t distance = doubled < 11'(left) ? distance_t'(doubled) : left;
                copies |= downwards ? copies >> distance : copies << distance;
                reach += distance;
            end
            {mask, reached} <= {copies, reach};
        end
endmodule
