// What an argument adds to a launch's key. lwstune/workload/key.py gives the text form.
#pragma once

#include "common/opencl.h"
#include "common/text.h"

typedef enum { UNSET, SCALAR, LOCAL, NULL_POINTER, BUFFER, IMAGE, SAMPLER, UNSUPPORTED } Kind;
// What a parameter is declared as, where that is known.
enum { KIND_OBJECT = 'o', KIND_LOCAL = 'l', KIND_SCALAR = 's' };

typedef struct {
    uint32_t kind;
    uint8_t modes[4]; // an image's order and channel type, or a sampler's modes, as positions in lists of names
    uint64_t size;    // in bytes; for an image, its three extents
} Signature;

Signature describe_buffer(Handle buffer);
Signature describe_image(Handle image);
Signature describe_sampler(Handle sampler);
// The depth of a 2-D image is 0.
size_t image_extent(Signature image, int axis);
void signature_as_text(Signature signature, Text *text);
