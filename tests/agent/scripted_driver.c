// A layer to put beneath the agent. It gives a real driver the faults that the environment asks for:
//   SCRIPT_CLOCK=FACTOR  event times are multiplied by it; "batch" gives all events one interval
//   SCRIPT_LIAR=X        ... only for launches of the kernel `k` with this local width
//   SCRIPT_ABORT=NAME    a launch of this kernel kills the process
//   SCRIPT_WAKING=US     the first launch of `k` after times were read is so many microseconds late
//   SCRIPT_NO_DEVICES=1  there are none
//   SCRIPT_SLOWING=N     the times of `k` are made up from its local size, and grow by 30% over N launches
//   SCRIPT_COOLING=S     ... until the device has been idle for S seconds
// Preloaded, it also lies about the machine:
//   SCRIPT_MACHINE=DIR   the disk is full while DIR/full exists, and DIR/boot_id and DIR/temp stand for the kernel's
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "common/opencl.h"

enum { REMEMBERED = 1024 };

static Dispatch beneath, table;
static struct {
    Handle event;
    double factor, made_up_ns;
} launches[REMEMBERED];
static size_t launch_count;
static bool is_awake;

static double number(const char *name, double otherwise) {
    return getenv(name) ? atof(getenv(name)) : otherwise;
}

// tests/check_boards.py has the same formula, without the noise and the slowing.
static double made_up_ns(const size_t *local) {
    static double heat, last_s;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    double now_s = (double)now.tv_sec + (double)now.tv_nsec / 1e9;
    srand48(heat ? lrand48() : now.tv_nsec);
    heat = now_s - last_s > number("SCRIPT_COOLING", INFINITY) ? 1 : heat + 1;
    last_s = now_s;
    double x = local ? log2((double)local[0]) - 4 : 3, y = local ? log2((double)local[1]) - 2 : 3;
    double slowing = 1 + 0.3 * fmin(heat / number("SCRIPT_SLOWING", 1), 1);
    return 40000 * (1 + 0.04 * (x * x + y * y)) * slowing * (1 + 0.02 * drand48());
}

static cl_int launch(Handle queue, Handle kernel, cl_uint dimensions, Input offset, Input global, Input local,
                     cl_uint waits, Input wait_list, Pointer event) {
    char name[256] = "";
    beneath.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    if (getenv("SCRIPT_ABORT") && strcmp(name, getenv("SCRIPT_ABORT")) == 0) {
        puts("the script says so");
        fflush(stdout);
        abort();
    }
    if (!is_awake && strcmp(name, "k") == 0 && getenv("SCRIPT_WAKING")) {
        usleep((useconds_t)number("SCRIPT_WAKING", 0));
        is_awake = true;
    }
    cl_int status =
        beneath.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, waits, wait_list, event);
    if (!status && event) {
        bool is_k = strcmp(name, "k") == 0;
        bool lies = !getenv("SCRIPT_LIAR") || (is_k && local && *(const size_t *)local == number("SCRIPT_LIAR", 0));
        size_t at = launch_count++ % REMEMBERED;
        launches[at].event = *(Handle *)event;
        launches[at].factor = lies ? number("SCRIPT_CLOCK", 1) : 1;
        launches[at].made_up_ns = is_k && getenv("SCRIPT_SLOWING") ? made_up_ns(local) : 0;
    }
    return status;
}

static cl_int profile(Handle event, cl_uint name, size_t size, Pointer value, Pointer size_out) {
    cl_int status = beneath.clGetEventProfilingInfo(event, name, size, value, size_out);
    cl_ulong *time = value, start = 0;
    is_awake = false;
    if (getenv("SCRIPT_CLOCK") && strcmp(getenv("SCRIPT_CLOCK"), "batch") == 0) {
        *time = name == CL_PROFILING_COMMAND_END ? 1004000000 : 1000000000;
        return status;
    }
    beneath.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
    for (size_t back = 1; name == CL_PROFILING_COMMAND_END && back <= REMEMBERED; back++) {
        size_t at = (launch_count - back) % REMEMBERED;
        if (launches[at].event == event) {
            double ns = launches[at].made_up_ns ? launches[at].made_up_ns : (double)(*time - start);
            *time = start + (cl_ulong)(cl_long)(ns * launches[at].factor);
            break;
        }
    }
    return status;
}

static cl_int no_devices(Handle platform, cl_ulong type, cl_uint room, Pointer devices, Pointer count) {
    return CL_DEVICE_NOT_FOUND;
}

// Its version is 100, and its name is the first byte of that.
cl_int clGetLayerInfo(cl_uint name, size_t size, cl_uint *value, size_t *size_out) {
    if (value) {
        *value = 100;
    }
    if (size_out) {
        *size_out = sizeof *value;
    }
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint count, const Dispatch *given, cl_uint *count_out, const Dispatch **table_out) {
    memcpy(&beneath, given, count * sizeof(void *) < sizeof beneath ? count * sizeof(void *) : sizeof beneath);
    table.clEnqueueNDRangeKernel = launch;
    table.clGetEventProfilingInfo = profile;
    table.clGetDeviceIDs = getenv("SCRIPT_NO_DEVICES") ? no_devices : NULL;
    *count_out = sizeof table / sizeof(void *);
    *table_out = &table;
    return CL_SUCCESS;
}

// Newer loaders insist on these two.
cl_int clInitLayerWithProperties(cl_uint count, const Dispatch *given, cl_uint *count_out, const Dispatch **table_out,
                                 Input properties) {
    return clInitLayer(count, given, count_out, table_out);
}

cl_int clDeinitLayer(void) {
    return CL_SUCCESS;
}

static const char *scripted(const char *name, char *path, size_t size) {
    snprintf(path, size, "%s/%s", getenv("SCRIPT_MACHINE") ? getenv("SCRIPT_MACHINE") : "/absent", name);
    return access(path, F_OK) == 0 ? path : NULL;
}

int statvfs64(const char *folder, struct statvfs64 *disk) {
    char path[4096];
    int status = ((int (*)(const char *, struct statvfs64 *))dlsym(RTLD_NEXT, "statvfs64"))(folder, disk);
    if (scripted("full", path, sizeof path)) {
        disk->f_bavail = disk->f_bfree = 0;
    }
    return status;
}

FILE *fopen64(const char *name, const char *mode) {
    char path[4096];
    bool is_kernels = strncmp(name, "/proc/sys/", 10) == 0 || strncmp(name, "/sys/class/thermal/", 19) == 0;
    const char *ours = is_kernels ? scripted(strrchr(name, '/') + 1, path, sizeof path) : NULL;
    return ((FILE * (*)(const char *, const char *)) dlsym(RTLD_NEXT, "fopen64"))(ours ? ours : name, mode);
}
