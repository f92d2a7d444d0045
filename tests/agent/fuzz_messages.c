// Feeds the agent's reader any bytes, over a made-up driver that touches all the memory that it is handed.
// It is built with clock_gettime, flock and setenv renamed, so that no input can spin, hold a file or change a path.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "agent/devices.h"
#include "agent/messages.h"
#include "agent/objects.h"
#include "agent/scratch.h"

enum { LARGEST = 1 << 16, NUMBERS = 256 };

typedef struct {
    int references;
    size_t size;
    char *bytes;
    Handle program;
    void (*destructor)(Handle, void *);
    void *destructor_data;
} Thing;

static char the_device, sink[LARGEST];

int clock_gettime(clockid_t clock, struct timespec *now) {
    static time_t seconds;
    *now = (struct timespec){.tv_sec = ++seconds};
    return 0;
}

int flock(int file, int how) {
    static int calls;
    errno = EWOULDBLOCK;
    return calls++ ? -1 : 0;
}

int setenv(const char *name, const char *value, int replace) {
    return strlen(name) + strlen(value) ? 0 : -1;
}

static Handle make(size_t size, cl_int *status) {
    Thing *thing = size <= LARGEST ? calloc(1, sizeof *thing) : NULL;
    *status = thing ? CL_SUCCESS : CL_INVALID_BUFFER_SIZE;
    if (thing) {
        *thing = (Thing){1, size, calloc(size + 1, 1)};
    }
    return thing;
}

static cl_int retain(Handle thing) {
    ((Thing *)thing)->references++;
    return CL_SUCCESS;
}

static cl_int release(Handle handle) {
    Thing *thing = handle;
    if (--thing->references == 0) {
        if (thing->destructor) {
            thing->destructor(thing, thing->destructor_data);
        }
        free(thing->bytes);
        free(thing);
    }
    return CL_SUCCESS;
}

static cl_int touch(Input bytes, size_t size) {
    memcpy(sink, bytes, size < LARGEST ? size : LARGEST);
    return CL_SUCCESS;
}

static bool holds(const Thing *buffer, size_t offset, size_t size) {
    return offset <= buffer->size && size <= buffer->size - offset;
}

static cl_int info(Handle object, cl_uint name, size_t size, void *value, size_t *size_out) {
    size_t answer[3] = {name == CL_KERNEL_PROGRAM ? (size_t)((Thing *)object)->program : 8};
    size_t needed = name == CL_KERNEL_PROGRAM || name == CL_PROGRAM_BINARY_SIZES ? sizeof *answer : name % 25;
    if (name == CL_PROGRAM_BINARIES && size == sizeof(void *)) {
        memset(*(void **)value, 1, *answer);
    } else if (value) {
        memcpy(value, answer, size < needed ? size : needed);
    }
    if (size_out) {
        *size_out = needed;
    }
    return CL_SUCCESS;
}

static cl_int info_of_device(Handle object, cl_uint name, size_t size, void *value, size_t *size_out) {
    return info(object, name == CL_KERNEL_PROGRAM ? 1 : name & ~2U, size, value, size_out);
}

static cl_int info_of_argument(Handle kernel, cl_uint index, cl_uint name, size_t size, void *value, size_t *out) {
    return info_of_device(kernel, name, size, value, out);
}

static cl_int info_of_program(Handle program, Handle device, cl_uint name, size_t size, void *value, size_t *out) {
    return info_of_device(program, name, size, value, out);
}

static cl_int platforms(cl_uint room, Handle *found, cl_uint *count) {
    *found = &the_device;
    *(count ? count : &room) = 1;
    return CL_SUCCESS;
}

static cl_int devices(Handle platform, cl_ulong type, cl_uint room, Handle *found, cl_uint *count) {
    return platforms(room, found, count);
}

static Handle context(Input properties, cl_uint count, Input devices, Pointer callback, Pointer data, cl_int *status) {
    return make(0, status);
}

static Handle queue(Handle context, Handle device, cl_ulong properties, cl_int *status) {
    return make(0, status);
}

static Handle from_source(Handle context, cl_uint count, const char **code, const size_t *length, cl_int *status) {
    touch(*code, *length);
    return make(0, status);
}

static Handle from_binary(Handle context, cl_uint count, Input devices, const size_t *length, const char **code,
                          Pointer each, cl_int *status) {
    return from_source(context, count, code, length, status);
}

static cl_int build(Handle program, cl_uint count, Input devices, const char *options, Pointer callback, Pointer data) {
    return strlen(options) % 7 == 1 ? CL_BUILD_PROGRAM_FAILURE : CL_SUCCESS;
}

static Handle kernel(Handle program, const char *name, cl_int *status) {
    Thing *made = make(strlen(name), status);
    if (made) {
        made->program = program;
    }
    return made;
}

static cl_int argument(Thing *kernel, cl_uint index, size_t size, Input value) {
    return kernel->references && value ? touch(value, size) : CL_SUCCESS;
}

static Handle buffer(Handle context, cl_ulong flags, size_t size, char *host, cl_int *status) {
    if (host && size) {
        host[0] = host[size - 1] = 1;
    }
    return make(size, status);
}

static cl_int on_release(Thing *buffer, void (*destructor)(Handle, void *), void *data) {
    buffer->destructor = destructor;
    buffer->destructor_data = data;
    return CL_SUCCESS;
}

static Handle sub_buffer(Handle whole, cl_ulong flags, cl_uint type, const cl_buffer_region *region, cl_int *status) {
    return make(holds(whole, region->origin, region->size) ? region->size : SIZE_MAX, status);
}

static Handle image(Handle context, cl_ulong flags, Input form, const cl_image_desc *shape, Pointer host, cl_int *out) {
    return make(shape->image_width, out);
}

static Handle sampler(Handle context, cl_uint normalized, cl_uint addressing, cl_uint filter, cl_int *status) {
    return make(0, status);
}

static cl_int read_buffer(Handle queue, Thing *from, cl_uint blocks, size_t offset, size_t size, void *to) {
    return holds(from, offset, size) && memcpy(to, from->bytes + offset, size) ? CL_SUCCESS : CL_INVALID_VALUE;
}

static cl_int write_buffer(Handle queue, Thing *to, cl_uint blocks, size_t offset, size_t size, Input from) {
    return holds(to, offset, size) && memcpy(to->bytes + offset, from, size) ? CL_SUCCESS : CL_INVALID_VALUE;
}

static cl_int copy(Handle queue, Thing *from, Thing *to) {
    return from->references && to->references ? CL_SUCCESS : CL_INVALID_VALUE;
}

static cl_int fill(Handle queue, Thing *to, Input pattern, size_t length, size_t offset, size_t size) {
    return holds(to, offset, size) ? touch(pattern, length) : CL_INVALID_VALUE;
}

static cl_int enqueue(Handle queue, Thing *kernel, cl_uint dimensions, Input offset, const size_t *global, Input local,
                      cl_uint count, Input waits, Handle *event) {
    cl_int status = global[dimensions - 1] && kernel->references ? CL_SUCCESS : CL_INVALID_GLOBAL_WORK_SIZE;
    if (event && !status) {
        *event = make(*global % 5, &status);
    }
    return status;
}

static cl_int wait(cl_uint count, Thing *const *events) {
    return (*events)->size == 4 ? CL_OUT_OF_RESOURCES : CL_SUCCESS;
}

static cl_int finish(Thing *queue) {
    return queue->references ? CL_SUCCESS : CL_INVALID_VALUE;
}

#define MOCK(name, function) *(void **)&driver.name = (void *)(function)

int LLVMFuzzerInitialize(int *count, char ***words) {
    MOCK(clGetPlatformIDs, platforms), MOCK(clGetDeviceIDs, devices), MOCK(clCreateContext, context);
    MOCK(clCreateCommandQueue, queue), MOCK(clGetPlatformInfo, info_of_device), MOCK(clGetDeviceInfo, info_of_device);
    MOCK(clGetProgramInfo, info), MOCK(clGetProgramBuildInfo, info_of_program), MOCK(clGetKernelInfo, info);
    MOCK(clGetKernelWorkGroupInfo, info_of_program), MOCK(clGetKernelArgInfo, info_of_argument);
    MOCK(clGetMemObjectInfo, info_of_device), MOCK(clGetEventProfilingInfo, info_of_device);
    MOCK(clCreateProgramWithSource, from_source), MOCK(clCreateProgramWithBinary, from_binary);
    MOCK(clBuildProgram, build), MOCK(clCreateKernel, kernel), MOCK(clSetKernelArg, argument);
    MOCK(clCreateBuffer, buffer), MOCK(clSetMemObjectDestructorCallback, on_release), MOCK(clCreateImage, image);
    MOCK(clCreateSubBuffer, sub_buffer), MOCK(clCreateSampler, sampler), MOCK(clEnqueueReadBuffer, read_buffer);
    MOCK(clEnqueueWriteBuffer, write_buffer), MOCK(clEnqueueCopyBuffer, copy), MOCK(clEnqueueFillBuffer, fill);
    MOCK(clEnqueueCopyBufferToImage, copy), MOCK(clEnqueueCopyImageToBuffer, copy), MOCK(clRetainProgram, retain);
    MOCK(clEnqueueNDRangeKernel, enqueue), MOCK(clWaitForEvents, wait), MOCK(clFinish, finish);
    MOCK(clReleaseProgram, release), MOCK(clReleaseKernel, release), MOCK(clReleaseMemObject, release);
    MOCK(clReleaseSampler, release), MOCK(clReleaseEvent, release);
    Text answer = {0};
    list_devices(&(Command){.bytes = "", .length = 1}, &answer);
    text_free(&answer);
    if (open_device(&(Command){0}, &answer) || !make_scratch("scratch")) {
        abort();
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Text reply = {0};
    run_message((const char *)data, size, &reply);
    text_free(&reply);
    for (size_t number = 0; number < NUMBERS; number++) {
        release_object(&(Command){.words = {number}}, &reply);
    }
    return 0;
}
