/* The command's audio decoder, which it lends to the jobs. It needs nothing else of the command. */
#ifndef GPNPU_AUDIO_H
#define GPNPU_AUDIO_H

#include <gpnpu/jobs.h>

enum { AUDIO_LOWEST_RATE_HZ = 1000, AUDIO_HIGHEST_RATE_HZ = 768000 };

/* A GpnpuAudioDecoder. */
bool audio_decode(const char *path, int sample_rate_hz, int64_t most_samples, GpnpuClip *clip,
                  GError **error);

#endif
