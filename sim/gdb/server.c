/* The stub's socket. The protocol has no authentication, so it listens on loopback only. */
#include "sim/gdb/debugger.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

enum { OBSERVER_PERIOD_MICROSECONDS = 100000 };

static bool fail_socket(GError **error, const char *what, const GError *cause) {
    return gpnpu_fail(error, GPNPU_ERROR_INPUT, "cannot %s GDB: %s", what, cause->message);
}

int gpnpu_debugger_listen(GpnpuDebugger *debugger, int port, GError **error) {
    if (port < 0 || port > UINT16_MAX) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "cannot listen for GDB: %d is not a port", port);
        return -1;
    }
    g_autoptr(GError) cause = NULL;
    g_autoptr(GInetAddress) loopback = g_inet_address_new_loopback(G_SOCKET_FAMILY_IPV4);
    g_autoptr(GSocketAddress) wanted = g_inet_socket_address_new(loopback, (guint16)port);
    g_autoptr(GSocketAddress) bound = NULL;
    g_autoptr(GSocket) listener =
        g_socket_new(G_SOCKET_FAMILY_IPV4, G_SOCKET_TYPE_STREAM, G_SOCKET_PROTOCOL_TCP, &cause);
    if (listener && g_socket_bind(listener, wanted, TRUE, &cause) &&
        g_socket_listen(listener, &cause))
        bound = g_socket_get_local_address(listener, &cause);
    if (!bound) {
        fail_socket(error, "listen for", cause);
        return -1;
    }
    g_set_object(&debugger->listener, listener);
    return g_inet_socket_address_get_port(G_INET_SOCKET_ADDRESS(bound));
}

/* False where the observer cancels meanwhile. */
static bool await_input(const GpnpuDebugger *debugger, GSocket *socket, GError **error) {
    while (
        !g_socket_condition_timed_wait(socket, G_IO_IN, OBSERVER_PERIOD_MICROSECONDS, NULL, NULL))
        if (!gpnpu_observer_progress(debugger->simulator->options.observer, "debug", 0, 0, error))
            return false;
    return true;
}

static bool send_all(GSocket *connection, const GString *reply) {
    for (size_t done = 0; done < reply->len;) {
        gssize sent = g_socket_send(connection, reply->str + done, reply->len - done, NULL, NULL);
        if (sent <= 0)
            return false;
        done += (size_t)sent;
    }
    return true;
}

/* Takes what has arrived and answers it. False once the conversation is over. */
static bool converse(GpnpuDebugger *debugger) {
    char bytes[GDB_PACKET_BYTES];
    gssize length = g_socket_receive(debugger->connection, bytes, sizeof bytes, NULL, NULL);
    if (length <= 0)
        return false;
    g_autoptr(GString) reply = g_string_new("");
    bool goes_on = gdb_receive(debugger, (uint8_t *)bytes, (size_t)length, reply);
    return send_all(debugger->connection, reply) && goes_on;
}

bool gpnpu_debugger_serve(GpnpuDebugger *debugger, GError **error) {
    g_assert(debugger->listener);
    g_autoptr(GError) cause = NULL;
    if (!await_input(debugger, debugger->listener, error))
        return false;
    debugger->connection = g_socket_accept(debugger->listener, NULL, &cause);
    g_clear_object(&debugger->listener);
    if (!debugger->connection)
        return fail_socket(error, "accept", cause);
    g_socket_set_option(debugger->connection, IPPROTO_TCP, TCP_NODELAY, 1, NULL);
    bool is_wanted = true;
    do
        is_wanted = await_input(debugger, debugger->connection, error);
    while (is_wanted && converse(debugger));
    g_clear_object(&debugger->connection);
    return is_wanted;
}

/* While the program runs, GDB sends nothing but an interruption. */
bool gdb_is_interrupted(GpnpuDebugger *debugger) {
    if (!debugger->connection || !g_socket_condition_check(debugger->connection, G_IO_IN))
        return false;
    char byte = 0;
    return g_socket_receive(debugger->connection, &byte, 1, NULL, NULL) <= 0 ||
           byte == GDB_INTERRUPT_BYTE;
}
