// The instruction cache: two ways, each of four word-wide SRAMs, so that a read gives the eight
// bytes at any word and a refill writes a whole beat. Only instructions whose turn has come start a
// refill or count as a use, so the wrong side of a branch leaves no trace.
module icache
    import core_pkg::*, pipeline_pkg::*, dma_pkg::*;
#(
    parameter int BYTES = 256 * 1024,
    parameter int LINE_BYTES = 4096  // at most this, which is one burst
) (
    input logic clock, reset, warm,

    input logic read,
    input word_t next_pc,
    input word_t pc,  // what next_pc was at the last read
    output logic [63:0] bits,
    output lookup_t lookup,

    input logic turn_valid,
    input lookup_t turn,  // of the instruction in the issue stage
    output logic refilled,

    output logic burst_valid,
    input logic burst_ready,
    output burst_t burst,
    input logic beat_valid,
    input quad_t beat
);
    localparam int WAY_BYTES = BYTES / 2;
    localparam int SETS = WAY_BYTES / LINE_BYTES;
    localparam int BEATS = LINE_BYTES / 16;

    typedef logic [$clog2(SETS)-1:0] set_t;
    typedef logic [31-$clog2(WAY_BYTES):0] tag_t;
    typedef logic [$clog2(WAY_BYTES/16)-1:0] row_t;

    function automatic set_t set_of(word_t address);
        return set_t'(address / LINE_BYTES);
    endfunction

    function automatic tag_t tag_of(word_t address);
        return tag_t'(address / WAY_BYTES);
    endfunction

    tag_t tags[2][SETS];
    logic [1:0][SETS-1:0] present;
    logic [SETS-1:0] last_used;

    logic refilling, victim;
    word_t refill_address;
    word_t missing;

    quad_t words[2];
    for (genvar way = 0; way < 2; way++) begin : g_way
        for (genvar bank = 0; bank < 4; bank++) begin : g_bank
            logic writes;
            word_t address;
            assign writes = beat_valid && victim == way;
            // Only the first bank can hold the second word of a pair that begins in the row before.
            assign address = writes ? refill_address : bank == 0 ? next_pc + 4 : next_pc;
            sram_1p #(.WORDS(WAY_BYTES / 16), .BYTES(4)) sram (
                .clock,
                .enable(writes || read),
                .address(row_t'(address / 16)),
                .write({4{writes}}),
                .write_data(beat[bank]),
                .read_data(words[way][bank])
            );
        end
    end

    always_comb begin
        for (int i = 0; i < 2; i++) begin
            automatic word_t address = pc + 4 * i;
            automatic logic [1:0] hits;
            for (int way = 0; way < 2; way++)
                hits[way] =
                    present[way][set_of(address)] && tags[way][set_of(address)] == tag_of(address);
            lookup.missed[i] = hits == 0;
            lookup.way[i] = hits[1];
            bits[32*i+:32] = words[hits[1]][address[3:2]];
        end
        lookup.pc = pc;
        lookup.is_long = bits[6:0] == 7'b0111111;
        lookup.missed[1] &= lookup.is_long;
    end

    assign missing = (turn.missed[0] ? turn.pc : turn.pc + 4) & -LINE_BYTES;
    assign burst = '{address: refill_address, length: 8'(BEATS - 1), ends_run: 1,
                     bytes: 13'(LINE_BYTES)};
    assign refilled = beat_valid && refill_address % LINE_BYTES == LINE_BYTES - 16;

    always_ff @(posedge clock) begin
        if (turn_valid && turn.missed == 0) begin
            last_used[set_of(turn.pc)] <= turn.way[0];
            if (turn.is_long) last_used[set_of(turn.pc+4)] <= turn.way[1];
        end
        if (burst_ready) burst_valid <= 0;
        if (turn_valid && turn.missed != 0 && !refilling) begin
            {refilling, burst_valid} <= '1;
            refill_address <= missing;
            victim <= !last_used[set_of(missing)];
        end
        if (beat_valid) refill_address <= refill_address + 16;
        if (refilled) begin
            refilling <= 0;
            tags[victim][set_of(refill_address)] <= tag_of(refill_address);
            present[victim][set_of(refill_address)] <= 1;
        end
        if (reset) {refilling, burst_valid} <= '0;
        if (reset && !warm) {present, last_used} <= '0;
    end
endmodule
