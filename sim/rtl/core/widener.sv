// Extends the element in the low bits of a word to the whole word.
module widener
    import core_pkg::*;
(
    input word_t bits,
    input type_e element,
    output word_t value
);
    always_comb
        case (element)
            I8: value = {{24{bits[7]}}, bits[7:0]};
            U8: value = {24'b0, bits[7:0]};
            I16: value = {{16{bits[15]}}, bits[15:0]};
            U16: value = {16'b0, bits[15:0]};
            default: value = bits;
        endcase
endmodule
