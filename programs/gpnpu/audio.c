/* Decodes an audio file to mono samples, through FFmpeg.
 *
 * FFmpeg would also open URLs, and playlists that name other files, so it is held to the file
 * protocol and a list of plain containers. Its stream analysis, which decodes the start of a clip
 * twice, is left out: the resampler takes the format from the first frame. */
#include "audio.h"

#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/intreadwrite.h>
#include <libavutil/opt.h>
#include <libswresample/swresample.h>

enum {
    /* Together, more than the delay and padding that a lossy codec adds to a clip. */
    PADDING_SAMPLES = 4096,
    PADDING_MILLISECONDS = 50,
};

static const char containers[] = "flac,wav,w64,mp3,ogg,mov,aac,aiff,au,caf,matroska,nistsphere";

typedef struct {
    AVFormatContext *container;
    AVStream *stream;
    AVCodecContext *codec;
    SwrContext *resampler;
    AVPacket *packet;
    AVFrame *decoded, *converted;
    int sample_rate_hz;
    int64_t source_samples; /* decoded so far, at the file's own rate */
    GpnpuClip *clip;
} Decoder;

static void decoder_clear(Decoder *decoder) {
    av_frame_free(&decoder->converted);
    av_frame_free(&decoder->decoded);
    av_packet_free(&decoder->packet);
    swr_free(&decoder->resampler);
    avcodec_free_context(&decoder->codec);
    avformat_close_input(&decoder->container);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Decoder, decoder_clear)

/* The functions that return int follow FFmpeg: a negative result is an error code. */

static int open_container(Decoder *decoder, const char *path) {
    g_autofree char *url = g_strconcat("file:", path, NULL);
    AVDictionary *settings = NULL;
    av_dict_set(&settings, "protocol_whitelist", "file", 0);
    av_dict_set(&settings, "format_whitelist", containers, 0);
    int status = avformat_open_input(&decoder->container, url, NULL, &settings);
    av_dict_free(&settings);
    for (unsigned index = 0; status >= 0 && index < decoder->container->nb_streams; index++) {
        decoder->stream = decoder->container->streams[index];
        if (decoder->stream->codecpar->codec_type == AVMEDIA_TYPE_AUDIO)
            return 0;
    }
    return status < 0 ? status : AVERROR_STREAM_NOT_FOUND;
}

static int open_codec(Decoder *decoder) {
    const AVCodec *kind = avcodec_find_decoder(decoder->stream->codecpar->codec_id);
    if (!kind)
        return AVERROR_DECODER_NOT_FOUND;
    decoder->codec = avcodec_alloc_context3(kind);
    decoder->resampler = swr_alloc();
    decoder->packet = av_packet_alloc();
    decoder->decoded = av_frame_alloc();
    decoder->converted = av_frame_alloc();
    if (!decoder->codec || !decoder->resampler || !decoder->packet || !decoder->decoded ||
        !decoder->converted)
        return AVERROR(ENOMEM);
    /* Makes the mix an average; by default, two equal float channels would gain 3 dB. */
    av_opt_set_double(decoder->resampler, "rematrix_maxval", 1, 0);
    if (kind->id == AV_CODEC_ID_FLAC) /* whose frames all carry a checksum */
        decoder->codec->err_recognition = AV_EF_CRCCHECK | AV_EF_EXPLODE;
    decoder->codec->pkt_timebase = decoder->stream->time_base;
    int status = avcodec_parameters_to_context(decoder->codec, decoder->stream->codecpar);
    return status < 0 ? status : avcodec_open2(decoder->codec, kind, NULL);
}

/* Appends `frame` to the clip; NULL drains the resampler. */
static int convert(Decoder *decoder, const AVFrame *frame) {
    AVFrame *mono = decoder->converted;
    av_frame_unref(mono);
    mono->format = AV_SAMPLE_FMT_FLT;
    mono->sample_rate = decoder->sample_rate_hz;
    av_channel_layout_default(&mono->ch_layout, 1);
    int status = swr_convert_frame(decoder->resampler, mono, frame);
    if (status >= 0)
        g_array_append_vals(decoder->clip->samples, mono->data[0], (guint)mono->nb_samples);
    return status;
}

static int take_frame(Decoder *decoder) {
    AVFrame *frame = decoder->decoded;
    if (frame->sample_rate < AUDIO_LOWEST_RATE_HZ || frame->sample_rate > AUDIO_HIGHEST_RATE_HZ)
        return AVERROR_INVALIDDATA;
    if (frame->ch_layout.order == AV_CHANNEL_ORDER_UNSPEC)
        av_channel_layout_default(&frame->ch_layout, frame->ch_layout.nb_channels);
    decoder->clip->source_rate_hz = frame->sample_rate;
    decoder->clip->source_channels = frame->ch_layout.nb_channels;
    decoder->source_samples += frame->nb_samples;
    return convert(decoder, frame);
}

static int send_packet(Decoder *decoder) {
    int status = 0;
    do {
        av_packet_unref(decoder->packet);
        status = av_read_frame(decoder->container, decoder->packet);
    } while (status >= 0 && decoder->packet->stream_index != decoder->stream->index);
    if (status < 0 && status != AVERROR_EOF)
        return status;
    return avcodec_send_packet(decoder->codec, status < 0 ? NULL : decoder->packet);
}

/* Returns AVERROR_EOF at the end of the file, and 0 on having more than `most_samples`. */
static int read_samples(Decoder *decoder, int64_t most_samples) {
    int status = 0;
    while (status >= 0 && decoder->clip->samples->len <= most_samples) {
        status = avcodec_receive_frame(decoder->codec, decoder->decoded);
        if (status >= 0)
            status = take_frame(decoder);
        else if (status == AVERROR(EAGAIN))
            status = send_packet(decoder);
    }
    if (status == AVERROR_EOF && decoder->source_samples > 0)
        convert(decoder, NULL);
    return status;
}

/* FFmpeg forgets the declared length of a WAV file that is shorter than that. A writer that could
 * not seek declares a length of 2 GB or so, which promises nothing. */
static bool wav_is_cut_short(AVIOContext *file) {
    uint8_t header[8];
    if (avio_seek(file, 0, SEEK_SET) < 0 || avio_read(file, header, sizeof header) != sizeof header)
        return false;
    int64_t declared_bytes = AV_RL32(header + 4);
    return memcmp(header, "RIFF", 4) == 0 && declared_bytes < 0x7fff0000 &&
           avio_size(file) < declared_bytes;
}

static bool is_cut_short(const Decoder *decoder) {
    const AVStream *stream = decoder->stream;
    int rate_hz = decoder->clip->source_rate_hz;
    if (stream->duration == AV_NOPTS_VALUE)
        return wav_is_cut_short(decoder->container->pb);
    /* A lossy codec's declared length includes its delay and padding. */
    const AVCodecDescriptor *codec = avcodec_descriptor_get(stream->codecpar->codec_id);
    bool is_lossy = codec->props & AV_CODEC_PROP_LOSSY;
    int slack_samples = is_lossy ? PADDING_SAMPLES + rate_hz * PADDING_MILLISECONDS / 1000 : 0;
    return decoder->source_samples + slack_samples <
           av_rescale_q(stream->duration, stream->time_base, (AVRational){1, rate_hz});
}

bool audio_decode(const char *path, int sample_rate_hz, int64_t most_samples, GpnpuClip *clip,
                  GError **error) {
    static gsize silenced;
    if (g_once_init_enter(&silenced)) {
        av_log_set_level(AV_LOG_QUIET);
        g_once_init_leave(&silenced, 1);
    }
    g_auto(Decoder) decoder = {.sample_rate_hz = sample_rate_hz, .clip = clip};
    int status = open_container(&decoder, path);
    if (status >= 0)
        status = open_codec(&decoder);
    if (status < 0)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "not audio that can be read (%s)",
                          av_err2str(status));

    status = read_samples(&decoder, most_samples);
    double seconds = (double)clip->samples->len / sample_rate_hz;
    if (status < 0 && status != AVERROR_EOF)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "the audio is damaged or cut short after %.2f s (%s)", seconds,
                          av_err2str(status));
    if (status == AVERROR_EOF && decoder.source_samples > 0 && is_cut_short(&decoder))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "the audio is cut short: it ends after %.2f s, before its header says",
                          seconds);
    return true;
}
