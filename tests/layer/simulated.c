// A SIMULATED GPU for learning, on top of the stand-in. A launch takes the longer, by a clock of its own, the further
// its width is from SIMULATED_BEST. These variables name a width at which something goes wrong:
//   SIMULATED_WRONG   the output is another      SIMULATED_FATAL   the process dies
// With SIMULATED_IDLE, the device idles after every launch that is not 4 wide, which no event shows.
// SIMULATED_SPEED divides every time. Launches beyond the count in SIMULATED_FAILS_AFTER fail.
#define SIMULATED
#include "stand_in.c"

#include <signal.h>

static _Atomic cl_ulong clock_ns = 1000;

static cl_uint number(const char *name) {
    return (cl_uint)atoi(setting(name, "0"));
}

API(cl_int, clEnqueueNDRangeKernel, Object *queue, Object *kernel, cl_uint dimensions, Input offset, Input global,
    const size_t *local, WAITS) {
    cl_uint width = local ? (cl_uint)local[0] : 1, best = number("SIMULATED_BEST");
    if (width == REFUSED_WIDTH) {
        return CL_INVALID_WORK_GROUP_SIZE;
    }
    static atomic_uint launches;
    if (getenv("SIMULATED_FAILS_AFTER") && ++launches > number("SIMULATED_FAILS_AFTER")) {
        return CL_OUT_OF_RESOURCES;
    }
    if (width == number("SIMULATED_FATAL")) {
        raise(SIGKILL);
    }
    Object *output = kernel->parent;
    output->flags = width; // for the program to ask about
    output->bytes[1] = (char)(1 + (width == number("SIMULATED_WRONG")));
    cl_ulong ns = 100000 + 20000 * (cl_ulong)(width > best ? width : best) / (width > best ? best : width);
    ns /= number("SIMULATED_SPEED") ? number("SIMULATED_SPEED") : 1;
    cl_ulong start = atomic_fetch_add(&clock_ns, ns + (width != 4 && getenv("SIMULATED_IDLE") ? 1000000 : 0));
    complete(queue, event);
    if (event) {
        (*event)->flags = start;
        (*event)->size = (size_t)ns;
    }
    return CL_SUCCESS;
}

API(cl_int, clGetEventProfilingInfo, Object *event, QUERY) {
    return GIVE(cl_ulong, event->flags + (name == CL_PROFILING_COMMAND_END ? event->size : 0));
}

API(cl_int, clEnqueueMarkerWithWaitList, Object *queue, WAITS) {
    return complete(queue, event);
}

API(cl_int, clFlush, Handle queue) {
    return CL_SUCCESS;
}

API(cl_int, clGetProgramInfo, Handle program, QUERY) {
    return GIVE(Handle, &device);
}

API(Handle, clCreateImage, Handle in, cl_ulong flags, Input format, Input shape, Pointer host, cl_int *error) {
    return NULL;
}

API(cl_uint, simulated_width, const Object *buffer) {
    return (cl_uint)buffer->flags;
}
