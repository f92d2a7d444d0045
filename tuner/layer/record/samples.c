#include "record/samples.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/files.h"
#include "common/queries.h"
#include "tracking/counts.h"
#include "tracking/settings.h"

// Which launches matter is known only afterwards, so a process may save several times the cap.
enum { FIRST_SAMPLES_ALLOWANCE = 4, LATER_SAMPLES_ALLOWANCE = 2, SHARE_OF_DEVICE_MEMORY = 4 };

// An image, or the part of a buffer that the arguments in it span.
typedef struct {
    Handle root;
    Signature signature;
    size_t start, end;
    Handle copy;
} Region;

struct Sample {
    Handle context, device;
    Text arguments; // as JSON
    uint64_t bytes;
    Handle *wait_list; // the program's events, and then the copies'
    cl_uint own_waits, wait_count;
    size_t region_count;
    Region regions[];
};

static _Atomic uint64_t bytes_on_device, bytes_saved, bytes_copied_again;

static Region region_of(Handle memory, Signature signature) {
    Region region = {.root = memory, .signature = signature};
    if (signature.kind == IMAGE) {
        driver.clGetImageInfo(memory, CL_IMAGE_ELEMENT_SIZE, sizeof region.end, &region.end, NULL);
        for (int axis = 0; axis < 3 && image_extent(signature, axis); axis++) {
            region.end *= image_extent(signature, axis);
        }
        return region;
    }
    Handle parent = query_handle(driver.clGetMemObjectInfo, memory, CL_MEM_ASSOCIATED_MEMOBJECT);
    // For a buffer on shared virtual memory, Intel's runtime names a parent that it then refuses.
    size_t size = 0;
    if (parent && driver.clGetMemObjectInfo(parent, CL_MEM_SIZE, sizeof size, &size, NULL) == CL_SUCCESS) {
        region.root = parent;
        driver.clGetMemObjectInfo(memory, CL_MEM_OFFSET, sizeof region.start, &region.start, NULL);
    }
    region.end = region.start + (size_t)signature.size;
    return region;
}

// Arguments that share a buffer share a region. Returns its position.
static size_t merge_region(Sample *sample, Region added) {
    size_t index = 0;
    while (index < sample->region_count && sample->regions[index].root != added.root) {
        index++;
    }
    Region *region = &sample->regions[index];
    if (index == sample->region_count) {
        *region = added;
        sample->region_count++;
    }
    region->start = added.start < region->start ? added.start : region->start;
    region->end = added.end > region->end ? added.end : region->end;
    return index;
}

static void describe_arguments(Sample *sample, const Kernel *kernel, const Signature *signatures) {
    for (cl_uint i = 0; i < kernel->argument_count; i++) {
        const Argument *argument = &kernel->arguments[i];
        text_add(&sample->arguments, i ? ",{" : "{");
        if (signatures[i].kind == BUFFER || signatures[i].kind == IMAGE) {
            Region region = region_of(argument_handle(argument), signatures[i]);
            text_format(&sample->arguments, "\"region\":%zu,\"start\":%zu", merge_region(sample, region), region.start);
        } else if (signatures[i].kind == SCALAR) {
            text_add(&sample->arguments, "\"value\":\"");
            text_add_hex(&sample->arguments, argument_bytes(argument), argument->size);
            text_add(&sample->arguments, "\"");
        }
        text_add(&sample->arguments, "}");
    }
    for (size_t i = 0; i < sample->region_count; i++) {
        sample->bytes += sample->regions[i].end - sample->regions[i].start;
    }
}

static const char *why_no_room(const Sample *sample, const Device *device, bool is_first) {
    uint64_t allowance = settings.max_bytes * (is_first ? FIRST_SAMPLES_ALLOWANCE : LATER_SAMPLES_ALLOWANCE);
    uint64_t on_device = atomic_load(&bytes_on_device); // this sample's included
    if (sample->bytes > settings.max_bytes || atomic_load(&bytes_saved) + on_device > allowance) {
        return "cap";
    }
    if (!is_first && atomic_fetch_add(&bytes_copied_again, sample->bytes) > allowance) {
        return "cap";
    }
    return on_device > device->memory_bytes / SHARE_OF_DEVICE_MEMORY ? "copy" : NULL;
}

static bool copy_region(Sample *sample, Region *region, const Launch *launch) {
    size_t length = region->end - region->start;
    region->copy = driver.clCreateBuffer(sample->context, CL_MEM_READ_WRITE, length, NULL, NULL);
    if (!region->copy) {
        return false;
    }
    Handle *event = &sample->wait_list[sample->wait_count];
    cl_int status;
    if (region->signature.kind == IMAGE) {
        size_t origin[3] = {0}, extents[3];
        for (int axis = 0; axis < 3; axis++) {
            extents[axis] = image_extent(region->signature, axis) ? image_extent(region->signature, axis) : 1;
        }
        status = driver.clEnqueueCopyImageToBuffer(launch->queue, region->root, region->copy, origin, extents, 0,
                                                   launch->wait_count, launch->wait_list, event);
    } else {
        status = driver.clEnqueueCopyBuffer(launch->queue, region->root, region->copy, region->start, 0, length,
                                            launch->wait_count, launch->wait_list, event);
    }
    sample->wait_count += status == CL_SUCCESS;
    return status == CL_SUCCESS;
}

static bool copy_regions(Sample *sample, const Launch *launch) {
    sample->wait_list = calloc(launch->wait_count + sample->region_count + 1, sizeof(Handle));
    if (!sample->wait_list || (launch->wait_count && !launch->wait_list)) {
        return false;
    }
    for (cl_uint i = 0; i < launch->wait_count; i++) {
        sample->wait_list[i] = launch->wait_list[i];
    }
    sample->own_waits = sample->wait_count = launch->wait_count;
    bool copied = true;
    for (size_t i = 0; copied && i < sample->region_count; i++) {
        copied = copy_region(sample, &sample->regions[i], launch);
    }
    return copied;
}

Sample *sample_start(const Launch *launch, const Kernel *kernel, const Signature *signatures, bool is_first,
                     const char **reason) {
    *reason = "copy";
    Sample *sample = calloc(1, sizeof(Sample) + kernel->argument_count * sizeof(Region));
    if (!sample) {
        return NULL;
    }
    sample->context = query_handle(driver.clGetCommandQueueInfo, launch->queue, CL_QUEUE_CONTEXT);
    sample->device = query_handle(driver.clGetCommandQueueInfo, launch->queue, CL_QUEUE_DEVICE);
    describe_arguments(sample, kernel, signatures);
    atomic_fetch_add(&bytes_on_device, sample->bytes);
    const Device *device = device_find(sample->device);
    const char *no_room = device ? why_no_room(sample, device, is_first) : *reason;
    if (no_room || sample->arguments.failed || !copy_regions(sample, launch)) {
        *reason = no_room ? no_room : *reason;
        sample_free(sample);
        return NULL;
    }
    return sample;
}

Launch sample_launch(const Sample *sample, Launch launch) {
    if (sample->region_count) {
        launch.wait_count = sample->wait_count;
        launch.wait_list = sample->wait_list;
    }
    return launch;
}

// Files are named by their contents, so equal ones are stored once. Zeros need no file.
static bool save_contents(const uint8_t *contents, size_t length, Text *line) {
    if (contents[0] == 0 && memcmp(contents, contents + 1, length - 1) == 0) {
        return true;
    }
    Digest name = fingerprint_of(contents, length);
    text_add_hex(line, &name, sizeof name);
    Text path = {0};
    text_format(&path, "%s/data/", settings.journal);
    text_add_hex(&path, &name, sizeof name);
    bool saved = !path.failed && is_file(path.data);
    if (!saved && !path.failed) {
        saved = write_file(path.data, contents, length);
        atomic_fetch_add(&bytes_saved, length);
    }
    text_free(&path);
    return saved;
}

static bool save_region(const Region *region, Handle queue, Text *line) {
    size_t length = region->end - region->start;
    uint8_t *contents = malloc(length);
    text_format(line, "{\"start\":%zu,\"length\":%zu,\"file\":\"", region->start, length);
    bool saved =
        contents &&
        driver.clEnqueueReadBuffer(queue, region->copy, true, 0, length, contents, 0, NULL, NULL) == CL_SUCCESS &&
        save_contents(contents, length, line);
    text_add(line, "\"}");
    free(contents);
    return saved;
}

void sample_save(const Sample *sample, unsigned counter, uint64_t nanoseconds) {
    // A queue of our own, since the program's may be held up by a user event.
    Handle queue = sample->region_count ? driver.clCreateCommandQueue(sample->context, sample->device, 0, NULL) : NULL;
    Text line = {0};
    text_format(&line, "{\"type\":\"sample\",\"counter\":%u,\"ns\":%" PRIu64 ",\"arguments\":[%s],\"regions\":[",
                counter, nanoseconds, text_string(&sample->arguments));
    bool saved = true;
    for (size_t i = 0; saved && i < sample->region_count; i++) {
        text_add(&line, i ? "," : "");
        saved = queue && save_region(&sample->regions[i], queue, &line);
    }
    text_add(&line, "]}");
    if (saved) {
        journal_write(&line);
    }
    text_free(&line);
    if (queue) {
        driver.clReleaseCommandQueue(queue);
    }
}

void sample_free(Sample *sample) {
    if (!sample) {
        return;
    }
    for (cl_uint i = sample->own_waits; i < sample->wait_count; i++) {
        driver.clReleaseEvent(sample->wait_list[i]);
    }
    for (size_t i = 0; i < sample->region_count; i++) {
        if (sample->regions[i].copy) {
            driver.clReleaseMemObject(sample->regions[i].copy);
        }
    }
    atomic_fetch_sub(&bytes_on_device, sample->bytes);
    text_free(&sample->arguments);
    free(sample->wait_list);
    free(sample);
}

bool samples_are_pressing(void) {
    return atomic_load(&bytes_on_device) > settings.max_bytes / 4;
}
