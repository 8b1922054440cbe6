/* Reads the trials of an ASVspoof protocol, one at a time. */
#ifndef GPNPU_JOBS_PROTOCOL_H
#define GPNPU_JOBS_PROTOCOL_H

#include <gpnpu/profile.h>

enum { PROTOCOL_MOST_BYTES = 256 << 20, PROTOCOL_MOST_LINE_BYTES = 4096 };

typedef struct {
    const char *rest, *end;
    int64_t line_number, trial_count;
    char line[PROTOCOL_MOST_LINE_BYTES + 1];
} ProtocolReader;

/* `bytes` must outlive the reader. */
void protocol_begin(ProtocolReader *reader, const char *bytes, size_t length);

/* Fills in the next trial's position, name, key and attack, whose strings last until the next call.
 * Returns false at the end, or with `error` set at a line that cannot be read. */
bool protocol_next(ProtocolReader *reader, GpnpuTrial *trial, GError **error);

/* Returns the number of trials in the bytes of a protocol, or -1. */
int64_t protocol_count(const char *bytes, size_t length, GError **error);

#endif
