/* All that the host does to a tensor: it converts between real values and a port's stored ones. */
#ifndef ISA_PORT_H
#define ISA_PORT_H

#include <gpnpu/program.h>

/* What did not fit an input's format. */
typedef struct {
    int64_t outside;   /* elements more than a step beyond either end */
    int64_t saturated; /* beyond an end that is not harmless */
    double noise;      /* were their errors independent */
} Clipping;

/* Fills `bytes`, dense and row-major, and adds to `clipping`. Refuses a tensor of the wrong size, a
 * NaN, a whole number beyond int32, and other values than a frozen input was compiled for. */
bool port_encode(const GpnpuPort *port, const GpnpuTensor *tensor, uint8_t *bytes,
                 Clipping *clipping, GError **error);
/* NULL where the host lacks the memory. */
GpnpuTensor *port_decode(const GpnpuPort *port, const uint8_t *bytes, GError **error);
/* Replaces an output with its first `length` indices along `axis`. */
void port_trim(GpnpuTensor **output, int axis, double length);

/* Goes along a tensor's elements in row-major order, knowing the part that each is in. */
typedef struct {
    const GpnpuPart *parts;
    int count;
    int64_t index_elements; /* for each index of the parts' axis */
    int part;
    int64_t left; /* of that part's elements */
} PartCursor;

PartCursor parts_start(const GpnpuShape *shape, int axis, int count, const GpnpuPart *parts);
double parts_next_gain(PartCursor *cursor);

/* gpnpu_tensor_new, for a shape that a program file chose. */
GpnpuTensor *port_tensor_new(const char *name, const GpnpuShape *shape, bool whole, GError **error);

#endif
