/* Finds which way up a picture's file says that it is. */
#ifndef GPNPU_EXIF_H
#define GPNPU_EXIF_H

#include <stddef.h>
#include <stdint.h>

/* Each takes a whole file of its format, and gives EXIF's orientation, from 1 to 8. It is 1, for
 * upright, where the file does not say. */
int exif_orientation_of_jpeg(const uint8_t *bytes, size_t size);
int exif_orientation_of_png(const uint8_t *bytes, size_t size);
int exif_orientation_of_webp(const uint8_t *bytes, size_t size);

#endif
