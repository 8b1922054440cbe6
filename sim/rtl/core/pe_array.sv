// The grid of PEs, with its neighbour links, a DMA lane each way for every row, and the tree
// through which the control core reads a register or the predicates.
module pe_array
    import core_pkg::*, array_pkg::*;
#(
    parameter int ROWS = 8,
    parameter int COLUMNS = 8,
    parameter int LRM_BYTES = 4096
) (
    input logic clock, reset,

    input issue_stage_t issue_stage,
    input first_stage_t first,
    input second_stage_t second,
    input third_stage_t third,

    // In the cycle of issue, which PE vread wants, or that it is vany. Three cycles later, the
    // answer.
    input logic [9:0] wanted_pe,
    input logic wants_any,
    output word_t answer,

    input lane_piece_t loads[ROWS], stores[ROWS],
    input word_t load_data[ROWS],
    output word_t store_data[ROWS]  // in the next cycle
);
    word_t links[ROWS][COLUMNS];
    word_t row_answers[ROWS];
    logic [9:0] asked_pe;
    logic asked_any;

    for (genvar row = 0; row < ROWS; row++) begin : g_row
        logic [COLUMNS-1:0] predicates;
        word_t pieces[COLUMNS];

        for (genvar column = 0; column < COLUMNS; column++) begin : g_column
            function automatic piece_t own(lane_piece_t lane);
                return lane.column == column ? lane.piece : '0;
            endfunction

            pe #(.LRM_BYTES(LRM_BYTES)) pe (
                .number(10'(row * COLUMNS + column)),
                .a(links[row][column]),
                .north(row == 0 ? 0 : links[(row+ROWS-1)%ROWS][column]),
                .south(row == ROWS - 1 ? 0 : links[(row+1)%ROWS][column]),
                .west(column == 0 ? 0 : links[row][(column+COLUMNS-1)%COLUMNS]),
                .east(column == COLUMNS - 1 ? 0 : links[row][(column+1)%COLUMNS]),
                .predicate(predicates[column]),
                .load(own(loads[row])),
                .store(own(stores[row])),
                .load_data(load_data[row]),
                .store_data(pieces[column]),
                .*
            );
        end

        // A PE that is not asked gives zero.
        word_t row_answer;
        always_comb begin
            {store_data[row], row_answer} = '0;
            for (int column = 0; column < COLUMNS; column++) begin
                store_data[row] |= pieces[column];
                row_answer |= asked_pe == 10'(row * COLUMNS + column) ? links[row][column] : 0;
            end
        end
        always_ff @(posedge clock)
            row_answers[row] <= asked_any ? word_t'(predicates != 0) : row_answer;
    end

    always_ff @(posedge clock) begin
        automatic word_t all_rows = 0;
        for (int row = 0; row < ROWS; row++) all_rows |= row_answers[row];
        {asked_pe, asked_any, answer} <= {wanted_pe, wants_any, all_rows};
    end
endmodule
