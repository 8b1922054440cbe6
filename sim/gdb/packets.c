/* The framing of GDB's remote protocol: $body#checksum, answered by + or - until GDB turns that
 * off. Bytes are taken one at a time, so they may arrive in any pieces. */
#include "sim/gdb/debugger.h"

static uint8_t checksum(const char *body, size_t length) {
    uint8_t sum = 0;
    for (size_t i = 0; i < length; i++)
        sum += (uint8_t)body[i];
    return sum;
}

/* No answer of ours holds a byte that would need escaping. */
void gdb_send(GString *reply, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *body = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_string_append_printf(reply, "$%s#%02x", body, checksum(body, strlen(body)));
}

void gdb_send_console(GString *reply, const char *text) {
    enum { PIECE_BYTES = 1024 };
    size_t length = strlen(text);
    for (size_t done = 0; done < length; done += PIECE_BYTES) {
        g_autofree char *piece = gdb_encode(text + done, MIN(length - done, PIECE_BYTES));
        gdb_send(reply, "O%s", piece);
    }
}

char *gdb_encode(const void *bytes, size_t length) {
    GString *text = g_string_sized_new(2 * length);
    for (size_t i = 0; i < length; i++)
        g_string_append_printf(text, "%02x", ((const uint8_t *)bytes)[i]);
    return g_string_free(text, FALSE);
}

/* -1 unless both are hexadecimal digits. */
static int byte_of_digits(char high, char low) {
    if (!g_ascii_isxdigit(high) || !g_ascii_isxdigit(low))
        return -1;
    return g_ascii_xdigit_value(high) * 16 + g_ascii_xdigit_value(low);
}

GString *gdb_decode(const char *text) {
    g_autoptr(GString) bytes = g_string_new("");
    for (; *text; text += 2) {
        int byte = byte_of_digits(text[0], text[1]);
        if (byte < 0)
            return NULL;
        g_string_append_c(bytes, (char)byte);
    }
    return g_steal_pointer(&bytes);
}

static void end_packet(GpnpuDebugger *debugger, char checksum_low, GString *reply) {
    const GString *packet = debugger->packet;
    bool is_whole =
        !debugger->packet_is_too_long &&
        byte_of_digits(debugger->checksum_high, checksum_low) == checksum(packet->str, packet->len);
    if (debugger->acknowledges)
        g_string_append_c(reply, is_whole ? '+' : '-');
    if (!is_whole)
        return;
    gdb_command(debugger, packet->str, g_string_truncate(debugger->last_answer, 0));
    g_string_append(reply, debugger->last_answer->str);
}

static void receive_byte(GpnpuDebugger *debugger, char byte, GString *reply) {
    if (byte == '$') {
        g_string_truncate(debugger->packet, 0);
        debugger->packet_is_too_long = false;
        debugger->part = FRAME_BODY;
        return;
    }
    switch (debugger->part) {
    case FRAME_OUTSIDE:
        /* A minus asks for the last answer again. It comes once, or a run of them could fill
         * memory. */
        if (byte == '-' && debugger->acknowledges)
            g_string_append(reply, debugger->last_answer->str);
        if (byte == '-')
            g_string_truncate(debugger->last_answer, 0);
        break;
    case FRAME_BODY:
        if (byte == '#')
            debugger->part = FRAME_CHECKSUM_HIGH;
        else if (debugger->packet->len < GDB_PACKET_BYTES)
            g_string_append_c(debugger->packet, byte);
        else
            debugger->packet_is_too_long = true;
        break;
    case FRAME_CHECKSUM_HIGH:
        debugger->checksum_high = byte;
        debugger->part = FRAME_CHECKSUM_LOW;
        break;
    case FRAME_CHECKSUM_LOW:
        debugger->part = FRAME_OUTSIDE;
        end_packet(debugger, byte, reply);
        break;
    }
}

bool gdb_receive(GpnpuDebugger *debugger, const uint8_t *bytes, size_t length, GString *reply) {
    for (size_t i = 0; i < length && !debugger->is_over; i++)
        receive_byte(debugger, (char)bytes[i], reply);
    return !debugger->is_over;
}
