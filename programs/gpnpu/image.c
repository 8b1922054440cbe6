/* Decodes a picture through FFmpeg, turns it upright and scales it.
 *
 * Every kind of pixel first becomes 8-bit RGB at the picture's own size, and any alpha is dropped,
 * as the libraries that train models do. Each colour is then scaled by itself, since libswscale
 * would otherwise go through YUV and lose a little. */
#include "decoders.h"
#include "exif.h"

#include <libavcodec/avcodec.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>

#include <math.h>

enum {
    COLOURS = 3,
    MOST_FILE_BYTES = 1 << 29,
    MOST_PIXELS = 1 << 27,
    LETTERBOX_GREY = 114, /* the border that YOLO detectors are trained with */
    SCALER_FLAGS = SWS_BILINEAR | SWS_ACCURATE_RND | SWS_BITEXACT | SWS_FULL_CHR_H_INT,
};

typedef struct {
    const char *name, *signature;
    enum AVCodecID codec;
    int (*orientation)(const uint8_t *bytes, size_t size); /* or NULL */
} Format;

/* The content decides, since pictures from the web often have the wrong suffix. */
static const Format formats[] = {
    {"JPEG", "\xff\xd8", AV_CODEC_ID_MJPEG, exif_orientation_of_jpeg},
    {"PNG", "\x89PNG", AV_CODEC_ID_PNG, exif_orientation_of_png},
    {"WebP", "RIFF", AV_CODEC_ID_WEBP, exif_orientation_of_webp},
    {"BMP", "BM", AV_CODEC_ID_BMP, NULL},
};

typedef struct {
    int left, top, width, height;
} Rectangle;

/* Packed RGB pixels, seen upright through the steps from one to the next. */
typedef struct {
    const uint8_t *corner;
    ptrdiff_t right_bytes, down_bytes;
    int width, height;
} Upright;

static void free_frame(AVFrame *frame) {
    av_frame_free(&frame);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AVFrame, free_frame)

static AVFrame *new_frame(enum AVPixelFormat format, int width, int height) {
    g_autoptr(AVFrame) frame = av_frame_alloc();
    if (!frame)
        return NULL;
    frame->format = format;
    frame->width = width;
    frame->height = height;
    return av_frame_get_buffer(frame, 0) < 0 ? NULL : g_steal_pointer(&frame);
}

static const Format *find_format(const uint8_t *bytes, size_t size) {
    for (const Format *format = formats; format < formats + G_N_ELEMENTS(formats); format++)
        if (size > strlen(format->signature) &&
            memcmp(bytes, format->signature, strlen(format->signature)) == 0)
            return format;
    return NULL;
}

/* The functions that return int follow FFmpeg: a negative result is an error code. */

static int decode_frame(const Format *format, const uint8_t *bytes, size_t size, AVFrame *frame) {
    const AVCodec *kind = avcodec_find_decoder(format->codec);
    if (!kind)
        return AVERROR_DECODER_NOT_FOUND;
    AVCodecContext *codec = avcodec_alloc_context3(kind);
    AVPacket *packet = av_packet_alloc();
    int status = codec && packet && frame ? av_new_packet(packet, (int)size) : AVERROR(ENOMEM);
    if (status >= 0) {
        memcpy(packet->data, bytes, size);
        codec->max_pixels = MOST_PIXELS;
        codec->err_recognition = AV_EF_CRCCHECK | AV_EF_EXPLODE;
        codec->flags |= AV_CODEC_FLAG_BITEXACT;
        status = avcodec_open2(codec, kind, NULL);
    }
    if (status >= 0)
        status = avcodec_send_packet(codec, packet);
    if (status >= 0)
        status = avcodec_receive_frame(codec, frame);
    av_packet_free(&packet);
    avcodec_free_context(&codec);
    return status;
}

/* Converts or scales all of `source` into all of `target`. */
static bool convert(const AVFrame *source, AVFrame *target) {
    struct SwsContext *scaler =
        sws_getContext(source->width, source->height, source->format, target->width, target->height,
                       target->format, SCALER_FLAGS, NULL, NULL, NULL);
    if (scaler && source->color_range == AVCOL_RANGE_JPEG) {
        const int *weights = sws_getCoefficients(SWS_CS_ITU601);
        sws_setColorspaceDetails(scaler, weights, true, weights, true, 0, 1 << 16, 1 << 16);
    }
    bool done = scaler && sws_scale(scaler, (const uint8_t *const *)source->data, source->linesize,
                                    0, source->height, target->data, target->linesize) > 0;
    sws_freeContext(scaler);
    return done;
}

/* Orientations 1 to 4 are the mirrorings, and 5 to 8 the same with rows and columns exchanged. */
static Upright turn_upright(const AVFrame *rgb, int width, int height, int orientation) {
    Upright view = {rgb->data[0], COLOURS, rgb->linesize[0], width, height};
    if (orientation > 4)
        view = (Upright){view.corner, view.down_bytes, view.right_bytes, view.height, view.width};
    int mirroring = (orientation - 1) % 4;
    if (mirroring == 1 || mirroring == 2) {
        view.corner += (view.width - 1) * view.right_bytes;
        view.right_bytes *= -1;
    }
    if (mirroring >= 2) {
        view.corner += (view.height - 1) * view.down_bytes;
        view.down_bytes *= -1;
    }
    return view;
}

/* The largest rectangle of the given proportions at the centre of `whole`. */
static Rectangle inscribe(Rectangle whole, int width, int height) {
    double scale = MIN((double)whole.width / width, (double)whole.height / height);
    width = (int)MAX(lround(width * scale), 1);
    height = (int)MAX(lround(height * scale), 1);
    return (Rectangle){(whole.width - width) / 2, (whole.height - height) / 2, width, height};
}

static bool scale_colours(const Upright *view, Rectangle from, Rectangle to,
                          GpnpuPicture *picture) {
    g_autoptr(AVFrame) source = new_frame(AV_PIX_FMT_GRAY8, from.width, from.height);
    g_autoptr(AVFrame) scaled = new_frame(AV_PIX_FMT_GRAY8, to.width, to.height);
    for (int colour = 0; source && scaled && colour < COLOURS; colour++) {
        for (ptrdiff_t row = 0; row < from.height; row++) {
            const uint8_t *start = view->corner + (from.top + row) * view->down_bytes + colour;
            for (ptrdiff_t column = 0; column < from.width; column++)
                source->data[0][row * source->linesize[0] + column] =
                    start[(from.left + column) * view->right_bytes];
        }
        if (!convert(source, scaled))
            return false;
        for (ptrdiff_t row = 0; row < to.height; row++)
            memcpy(picture->planes +
                       ((ptrdiff_t)colour * picture->height + to.top + row) * picture->width +
                       to.left,
                   scaled->data[0] + row * scaled->linesize[0], (size_t)to.width);
    }
    return source && scaled;
}

/* Colour that is subsampled is first stretched by itself, which libswscale does more exactly than
 * on the way to RGB, and by a whole factor. Decoders pad to whole blocks, so there is room. */
static AVFrame *to_rgb(AVFrame *frame) {
    const AVPixFmtDescriptor *kind = av_pix_fmt_desc_get(frame->format);
    frame->width = FFALIGN(frame->width, 1 << kind->log2_chroma_w);
    frame->height = FFALIGN(frame->height, 1 << kind->log2_chroma_h);
    g_autoptr(AVFrame) stretched = NULL;
    if (kind->log2_chroma_h > 0) {
        stretched = new_frame(AV_PIX_FMT_YUV444P, frame->width, frame->height);
        if (!stretched || !convert(frame, stretched))
            return NULL;
        stretched->color_range = frame->color_range;
        frame = stretched;
    }
    g_autoptr(AVFrame) rgb = new_frame(AV_PIX_FMT_RGB24, frame->width, frame->height);
    return rgb && convert(frame, rgb) ? g_steal_pointer(&rgb) : NULL;
}

static bool fit_picture(AVFrame *frame, int orientation, GpnpuPicture *picture) {
    int width = frame->width, height = frame->height;
    g_autoptr(AVFrame) rgb = to_rgb(frame);
    if (!rgb)
        return false;
    Upright view = turn_upright(rgb, width, height, orientation);
    picture->source_width = view.width;
    picture->source_height = view.height;
    picture->width = picture->width ? picture->width : view.width;
    picture->height = picture->height ? picture->height : view.height;
    Rectangle from = {0, 0, view.width, view.height}, to = {0, 0, picture->width, picture->height};
    if (picture->fit == GPNPU_FIT_CROP)
        from = inscribe(from, to.width, to.height);
    if (picture->fit == GPNPU_FIT_LETTERBOX)
        to = inscribe(to, from.width, from.height);
    size_t bytes = (size_t)COLOURS * (size_t)picture->width * (size_t)picture->height;
    picture->planes = g_try_malloc(bytes);
    if (!picture->planes)
        return false;
    memset(picture->planes, LETTERBOX_GREY, bytes);
    return scale_colours(&view, from, to, picture);
}

bool image_decode(const char *path, GpnpuPicture *picture, GError **error) {
    g_autoptr(GError) failure = NULL;
    g_autoptr(GBytes) file = gpnpu_file_load(path, MOST_FILE_BYTES, &failure);
    if (!file)
        return gpnpu_fail(error, failure->code, "%s",
                          failure->message + strlen(path) + strlen(": "));
    size_t size = 0;
    const uint8_t *bytes = g_bytes_get_data(file, &size);
    const Format *format = find_format(bytes, size);
    if (!format)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "not a JPEG, PNG, WebP or BMP picture");
    g_autoptr(AVFrame) frame = av_frame_alloc();
    int status = decode_frame(format, bytes, size, frame);
    if (status < 0)
        return gpnpu_fail(
            error, GPNPU_ERROR_INPUT,
            "the %s picture is damaged, cut short, animated or past the limit of %d pixels (%s)",
            format->name, MOST_PIXELS, av_err2str(status));
    if (fit_picture(frame, format->orientation ? format->orientation(bytes, size) : 1, picture))
        return true;
    g_clear_pointer(&picture->planes, g_free);
    return gpnpu_fail(error, GPNPU_ERROR_CAPACITY,
                      "cannot scale its %dx%d pixels of %s; memory may be short", frame->width,
                      frame->height, av_get_pix_fmt_name(frame->format));
}
