/* Decodes an audio file to mono samples, through FFmpeg.
 *
 * FFmpeg would also open URLs, and playlists that name other files, so it is held to the file
 * protocol and a list of plain containers. The resampler takes the format from the frames, and
 * follows when it changes.
 * The decoder stays open between calls, so that a recording of any length is read piece by piece.
 */
#include "decoders.h"

#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/crc.h>
#include <libavutil/intreadwrite.h>
#include <libavutil/opt.h>
#include <libswresample/swresample.h>

enum {
    /* Together, more than the delay and padding that a lossy codec adds to a clip. */
    PADDING_SAMPLES = 4096,
    PADDING_MILLISECONDS = 50,
    OGG_HEADER_BYTES = 27,
    OGG_MOST_PAGE_BYTES = OGG_HEADER_BYTES + 255 + 255 * 255,
};

static const char containers[] = "flac,wav,w64,mp3,ogg,mov,aac,aiff,au,caf,matroska,nistsphere";

/* How the tags begin that programs add to a file, and that end up inside it when two are joined. */
static const char *const tags[] = {"ID3", "TAG", "APETAGEX", "LYRICSBEGIN", NULL};

typedef struct {
    AVFormatContext *container;
    AVStream *stream;
    AVCodecContext *codec;
    SwrContext *resampler;
    AVPacket *packet;
    AVFrame *decoded, *converted;
    int sample_rate_hz;
    double seconds; /* decoded so far */
    /* The lengths that the file declares, or 0; and the time at which the last packet ends. */
    double stream_seconds, file_seconds, packet_end_seconds;
    bool ended;
    GpnpuClip *clip;
} Decoder;

static void decoder_free(void *place) {
    Decoder *decoder = place;
    av_frame_free(&decoder->converted);
    av_frame_free(&decoder->decoded);
    av_packet_free(&decoder->packet);
    swr_free(&decoder->resampler);
    avcodec_free_context(&decoder->codec);
    avformat_close_input(&decoder->container);
    g_free(decoder);
}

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

static bool is_lossy(const AVStream *stream) {
    const AVCodecDescriptor *codec = avcodec_descriptor_get(stream->codecpar->codec_id);
    return codec && codec->props & AV_CODEC_PROP_LOSSY;
}

/* FFmpeg's analysis decodes the start twice, which only lossy codecs need, to trim their padding
 * rightly. It also guesses at lengths, so the declared ones are taken first. */
static int analyse(Decoder *decoder) {
    const AVStream *stream = decoder->stream;
    decoder->stream_seconds = (double)MAX(stream->duration, 0) * av_q2d(stream->time_base);
    if (decoder->container->nb_streams == 1)
        decoder->file_seconds = (double)MAX(decoder->container->duration, 0) / AV_TIME_BASE;
    return is_lossy(stream) ? avformat_find_stream_info(decoder->container, NULL) : 0;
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
    if (frame->sample_rate < GPNPU_LOWEST_RATE_HZ || frame->sample_rate > GPNPU_HIGHEST_RATE_HZ)
        return AVERROR_INVALIDDATA;
    if (frame->ch_layout.order == AV_CHANNEL_ORDER_UNSPEC)
        av_channel_layout_default(&frame->ch_layout, frame->ch_layout.nb_channels);
    GpnpuClip *clip = decoder->clip;
    if (!clip->source_rate_hz || frame->sample_rate != decoder->sample_rate_hz)
        clip->source_rate_hz = frame->sample_rate;
    clip->source_channels = MAX(clip->source_channels, frame->ch_layout.nb_channels);
    decoder->seconds += (double)frame->nb_samples / frame->sample_rate;
    int status = convert(decoder, frame);
    if (status != AVERROR_INPUT_CHANGED)
        return status;
    convert(decoder, NULL);
    swr_close(decoder->resampler);
    return convert(decoder, frame);
}

static bool begins_tag(const uint8_t *bytes, int size) {
    for (const char *const *tag = tags; *tag; tag++)
        if (bytes[0] == **tag && (size_t)size >= strlen(*tag) &&
            memcmp(bytes, *tag, strlen(*tag)) == 0)
            return true;
    return false;
}

/* A tag behind a FLAC file's last frame is in that frame's packet, where it would spoil the
 * checksum. A frame, with its checksum, has the checksum 0. */
static void trim_flac_tag(AVPacket *packet) {
    const AVCRC *table = av_crc_get_table(AV_CRC_16_ANSI);
    if (av_crc(table, 0, packet->data, (size_t)packet->size) == 0)
        return;
    uint32_t checksum = 0;
    for (int size = 1; size < packet->size; size++) {
        checksum = av_crc(table, checksum, packet->data + size - 1, 1);
        if (checksum == 0 && begins_tag(packet->data + size, packet->size - size))
            av_shrink_packet(packet, size);
    }
}

/* Sends nothing where the packet is another stream's, or a tag or padding that the codec refuses.
 */
static int send_packet(Decoder *decoder) {
    AVPacket *packet = decoder->packet;
    av_packet_unref(packet);
    int status = av_read_frame(decoder->container, packet);
    if (status < 0)
        return status == AVERROR_EOF ? avcodec_send_packet(decoder->codec, NULL) : status;
    if (packet->stream_index != decoder->stream->index || packet->size == 0)
        return 0;
    decoder->packet_end_seconds =
        ((double)packet->pts + (double)packet->duration) * av_q2d(decoder->stream->time_base);
    if (decoder->codec->codec_id == AV_CODEC_ID_FLAC)
        trim_flac_tag(packet);
    status = avcodec_send_packet(decoder->codec, packet);
    bool is_filler = decoder->codec->codec_id == AV_CODEC_ID_MP3 &&
                     (packet->data[0] == 0 || begins_tag(packet->data, packet->size));
    return status == AVERROR_INVALIDDATA && is_filler ? 0 : status;
}

/* Zeros behind a whole FLAC frame leave its checksum right. The codec gives the frame, and then
 * refuses the rest of the packet. */
static bool is_padded_flac(const Decoder *decoder) {
    static const uint8_t zeros[8] = {0};
    const AVPacket *packet = decoder->packet;
    return decoder->codec->codec_id == AV_CODEC_ID_FLAC && packet->size >= (int)sizeof zeros &&
           memcmp(packet->data + packet->size - sizeof zeros, zeros, sizeof zeros) == 0 &&
           av_crc(av_crc_get_table(AV_CRC_16_ANSI), 0, packet->data, (size_t)packet->size) == 0;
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
        else if (status == AVERROR_INVALIDDATA && is_padded_flac(decoder))
            status = 0;
    }
    if (status == AVERROR_EOF && decoder->seconds > 0)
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

/* Ogg declares no length, but each page declares its own, in a table that follows its header. */
static bool ogg_is_cut_short(AVIOContext *file) {
    g_autofree uint8_t *tail = g_malloc(OGG_MOST_PAGE_BYTES);
    if (avio_seek(file, MAX(avio_size(file) - OGG_MOST_PAGE_BYTES, 0), SEEK_SET) < 0)
        return false;
    int size = avio_read(file, tail, OGG_MOST_PAGE_BYTES), page = size - (int)sizeof "OggS";
    while (page >= 0 && memcmp(tail + page, "OggS", sizeof "OggS") != 0) /* with its version, 0 */
        page--;
    int table = page + OGG_HEADER_BYTES;
    if (page < 0 || table > size)
        return page >= 0;
    int segments = tail[table - 1], end = table + segments;
    for (int segment = 0; segment < segments && end <= size; segment++)
        end += tail[table + segment];
    return end > size;
}

static bool is_cut_short(const Decoder *decoder) {
    const char *container = decoder->container->iformat->name;
    double rate_hz = decoder->clip->source_rate_hz;
    /* A lossy codec's declared length includes its delay and padding. */
    double padding_seconds = PADDING_SAMPLES / rate_hz + PADDING_MILLISECONDS / 1000.0;
    if (g_str_equal(container, "ogg"))
        return ogg_is_cut_short(decoder->container->pb);
    if (g_str_has_prefix(container, "matroska")) /* whose packets may leave gaps */
        return decoder->packet_end_seconds + padding_seconds < decoder->file_seconds;
    if (decoder->stream_seconds == 0)
        return wav_is_cut_short(decoder->container->pb);
    return decoder->seconds + (is_lossy(decoder->stream) ? padding_seconds : 0.5 / rate_hz) <
           decoder->stream_seconds;
}

static bool open_decoder(const char *path, int sample_rate_hz, GpnpuClip *clip, GError **error) {
    Decoder *decoder = clip->place = g_new(Decoder, 1);
    clip->free_place = decoder_free;
    *decoder = (Decoder){.sample_rate_hz = sample_rate_hz, .clip = clip};
    int status = open_container(decoder, path);
    if (status >= 0)
        status = analyse(decoder);
    if (status >= 0)
        status = open_codec(decoder);
    return status >= 0 || gpnpu_fail(error, GPNPU_ERROR_INPUT, "not audio that can be read (%s)",
                                     av_err2str(status));
}

bool audio_decode(const char *path, int sample_rate_hz, int64_t most_samples, GpnpuClip *clip,
                  GError **error) {
    if (!clip->place && !open_decoder(path, sample_rate_hz, clip, error))
        return false;
    Decoder *decoder = clip->place;
    if (decoder->ended)
        return true;
    int status = read_samples(decoder, most_samples);
    decoder->ended = status == AVERROR_EOF;
    if (status < 0 && !decoder->ended)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "the audio is damaged or cut short after %.2f s (%s)", decoder->seconds,
                          av_err2str(status));
    if (decoder->ended && decoder->seconds > 0 && is_cut_short(decoder))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "the audio is cut short: it ends after %.2f s, before its header says",
                          decoder->seconds);
    return true;
}

void decoders_silence(void) {
    av_log_set_level(AV_LOG_QUIET);
}
