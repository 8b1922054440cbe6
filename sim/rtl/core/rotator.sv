// Rotates a line by whole bytes, so that byte `first` becomes byte 0. Memories keep the byte at
// address A in lane A mod 16, so this takes bytes from their lanes, or with -A puts them there.
module rotator
    import core_pkg::*;
#(
    parameter int BYTES = 16  // that are wanted
) (
    input line_t line,
    input logic [3:0] first,
    output logic [8*BYTES-1:0] rotated
);
    logic [63:0] low, high;
    logic [5:0] shift;
    assign low = first[3] ? line[15:8] : line[7:0];
    assign high = first[3] ? line[7:0] : line[15:8];
    assign shift = {first[2:0], 3'b0};
    assign rotated =
        (8 * BYTES)'({high >> shift | low << 1 << ~shift, low >> shift | high << 1 << ~shift});
endmodule
