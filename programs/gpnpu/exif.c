/* FFmpeg 5.1 passes over a PNG's EXIF, and later versions each report it in another way. So the
 * one field that matters is read here. EXIF is a small TIFF file inside a segment or chunk: a byte
 * order, the offset of a directory, and there a count of 12-byte entries. */
#include "exif.h"

#include <libavutil/intreadwrite.h>
#include <stdbool.h>
#include <string.h>

enum { UPRIGHT = 1, LAST_ORIENTATION = 8, ORIENTATION_TAG = 0x112, ENTRY_BYTES = 12 };
enum { JPEG_EXIF_MARKER = 0xe1, JPEG_SCAN_MARKER = 0xda };

static const char preamble[6] = "Exif\0";

static bool has_preamble(const uint8_t *bytes, size_t size) {
    return size >= sizeof preamble && memcmp(bytes, preamble, sizeof preamble) == 0;
}

static unsigned read_16(const uint8_t *bytes, bool big_endian) {
    return big_endian ? AV_RB16(bytes) : AV_RL16(bytes);
}

static int read_orientation(const uint8_t *bytes, size_t size) {
    if (has_preamble(bytes, size)) {
        bytes += sizeof preamble;
        size -= sizeof preamble;
    }
    if (size < 8)
        return UPRIGHT;
    bool big_endian = bytes[0] == 'M';
    size_t entry = (size_t)(big_endian ? AV_RB32(bytes + 4) : AV_RL32(bytes + 4)) + 2;
    unsigned count = entry <= size ? read_16(bytes + entry - 2, big_endian) : 0;
    for (; count > 0 && entry + ENTRY_BYTES <= size; count--, entry += ENTRY_BYTES) {
        unsigned value = read_16(bytes + entry + 8, big_endian);
        if (read_16(bytes + entry, big_endian) == ORIENTATION_TAG && value >= UPRIGHT &&
            value <= LAST_ORIENTATION)
            return (int)value;
    }
    return UPRIGHT;
}

/* A segment is 0xff, a marker and a length that counts itself. More 0xff may pad it. */
int exif_orientation_of_jpeg(const uint8_t *bytes, size_t size) {
    for (size_t at = 2; at + 4 <= size && bytes[at + 1] != JPEG_SCAN_MARKER;) {
        size_t next = at + (bytes[at + 1] == 0xff ? 1 : 2 + AV_RB16(bytes + at + 2));
        if (bytes[at + 1] == JPEG_EXIF_MARKER && next <= size && next >= at + 4 &&
            has_preamble(bytes + at + 4, next - at - 4))
            return read_orientation(bytes + at + 4, next - at - 4);
        at = next;
    }
    return UPRIGHT;
}

/* A chunk is a length, a name, its data and a checksum. */
int exif_orientation_of_png(const uint8_t *bytes, size_t size) {
    for (size_t at = 8, length = 0; at + 8 <= size; at += 12 + length) {
        length = AV_RB32(bytes + at);
        if (memcmp(bytes + at + 4, "eXIf", 4) == 0 && length <= size - at - 8)
            return read_orientation(bytes + at + 8, length);
    }
    return UPRIGHT;
}

/* A chunk is a name, a length and its data, padded to an even length. */
int exif_orientation_of_webp(const uint8_t *bytes, size_t size) {
    for (size_t at = 12, length = 0; at + 8 <= size; at += 8 + length + length % 2) {
        length = AV_RL32(bytes + at + 4);
        if (memcmp(bytes + at, "EXIF", 4) == 0 && length <= size - at - 8)
            return read_orientation(bytes + at + 8, length);
    }
    return UPRIGHT;
}
