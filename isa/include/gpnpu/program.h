/* A device program, in memory and as a self-contained ELF32 file (docs/program-file.md).
 *
 * The structs are plain, and whoever makes a program fills them in directly. The program owns every
 * string and array in it, and frees them with g_free and g_strfreev. */
#ifndef GPNPU_PROGRAM_H
#define GPNPU_PROGRAM_H

#include <gpnpu/machine.h>

enum {
    GPNPU_PROGRAM_FORMAT_VERSION = 2, /* that is written; earlier ones are read too */
    GPNPU_PROGRAM_MAX_REGIONS = 1 << 17,
    GPNPU_PROGRAM_MAX_CODE_BYTES = 64 << 20,
    GPNPU_PROGRAM_MAX_BYTES = 1 << 30, /* of its file, and of the external memory that it uses */
};

/* Neighbouring indices of one axis that mean something of their own: an operand of a concat, a
 * feature or a channel. A value is `gain` times what the port's format makes of the stored integer.
 * So each part has its own precision, and accuracy is judged part by part. */
typedef struct {
    int64_t count; /* of indices */
    double gain;
} GpnpuPart;

/* Why the compiler gave a tensor its width. */
typedef enum {
    GPNPU_WIDTH_UNKNOWN,
    GPNPU_WIDTH_PINNED,
    GPNPU_WIDTH_KERNEL,
    GPNPU_WIDTH_EXACT,
    GPNPU_WIDTH_INTEGERS,
    GPNPU_WIDTH_AUDIO,
    GPNPU_WIDTH_SPAN,
    GPNPU_WIDTH_COMPARED,
    GPNPU_WIDTH_FUSED,
    GPNPU_WIDTH_CONSTANT,
    GPNPU_WIDTH_UNMULTIPLIED,
    GPNPU_WIDTH_PRECISION,
    GPNPU_WIDTH_CHEAPEST,
    GPNPU_WIDTH_FREE,
    GPNPU_WIDTH_AIM,
    GPNPU_WIDTH_WORTHWHILE,
    GPNPU_WIDTH_OUTLIERS,
    GPNPU_WIDTH_POOLED,
    GPNPU_WIDTH_REASON_COUNT
} GpnpuWidthReason;

/* In words, as the profile has it; NULL where it is unknown. */
const char *gpnpu_width_reason_text(GpnpuWidthReason reason);

/* An input or output: dense and row-major in external memory. */
typedef struct {
    char *name;
    GpnpuShape shape;
    GpnpuFormat format;
    double range_low, range_high; /* what calibration saw; both 0 where unknown */
    uint32_t address;
    uint32_t core_stride_bytes; /* with GPNPU_CORES_BATCH, core c's is c strides further on */
    char *frozen; /* of an input that was compiled in: its gpnpu_frozen_text; otherwise NULL */
    bool whole;   /* it holds integers or booleans */
    int part_axis, part_count;
    GpnpuPart *parts; /* in order, over all of that axis; NULL where the port is all one */
    /* The noise that one element causes by an error of 1, in the units of `format`'s real values.
     * Noise is the power of the outputs' error over that of the outputs. 0 where it is unknown. */
    double sensitivity;
    double coherence; /* n errors cause 1 + n * coherence times as much, as they may pile up */
    double mask; /* unless 0, what an output means at the format's low end if negative, else high */
    /* Of an input: the model cannot tell a value beyond that end of `format` from the end. */
    bool harmless_below, harmless_above;
    /* The model quantises it, so value / scale is rounded to a float first, as ONNX's is. */
    bool float_quotient;
    /* Of one of the program's `lengths`: the output, and its axis, whose true extent this holds. */
    int length_of, length_axis;
    GpnpuWidthReason width_reason;
} GpnpuPort;

/* Values as the `frozen` of a program's input has them: equal tensors give equal text. The caller
 * frees it. */
char *gpnpu_frozen_text(const GpnpuTensor *tensor);

/* A part of the program that the profile counts apart. Its index is the immediate of the `region`
 * instruction, and a run starts in region 0. Work is that of one inference, over all cores. */
typedef struct {
    char *name;
    char **nodes; /* the source nodes' names, NULL-terminated; may be NULL */
    char *kernel; /* may be NULL */
    int64_t useful_macs;
    int64_t products; /* in int8 x int8 products, so a wider one counts 2 or 4 times */
    int64_t alu_operations;
    /* The traffic that no schedule could avoid, by DMA engine. */
    int64_t array_load_bytes, array_store_bytes, external_read_bytes, external_write_bytes;
    int64_t predicted_cycles;
    int64_t lrm_bytes, ocm_bytes; /* the most in use, in one PE and in one core */
    int64_t warm_read_bytes;      /* the external reads that a stream's warm step makes too */
    char *operators; /* the kinds that it counts under, as "Conv" or "Sigmoid+Mul"; may be NULL */
    /* The compiler's decisions, in words. Each may be NULL. */
    char *operands, *dataflow, *tile, *buffers, *runners_up;
    int64_t plan_cycles; /* what its plan was chosen by, as the runners-up's were; or 0 */
    char *tile_ir;       /* the start of its statements on the first core; may be NULL */
} GpnpuRegion;

/* Where a tensor of the source graph lies when `region` ends. */
typedef struct {
    char *name;
    GpnpuShape shape;
    GpnpuFormat format;
    double range_low, range_high; /* what calibration saw; both 0 where unknown */
    uint32_t address;             /* in OCM or external memory; 0 where it never lies whole */
    int64_t stride_bytes[GPNPU_MAX_RANK];
    int region;
    int core; /* whose OCM */
    int part_axis, part_count;
    GpnpuPart *parts; /* as a port's */
    GpnpuWidthReason width_reason;
} GpnpuProgramTensor;

/* The words that a result should lie between, and beyond which of them it counts as saturated. */
typedef struct {
    int32_t low, high;
    bool below, above;
} GpnpuLimits;

typedef struct {
    uint32_t address;
    /* Of the instruction that puts the element's result in LRM, where a kernel may compute some
     * elements twice; otherwise 0. */
    uint32_t result_address;
} GpnpuWatchSite;

typedef struct {
    int32_t index; /* in the lookup's per-PE register */
    double excess; /* in steps */
} GpnpuWatchEntry;

/* Instructions whose results saturate `tensor` where they would lie beyond the limits. The
 * simulator counts those; what the program computes does not depend on them. */
typedef struct {
    char *tensor;
    int region;
    GpnpuLimits limits;
    double step;                   /* the real size of one step of a result */
    double sensitivity, coherence; /* as a port's; with 0 it is counted, and gives no noise */
    /* The PEs that may be at work, a hexadecimal digit for each four from PE 0 on, with the first
     * in its lowest bit; NULL for all. It only spares the simulator a look at the others. */
    char *pes;
    GArray *sites; /* GpnpuWatchSite */
    /* Of a table lookup, and otherwise NULL: a GpnpuWatchEntry for each entry that was clamped when
     * the table was made. No index strictly between the limits has one. */
    GArray *entries;
} GpnpuWatch;

/* A state of a stream: an output that the device keeps, and takes as an input in the next step.
 * Both ports have one format. The host writes the input before the cold step only, and the output's
 * own address is not used. */
typedef struct {
    int output, input; /* indices among the ports */
    /* Where it lies between steps, in OCM or external memory, along the axes of the input. */
    uint32_t address;
    int64_t stride_bytes[GPNPU_MAX_RANK];
    int core; /* whose OCM */
} GpnpuFeed;

/* A label. Regions need none: saving puts a symbol at each `region` instruction. */
typedef struct {
    char *name;
    uint32_t address;
} GpnpuSymbol;

/* How a short clip, or a picture of other proportions, is made to fit the input. For a picture,
 * REPEAT stands for CROP and PAD for LETTERBOX. */
typedef enum {
    GPNPU_FIT_REPEAT,
    GPNPU_FIT_PAD,
    GPNPU_FIT_CROP,
    GPNPU_FIT_STRETCH,
    GPNPU_FIT_LETTERBOX,
} GpnpuFit;

typedef enum { GPNPU_COLOUR_RGB, GPNPU_COLOUR_BGR, GPNPU_COLOUR_GREY } GpnpuColour;

/* How a picture becomes values: channel c of the input is (0..255 - mean[c]) / std[c]. */
typedef struct {
    GpnpuColour colour;
    double mean[3], std[3]; /* `std` is all 0 where they are not known */
} GpnpuPixels;

/* Every core runs the same code from `entry`, and all share external memory. */
typedef enum {
    GPNPU_CORES_SPLIT, /* the cores share one inference */
    GPNPU_CORES_BATCH, /* each core takes its own input */
} GpnpuCoreMode;

typedef struct {
    GpnpuMachine machine;
    GpnpuCoreMode core_mode;
    int sample_rate_hz;
    GpnpuFit fit;
    bool uncalibrated;  /* compiled without data: its cycles are real, its outputs mean nothing */
    char *source;       /* the model's name; may be NULL */
    char *options;      /* the compiler's, as text; may be NULL */
    char *model_digest; /* the model's gpnpu_model_digest; may be NULL */

    /* External memory is `external_bytes` long, from 0x40000000. A run starts with the code and
     * the constant data in it, in either order, then the inputs, and zeros elsewhere. */
    uint32_t external_bytes;
    uint32_t entry, code_address, data_address;
    GByteArray *code, *data;

    GArray *inputs, *outputs; /* GpnpuPort */
    GArray *regions;          /* GpnpuRegion; a loaded or assembled program has at least one */
    GArray *tensors;          /* GpnpuProgramTensor */
    GArray *watches;          /* GpnpuWatch */
    GArray *symbols;          /* GpnpuSymbol */

    GpnpuPixels pixels;

    /* The hash of the file that it was loaded from, where that has an earlier format; else NULL. */
    char *stored_hash;

    /* GpnpuPort, each one whole number: for each output whose length depends on the data, and whose
     * shape is therefore a bound. A run gives such an output at its true length. */
    GArray *lengths;

    /* Of a stream, where each step after the first starts, with the memories and the instruction
     * cache as the step before left them and the registers reset; otherwise 0. */
    uint32_t warm_entry;
    GArray *feeds;   /* GpnpuFeed */
    int hop_samples; /* from one frame of a clip to the next; 0 for the input's length */
    int context;     /* the most steps that a decoder's caches hold; otherwise 0 */
} GpnpuProgram;

/* An empty program, for 16 kHz audio, with its code and entry at the start of external memory.
 * `machine` may be NULL for qc-n. */
GpnpuProgram *gpnpu_program_new(const GpnpuMachine *machine);
void gpnpu_program_free(GpnpuProgram *program);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpnpuProgram, gpnpu_program_free)

/* Checks the machine, the formats, and that code, data, ports and tensors lie within their
 * memories. Loading, saving and assembling all do this. */
bool gpnpu_program_check(const GpnpuProgram *program, GError **error);

/* Also loads what a stock linker made with our linker script, as a program for qc-n. */
GpnpuProgram *gpnpu_program_load(const char *path, GError **error);
GpnpuProgram *gpnpu_program_from_bytes(const void *bytes, size_t size, const char *origin,
                                       GError **error);

/* The program's file. The same program always gives the same bytes. */
GBytes *gpnpu_program_to_bytes(const GpnpuProgram *program, GError **error);
/* Replaces `path` in one step, or leaves it as it was. */
bool gpnpu_program_save(const GpnpuProgram *program, const char *path, GError **error);
/* The SHA-256 of those bytes, in hexadecimal, for a program that passes the check. A program from
 * a file of an earlier format keeps that file's. It reads the whole program, so keep the result.
 * The caller frees it. */
char *gpnpu_program_hash(const GpnpuProgram *program);

static inline GpnpuPort *gpnpu_program_input(const GpnpuProgram *program, size_t index) {
    return &g_array_index(program->inputs, GpnpuPort, index);
}

static inline GpnpuPort *gpnpu_program_output(const GpnpuProgram *program, size_t index) {
    return &g_array_index(program->outputs, GpnpuPort, index);
}

/* The port that holds an output's true length, or NULL where its shape is fixed. */
const GpnpuPort *gpnpu_program_length(const GpnpuProgram *program, size_t output);

static inline GpnpuFeed *gpnpu_program_feed(const GpnpuProgram *program, size_t index) {
    return &g_array_index(program->feeds, GpnpuFeed, index);
}

/* The feed that an input takes, or that an output gives; or NULL. */
const GpnpuFeed *gpnpu_program_feed_to(const GpnpuProgram *program, int input);
const GpnpuFeed *gpnpu_program_feed_from(const GpnpuProgram *program, int output);

static inline GpnpuRegion *gpnpu_program_region(const GpnpuProgram *program, size_t index) {
    return &g_array_index(program->regions, GpnpuRegion, index);
}

static inline GpnpuProgramTensor *gpnpu_program_tensor(const GpnpuProgram *program, size_t index) {
    return &g_array_index(program->tensors, GpnpuProgramTensor, index);
}

#endif
