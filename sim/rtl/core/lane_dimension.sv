// One dimension of a lane's walk. From the start of a block it gives the start of each inner block
// that has a run in the lane's row, one a cycle. The first stage finds how many strides away that
// is, and the second adds them.
module lane_dimension
    import core_pkg::*, dma_pkg::*;
#(
    parameter int PES = 64
) (
    input logic clock, reset,
    input stride_t stride,
    input logic [PES-1:0] steps,  // the distances to which the dimension steps
    input logic [PES-1:0] reaches,  // the PEs from which an inner block reaches the row

    input logic block_valid,
    output logic block_ready,
    input run_t block,

    output logic inner_valid,
    input logic inner_ready,
    output run_t inner,
    output logic busy
);
    typedef logic [$clog2(PES)-1:0] pe_t;

    function automatic logic [PES-1:0] mirrored(logic [PES-1:0] bits);
        logic [PES-1:0] image;
        for (int i = 0; i < PES; i++) image[i] = bits[PES-1-i];
        return image;
    endfunction

    function automatic pe_t lowest(logic [PES-1:0] bits);
        logic [PES-1:0] alone = bits & -bits;
        pe_t place = 0;
        for (int i = 0; i < PES; i++) place |= alone[i] ? pe_t'(i) : 0;
        return place;
    endfunction

    // The first stage.
    run_t start;
    logic [PES-1:0] distances;  // that are still to be given
    word_t repeats;  // left, of a dimension that stays on one PE
    logic is_first;

    // The second.
    run_t previous;
    pe_t index, previous_index;

    logic stays, has_next, is_last, moves_on;
    assign stays = stride.pe_step == 0;
    assign has_next = distances != 0;
    assign is_last = stays ? repeats == 1 : (distances & distances - 1) == 0;
    assign moves_on = has_next && (!inner_valid || inner_ready);
    assign block_ready = !has_next || (moves_on && is_last);
    assign busy = has_next || inner_valid;

    pe_t taken;
    assign taken = index - previous_index;
    assign inner = '{
        pe: previous.pe,
        lrm: previous.lrm + lrm_address_t'(taken) * stride.lrm_stride,
        ocm: previous.ocm + ocm_address_t'(taken) * stride.ocm_stride
    };

    always_ff @(posedge clock) begin
        if (inner_ready) inner_valid <= 0;
        if (moves_on) begin
            automatic pe_t distance = lowest(distances);
            automatic pe_t pe = pe_t'(start.pe);
            inner_valid <= 1;
            previous <= is_first ? start : inner;
            previous.pe <= 10'(pe_t'(stride.descends ? pe - distance : pe + distance));
            previous_index <= is_first || stays ? 0 : index;
            index <= stays ? pe_t'(!is_first) : distance / pe_t'(stride.pe_step);
            if (!stays || is_last) distances <= distances & distances - 1;
            {is_first, repeats} <= {1'b0, repeats - 32'd1};
        end
        if (block_valid && block_ready) begin
            automatic pe_t pe = pe_t'(block.pe);
            {start, is_first, repeats} <= {block, 1'b1, stride.count};
            distances <= steps &
                (stride.descends ? mirrored(reaches) >> pe_t'(PES - 1) - pe : reaches >> pe);
        end
        if (reset) {distances, inner_valid} <= '0;
    end
endmodule
