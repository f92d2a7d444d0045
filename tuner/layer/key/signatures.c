#include "key/signatures.h"

#include <inttypes.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { EXTENT_BITS = 21, FIRST_ORDER = 0x10B0, FIRST_TYPE = 0x10D0, FIRST_ADDRESSING = 0x1130, FIRST_FILTER = 0x1140 };

// In the order of OpenCL's constants. A suite cannot hold those that are NULL.
static const char *const ORDERS[] = {"r", "a", "rg", "ra", NULL, "rgba", "bgra", NULL, "intensity", "luminance"};
static const char *const TYPES[] = {"snorm_int8",
                                    "snorm_int16",
                                    "unorm_int8",
                                    "unorm_int16",
                                    NULL,
                                    NULL,
                                    NULL,
                                    "signed_int8",
                                    "signed_int16",
                                    "signed_int32",
                                    "unsigned_int8",
                                    "unsigned_int16",
                                    "unsigned_int32",
                                    "half_float",
                                    "float"};
static const char *const ADDRESSING[] = {"none", "clamp_to_edge", "clamp", "repeat", "mirrored_repeat"};
static const char *const FILTERS[] = {"nearest", "linear"};

static const Signature unsupported = {.kind = UNSUPPORTED};

Signature describe_buffer(Handle buffer) {
    size_t size = 0;
    driver.clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof size, &size, NULL);
    return size ? (Signature){.kind = BUFFER, .size = size} : unsupported;
}

Signature describe_image(Handle image) {
    cl_uint type = 0, format[2] = {0};
    driver.clGetMemObjectInfo(image, CL_MEM_TYPE, sizeof type, &type, NULL);
    driver.clGetImageInfo(image, CL_IMAGE_FORMAT, sizeof format, format, NULL);
    cl_uint order = format[0] - FIRST_ORDER, channel = format[1] - FIRST_TYPE;
    bool named = order < COUNT(ORDERS) && ORDERS[order] && channel < COUNT(TYPES) && TYPES[channel];
    if (!named || (type != CL_MEM_OBJECT_IMAGE2D && type != CL_MEM_OBJECT_IMAGE3D)) {
        return unsupported;
    }
    Signature signature = {.kind = IMAGE, .modes = {(uint8_t)order, (uint8_t)channel}};
    for (cl_uint axis = 0; axis < (type == CL_MEM_OBJECT_IMAGE3D ? 3U : 2U); axis++) {
        size_t extent = 0;
        driver.clGetImageInfo(image, CL_IMAGE_WIDTH + axis, sizeof extent, &extent, NULL);
        if (extent == 0 || extent >> EXTENT_BITS) {
            return unsupported;
        }
        signature.size |= (uint64_t)extent << EXTENT_BITS * axis;
    }
    return signature;
}

Signature describe_sampler(Handle sampler) {
    cl_uint normalized = 0, addressing = 0, filter = 0;
    driver.clGetSamplerInfo(sampler, CL_SAMPLER_NORMALIZED_COORDS, sizeof normalized, &normalized, NULL);
    driver.clGetSamplerInfo(sampler, CL_SAMPLER_ADDRESSING_MODE, sizeof addressing, &addressing, NULL);
    driver.clGetSamplerInfo(sampler, CL_SAMPLER_FILTER_MODE, sizeof filter, &filter, NULL);
    addressing -= FIRST_ADDRESSING;
    filter -= FIRST_FILTER;
    if (addressing >= COUNT(ADDRESSING) || filter >= COUNT(FILTERS)) {
        return unsupported;
    }
    return (Signature){.kind = SAMPLER, .modes = {normalized != 0, (uint8_t)addressing, (uint8_t)filter}};
}

size_t image_extent(Signature image, int axis) {
    return (size_t)(image.size >> EXTENT_BITS * axis & ((1U << EXTENT_BITS) - 1));
}

void signature_as_text(Signature signature, Text *text) {
    static const char *const sized[] = {[SCALAR] = "scalar", [LOCAL] = "local", [BUFFER] = "buffer"};
    const uint8_t *modes = signature.modes;
    switch (signature.kind) {
    case SCALAR:
    case LOCAL:
    case BUFFER:
        text_format(text, "%s %" PRIu64, sized[signature.kind], signature.size);
        break;
    case IMAGE:
        text_format(text, "image %zux%zu", image_extent(signature, 0), image_extent(signature, 1));
        if (image_extent(signature, 2)) {
            text_format(text, "x%zu", image_extent(signature, 2));
        }
        text_format(text, " %s %s", ORDERS[modes[0]], TYPES[modes[1]]);
        break;
    case SAMPLER:
        text_format(text, "sampler %d %s %s", modes[0], ADDRESSING[modes[1]], FILTERS[modes[2]]);
        break;
    default:
        text_add(text, "null");
    }
}
