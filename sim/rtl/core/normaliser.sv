// Shifts a word left until its top bit is set, and counts how far. Zero has 32 leading zeros.
module normaliser
    import core_pkg::*;
(
    input word_t value,
    output word_t normalised,
    output logic [5:0] zeros
);
    always_comb begin
        normalised = value;
        for (int level = 4; level >= 0; level--) begin
            zeros[level] = value != 0 && normalised >> (32 - 2 ** level) == 0;
            if (zeros[level]) normalised <<= 2 ** level;
        end
        zeros[5] = value == 0;
    end
endmodule
