// What all parts of the core share: words, lines, element types and the ports of OCM.
package core_pkg;
    typedef logic [31:0] word_t;
    typedef logic [4:0] register_t;
    typedef logic [15:0][7:0] line_t;
    typedef word_t [3:0] quad_t;
    typedef logic [4:0] length_t;  // of 0 to 16 bytes

    // Wide enough for the largest machine. A smaller one ignores the upper bits.
    typedef logic [14:0] lrm_address_t;
    typedef logic [25:0] ocm_address_t;
    typedef logic [21:0] ocm_line_t;

    typedef enum logic [2:0] {I8, U8, I16, U16, I32} type_e;

    // Why nothing issues in a cycle, for the performance counters.
    typedef enum logic [3:0] {
        STALL_NONE,
        STALL_RESULT,
        STALL_BRANCH,
        STALL_SCALAR_LOAD,
        STALL_BUS,
        STALL_BANK,
        STALL_ARRAY_DMA,
        STALL_EXTERNAL_DMA,
        STALL_FETCH,
        STALL_BARRIER
    } stall_e;

    // A request is granted in its own cycle or not at all. What it reads comes in the next.
    typedef struct packed {
        logic valid;
        ocm_line_t line;
        logic [15:0] write;  // a bit for each byte; none for a read
        line_t data;
    } ocm_request_t;

    function automatic logic is_wide(type_e element);
        return element inside {I16, U16};
    endfunction

    // An element has 2^this bytes.
    function automatic logic [1:0] size_of(type_e element);
        return {element == I32, is_wide(element)};
    endfunction

    function automatic logic [15:0] first_lanes(length_t count);
        return ~(16'hffff << count);
    endfunction

    // Puts each of up to four bytes in all the lanes that it could be meant for.
    function automatic line_t word_to_lanes(word_t bytes, logic [1:0] address);
        return {4{word_t'({bytes, bytes} << 8 * address >> 32)}};
    endfunction

    function automatic line_t overlay(line_t under, line_t over, logic [15:0] lanes);
        for (int lane = 0; lane < 16; lane++) if (lanes[lane]) under[lane] = over[lane];
        return under;
    endfunction
endpackage
