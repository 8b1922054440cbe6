// The bytes of LRM that two spans have in common.
module span_overlap
    import array_pkg::*;
(
    input span_t one, other,
    output logic [1:0][15:0] lanes
);
    assign lanes = one.lanes & other.lanes &
        {{16{one.row[1] == other.row[1]}}, {16{one.row[0] == other.row[0]}}};
endmodule
