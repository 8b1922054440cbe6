// Which of the PEs' registers have a result on its way. All PEs keep step, so one serves them all.
module scoreboard
    import core_pkg::*, pipeline_pkg::*;
(
    input logic clock, reset,
    input registers_used_t used,
    input logic finishes,  // the instruction's last beat
    output logic pending
);
    // due[n] is written n cycles after this one. What is due now is in time for the first stage of
    // an instruction that issues now, but not for its address.
    word_t due[3];
    word_t from_mac, late, written;

    assign late = due[1] | due[2];
    assign pending = (used.reads & late) != 0 || (used.index & (late | due[0])) != 0 ||
        (used.accumulator & late & ~from_mac) != 0;
    assign written = finishes ? used.writes : 0;

    always_ff @(posedge clock) begin
        due[0] <= due[1] & ~written | (used.latency == 1 ? written : 0);
        due[1] <= due[2] & ~written | (used.latency == 2 ? written : 0);
        due[2] <= used.latency == 3 ? written : 0;
        from_mac <= from_mac & ~written | (used.is_mac ? written : 0);
        if (reset) due <= '{default: 0};
    end
endmodule
