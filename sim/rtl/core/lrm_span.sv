// Where up to 16 bytes lie in LRM's two halves.
module lrm_span
    import core_pkg::*, array_pkg::*;
(
    input lrm_address_t address,
    input length_t bytes,
    output span_t span
);
    word_t lanes;
    assign lanes = ~(32'hffffffff << bytes) << address[3:0];
    assign span = '{
        row: {address[14:5], address[14:5] + 10'(address[4])},
        lanes: address[4] ? {lanes[15:0], lanes[31:16]} : lanes
    };
endmodule
