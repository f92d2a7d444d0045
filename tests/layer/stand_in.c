// A STAND-IN for an OpenCL driver, with no layers: it runs no kernel. A launch only writes its local size into the
// buffer that is its first argument. It serves where no real driver can: under qemu, under the thread sanitizer, and
// for timing the library alone.
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "common/opencl.h"

// Defines a function that the headers declare with other types.
#define API(type, name, ...)                                                                                           \
    type own_##name(__VA_ARGS__) __asm__(#name);                                                                       \
    type own_##name(__VA_ARGS__)

enum { ARGUMENTS = 8, MAX_ITEMS = 256, REFUSED_WIDTH = 13 };

typedef struct Object {
    atomic_int references;
    size_t size;
    struct Object *parent; // an event's queue, or a kernel's first argument
    cl_ulong flags;
    char bytes[]; // a buffer's contents, or a kernel's name
} Object;

static char platform, device, context;

static Object *create(size_t size, cl_int *error) {
    Object *object = calloc(1, sizeof *object + size);
    object->references = 1;
    object->size = size;
    if (error) {
        *error = CL_SUCCESS;
    }
    return object;
}

static cl_int retain(Object *object) {
    object->references++;
    return CL_SUCCESS;
}

static cl_int release(Object *object) {
    if (--object->references == 0) {
        free(object);
    }
    return CL_SUCCESS;
}

static cl_int complete(Object *queue, Object **event) {
    if (event) {
        *event = create(0, NULL);
        (*event)->parent = queue;
    }
    return CL_SUCCESS;
}

static cl_int give(const void *answer, size_t length, size_t size, void *value, size_t *size_out) {
    if (value && size < length) {
        return CL_INVALID_VALUE;
    }
    if (value) {
        memcpy(value, answer, length);
    }
    if (size_out) {
        *size_out = length;
    }
    return CL_SUCCESS;
}

#define QUERY cl_uint name, size_t size, void *value, size_t *size_out
#define GIVE(type, ...) give((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}), size, value, size_out)
#define GIVE_TEXT(text) give(text, strlen(text) + 1, size, value, size_out)
#define WAITS cl_uint wait_count, Input waits, Object **event
#define COUNTED(kind)                                                                                                  \
    API(cl_int, clRetain##kind, Object *object) {                                                                      \
        return retain(object);                                                                                         \
    }                                                                                                                  \
    API(cl_int, clRelease##kind, Object *object) {                                                                     \
        return release(object);                                                                                        \
    }

COUNTED(CommandQueue)
COUNTED(MemObject)
COUNTED(Program)
COUNTED(Kernel)
COUNTED(Event)

API(cl_int, clGetPlatformIDs, cl_uint room, Handle *platforms, cl_uint *count) {
    if (count) {
        *count = 1;
    }
    return give(&(Handle){&platform}, sizeof(Handle), room * sizeof(Handle), platforms, NULL);
}

API(cl_int, clGetDeviceIDs, Handle of, cl_ulong type, cl_uint room, Handle *devices, cl_uint *count) {
    return give(&(Handle){&device}, sizeof(Handle), room * sizeof(Handle), devices, NULL);
}

API(cl_int, clGetPlatformInfo, Handle of, QUERY) {
    return GIVE_TEXT(name == CL_PLATFORM_NAME ? "Stand-in" : "1");
}

static const char *setting(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value ? value : otherwise;
}

API(cl_int, clGetDeviceInfo, Handle of, QUERY) {
    switch (name) {
    case CL_DEVICE_PLATFORM:
        return GIVE(Handle, &platform);
    case CL_DEVICE_TYPE:
        return GIVE(cl_ulong, 4);
    case CL_DEVICE_GLOBAL_MEM_SIZE:
        return GIVE(cl_ulong, 1 << 30);
    case CL_DEVICE_MAX_COMPUTE_UNITS:
        return GIVE(cl_uint, 2);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES:
        return GIVE(size_t, MAX_ITEMS, MAX_ITEMS, 64);
    case CL_DEVICE_VERSION:
        return GIVE_TEXT(setting("STAND_IN_VERSION", "1"));
    case CL_DEVICE_EXTENSIONS:
        return GIVE_TEXT(setting("STAND_IN_EXTENSIONS", ""));
    case CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT:
        return GIVE(cl_uint, getenv("STAND_IN_NON_UNIFORM") != NULL);
    default:
        return GIVE_TEXT(name == CL_DEVICE_NAME ? "Stand-in device" : "1");
    }
}

API(Handle, clCreateContext, Input properties, cl_uint count, Input devices, Pointer notify, Pointer data,
    cl_int *error) {
    return &context;
}

API(Handle, clCreateCommandQueue, Handle in, Handle on, cl_ulong flags, cl_int *error) {
    Object *queue = create(0, error);
    queue->flags = flags;
    return queue;
}

API(cl_int, clGetCommandQueueInfo, Object *queue, QUERY) {
    if (name == CL_QUEUE_PROPERTIES) {
        return GIVE(cl_ulong, queue->flags);
    }
    return GIVE(Handle, name == CL_QUEUE_DEVICE ? &device : &context);
}

API(Handle, clCreateBuffer, Handle in, cl_ulong flags, size_t size, Pointer host, cl_int *error) {
    return create(size, error);
}

API(cl_int, clGetMemObjectInfo, Object *buffer, QUERY) {
    return name == CL_MEM_SIZE ? GIVE(size_t, buffer->size) : GIVE(Handle, NULL);
}

API(Handle, clCreateProgramWithSource, Handle in, cl_uint count, Pointer strings, Input lengths, cl_int *error) {
    return create(0, error);
}

API(cl_int, clBuildProgram, Handle program, cl_uint count, Input devices, Input options, Pointer notify, Pointer data) {
    return CL_SUCCESS;
}

API(Handle, clCreateKernel, Handle program, const char *name, cl_int *error) {
    Object *kernel = create(strlen(name) + 1, error);
    memcpy(kernel->bytes, name, kernel->size);
    return kernel;
}

API(cl_int, clGetKernelInfo, Object *kernel, QUERY) {
    return name == CL_KERNEL_NUM_ARGS ? GIVE(cl_uint, ARGUMENTS) : GIVE_TEXT(kernel->bytes);
}

API(cl_int, clGetKernelWorkGroupInfo, Handle kernel, Handle on, QUERY) {
    if (name == CL_KERNEL_COMPILE_WORK_GROUP_SIZE) {
        return GIVE(size_t, 0, 0, 0);
    }
    return GIVE(size_t, name == CL_KERNEL_WORK_GROUP_SIZE ? MAX_ITEMS : 4);
}

API(cl_int, clSetKernelArg, Object *kernel, cl_uint index, size_t size, Input value) {
    if (index == 0) {
        kernel->parent = *(Object *const *)value;
    }
    return CL_SUCCESS;
}

#ifndef SIMULATED
API(cl_int, clEnqueueNDRangeKernel, Object *queue, Object *kernel, cl_uint dimensions, Input offset, Input global,
    const size_t *local, WAITS) {
    cl_uint width = local ? (cl_uint)local[0] : 0;
    if (width == REFUSED_WIDTH) {
        return CL_INVALID_WORK_GROUP_SIZE;
    }
    memcpy(kernel->parent->bytes, &width, sizeof width);
    return complete(queue, event);
}

API(cl_int, clGetEventProfilingInfo, Handle event, QUERY) {
    return GIVE(cl_ulong, name == CL_PROFILING_COMMAND_END ? 2000 : 1000);
}
#endif

API(cl_int, clEnqueueCopyBuffer, Object *queue, Object *from, Object *to, size_t from_at, size_t to_at, size_t size,
    WAITS) {
    memcpy(to->bytes + to_at, from->bytes + from_at, size);
    return complete(queue, event);
}

API(cl_int, clEnqueueReadBuffer, Object *queue, Object *buffer, cl_uint blocking, size_t at, size_t size, void *host,
    WAITS) {
    memcpy(host, buffer->bytes + at, size);
    return complete(queue, event);
}

API(cl_int, clGetEventInfo, Object *event, QUERY) {
    return name == CL_EVENT_COMMAND_QUEUE ? GIVE(Handle, event->parent) : GIVE(cl_int, CL_COMPLETE);
}
