#include "agent/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/devices.h"
#include "agent/objects.h"

// Of address space only.
#define FENCE_BYTES ((size_t)1 << (sizeof(void *) > 4 ? 27 : 22))

typedef struct {
    char *start;
    size_t length;
} Mapping;

static void release_memory(Handle memory, size_t size) {
    (void)size;
    driver.clReleaseMemObject(memory);
}

static void unmap(Handle buffer, void *data) {
    (void)buffer;
    Mapping *mapping = data;
    munmap(mapping->start, mapping->length);
    free(mapping);
}

// On a CPU, a kernel that runs off a buffer writes into our heap, and we die some time later of no visible cause.
// A write to a fence kills at once, during the launch that is to blame. Reading one is harmless, since many working
// kernels read a little past their buffers.
static Handle fenced_buffer(size_t size, cl_int *status) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), inner = (size + page - 1) / page * page;
    Mapping *mapping = size < SIZE_MAX / 2 ? malloc(sizeof *mapping) : NULL;
    char *start = mapping ? mmap(NULL, inner + 2 * FENCE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANON, -1, 0) : MAP_FAILED;
    *status = CL_OUT_OF_HOST_MEMORY;
    if (start == MAP_FAILED) {
        free(mapping);
        return NULL;
    }
    *mapping = (Mapping){start, inner + 2 * FENCE_BYTES};
    Handle buffer = NULL;
    if (mprotect(start + FENCE_BYTES, inner, PROT_READ | PROT_WRITE) == 0) {
        cl_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR;
        buffer = driver.clCreateBuffer(opened.context, flags, size, start + FENCE_BYTES, status);
    }
    if (buffer) {
        driver.clSetMemObjectDestructorCallback(buffer, (Pointer)unmap, mapping);
    } else {
        unmap(NULL, mapping);
    }
    return buffer;
}

cl_int make_buffer(const Command *command, Text *answer) {
    (void)answer;
    size_t size = command->words[1];
    cl_int status = CL_SUCCESS;
    Handle buffer = command->words[2] ? fenced_buffer(size, &status)
                                      : driver.clCreateBuffer(opened.context, CL_MEM_READ_WRITE, size, NULL, &status);
    return add_object(command->words[0], (Object){BUFFER, buffer, .release = release_memory}, status);
}

cl_int make_sub_buffer(const Command *command, Text *answer) {
    (void)answer;
    Handle whole = find_handle(command->words[1], BUFFER);
    cl_buffer_region region = {command->words[2], command->words[3]};
    cl_int status = CL_INVALID_MEM_OBJECT;
    Handle part = whole ? driver.clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &status) : NULL;
    return add_object(command->words[0], (Object){BUFFER, part, .release = release_memory}, status);
}

cl_int make_image(const Command *command, Text *answer) {
    (void)answer;
    const size_t *extents = &command->words[4];
    cl_image_format format = {(cl_uint)command->words[2], (cl_uint)command->words[3]};
    cl_image_desc shape = {.image_width = extents[0], .image_height = extents[1], .image_depth = extents[2]};
    shape.image_type = extents[2] ? CL_MEM_OBJECT_IMAGE3D : extents[1] ? CL_MEM_OBJECT_IMAGE2D : CL_MEM_OBJECT_IMAGE1D;
    cl_int status = CL_SUCCESS;
    Handle image = driver.clCreateImage(opened.context, command->words[1], &format, &shape, NULL, &status);
    Object object = {IMAGE, image, {extents[0], extents[1] + !extents[1], extents[2] + !extents[2]}, release_memory};
    return add_object(command->words[0], object, status);
}

static void release_sampler(Handle sampler, size_t size) {
    (void)size;
    driver.clReleaseSampler(sampler);
}

cl_int make_sampler(const Command *command, Text *answer) {
    (void)answer;
    const size_t *modes = &command->words[1];
    cl_int status = CL_SUCCESS;
    Handle sampler =
        driver.clCreateSampler(opened.context, (cl_uint)modes[0], (cl_uint)modes[1], (cl_uint)modes[2], &status);
    return add_object(command->words[0], (Object){SAMPLER, sampler, .release = release_sampler}, status);
}

static void release_bytes(Handle bytes, size_t size) {
    munmap(bytes, size);
}

// They serve later workloads too, so no stray kernel may change them.
cl_int keep_bytes(const Command *command, Text *answer) {
    (void)answer;
    void *copy = mmap(NULL, command->length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (copy == MAP_FAILED) {
        return CL_OUT_OF_HOST_MEMORY;
    }
    mprotect(memcpy(copy, command->bytes, command->length), command->length, PROT_READ);
    return add_object(command->words[0], (Object){BYTES, copy, {command->length}, release_bytes}, CL_SUCCESS);
}

// From bytes that were kept, or else from the command's own.
cl_int write_buffer(const Command *command, Text *answer) {
    (void)answer;
    Handle buffer = find_handle(command->words[0], BUFFER);
    const Object *kept = find_object(command->words[2], BYTES);
    if (!buffer || (command->words[2] && !kept)) {
        return CL_INVALID_MEM_OBJECT;
    }
    const void *bytes = kept ? kept->handle : command->bytes;
    size_t size = kept ? kept->extents[0] : command->length;
    return driver.clEnqueueWriteBuffer(opened.queue, buffer, CL_TRUE, command->words[1], size, bytes, 0, NULL, NULL);
}

// If the command has bytes and those that are read differ, the rest of the message is skipped.
cl_int read_buffer(const Command *command, Text *answer) {
    Handle buffer = find_handle(command->words[0], BUFFER);
    size_t offset = command->words[1], size = command->words[2];
    void *bytes = buffer ? answer_of_size(answer, size) : NULL;
    if (!bytes) {
        return buffer ? CL_OUT_OF_HOST_MEMORY : CL_INVALID_MEM_OBJECT;
    }
    cl_int status = driver.clEnqueueReadBuffer(opened.queue, buffer, CL_TRUE, offset, size, bytes, 0, NULL, NULL);
    bool differs = command->length && (command->length != size || memcmp(bytes, command->bytes, size) != 0);
    return !status && differs ? SKIP_THE_REST : status;
}

// From the start of one buffer to a place in another, or between a buffer and a whole image.
cl_int copy_memory(const Command *command, Text *answer) {
    (void)answer;
    const Object *to = find_object(command->words[0], ANY), *from = find_object(command->words[1], ANY);
    const size_t origin[3] = {0}, offset = command->words[2], size = command->words[3];
    Handle queue = opened.queue;
    if (to && from && to->kind == BUFFER && from->kind == BUFFER) {
        return driver.clEnqueueCopyBuffer(queue, from->handle, to->handle, 0, offset, size, 0, NULL, NULL);
    }
    if (to && from && to->kind == IMAGE && from->kind == BUFFER) {
        return driver.clEnqueueCopyBufferToImage(queue, from->handle, to->handle, 0, origin, to->extents, 0, NULL,
                                                 NULL);
    }
    if (to && from && to->kind == BUFFER && from->kind == IMAGE) {
        return driver.clEnqueueCopyImageToBuffer(queue, from->handle, to->handle, origin, from->extents, 0, 0, NULL,
                                                 NULL);
    }
    return CL_INVALID_MEM_OBJECT;
}

cl_int fill_buffer(const Command *command, Text *answer) {
    (void)answer;
    Handle buffer = find_handle(command->words[0], BUFFER);
    _Alignas(16) char pattern[16];
    if (!buffer || command->length > sizeof pattern) {
        return CL_INVALID_VALUE;
    }
    memcpy(pattern, command->bytes, command->length);
    size_t offset = command->words[1], size = command->words[2];
    return driver.clEnqueueFillBuffer(opened.queue, buffer, pattern, command->length, offset, size, 0, NULL, NULL);
}
