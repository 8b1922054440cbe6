// What the DMA engines share.
package dma_pkg;
    import core_pkg::*;

    localparam int LOAD = 0, STORE = 1, READ = 2, WRITE = 3;
    localparam int QUEUE_DEPTH = 8;
    localparam int EXTERNAL_LINES = 8;  // that an external engine buffers

    typedef struct packed {word_t target_stride, source_stride, count;} dimension_t;

    // From the lowest word up, these are the fields in the order of their numbers.
    typedef struct packed {
        dimension_t [2:0] dimensions;  // the innermost is 0
        word_t pattern, bytes, target, source;
    } fields_t;

    // Where the runs of a transfer lie on one of its sides.
    typedef struct packed {
        logic is_empty;
        word_t start;
        word_t [2:0] counts, strides;
    } side_t;

    typedef struct packed {
        logic fill;
        word_t pattern, run_bytes;
        side_t source, target;
    } transfer_t;

    // Where a run of an array transfer begins, or a block of runs.
    typedef struct packed {
        logic [9:0] pe;
        lrm_address_t lrm;
        ocm_address_t ocm;
    } run_t;

    // One dimension of an array transfer, with its LRM stride parted into PEs and bytes.
    typedef struct packed {
        word_t count;
        logic descends;
        logic [9:0] pe_step;
        lrm_address_t lrm_stride;
        ocm_address_t ocm_stride;
    } stride_t;

    // The part of a run that is in one line of OCM.
    typedef struct packed {
        logic [4:0] column;
        lrm_address_t lrm;
        ocm_address_t ocm;
        length_t bytes;
    } segment_t;

    function automatic length_t bytes_in_line(logic [3:0] address, word_t left);
        length_t room = 16 - length_t'(address);
        return left < word_t'(room) ? length_t'(left) : room;
    endfunction

    // An address channel of AXI4. Every burst is incrementing, with beats of 16 bytes.
    typedef struct packed {
        word_t address;
        logic [7:0] length;  // its beats, less one
        logic ends_run;  // this and `bytes` are the channel's user signal
        logic [12:0] bytes;
    } burst_t;

    // A line or a beat, on its way to its target.
    typedef struct packed {
        logic [15:0] lanes;
        line_t data;
    } beat_data_t;
endpackage
