/* The command's decoders, which it lends to the jobs. They need nothing else of the command. */
#ifndef GPNPU_DECODERS_H
#define GPNPU_DECODERS_H

#include <gpnpu/values.h>

/* Keeps FFmpeg from printing. Call it before any thread decodes. */
void decoders_silence(void);

/* A GpnpuAudioDecoder (audio.c). */
bool audio_decode(const char *path, int sample_rate_hz, int64_t most_samples, GpnpuClip *clip,
                  GError **error);

/* A GpnpuPictureDecoder (image.c). */
bool image_decode(const char *path, GpnpuPicture *picture, GError **error);

#endif
