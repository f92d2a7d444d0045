// The second door: the library stands in for libOpenCL.so, and passes every call on to the real one.
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

#include "common/forwarding.h"
#include "common/loaders.h"
#include "entry/layer.h"
#include "entry/linking.h"
#include "learn/repeats.h"
#include "tracking/settings.h"

// By this a drop-in knows itself, or a copy of itself, from the real library.
EXPORTED const char lwstune_drop_in = 1;

static Request request;
static void *library;
static Dispatch real;
static Dispatch served;             // where each call goes
static const Dispatch *intercepted; // NULL if calls only pass through
static atomic_bool is_started;
static _Thread_local bool is_starting;  // a driver that is being loaded may call these functions itself
static _Thread_local bool is_launching; // a driver may make one kind of launch by calling the other

static cl_int enqueue_once(Handle queue, Handle kernel, cl_uint dimensions, Input offset, Input global, Input local,
                           cl_uint wait_count, Input waits, Pointer event) {
    bool is_nested = is_launching;
    is_launching = true;
    const Dispatch *table = is_nested ? &real : intercepted;
    cl_int status =
        table->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, wait_count, waits, event);
    is_launching = is_nested;
    return status;
}

HOT static cl_int enqueue_or_pass(Handle queue, Handle kernel, cl_uint dimensions, Input offset, Input global,
                                  Input local, cl_uint wait_count, Input waits, Pointer event) {
    return repeat_or(enqueue_once, queue, kernel, dimensions, offset, global, local, wait_count, waits, event);
}

static cl_int enqueue_task_once(Handle queue, Handle kernel, cl_uint wait_count, Input waits, Pointer event) {
    bool is_nested = is_launching;
    is_launching = true;
    const Dispatch *table = is_nested || !intercepted->clEnqueueTask ? &real : intercepted;
    cl_int status = table->clEnqueueTask(queue, kernel, wait_count, waits, event);
    is_launching = is_nested;
    return status;
}

static void open_library(void) {
    library = open_real_opencl_for(request.name, request.asker);
    if (library) {
#define FUNCTION(returns, name, ...) *(void **)&real.name = dlsym(library, #name);
#define WINDOWS_ONLY(name)
#include "common/functions.def"
#undef FUNCTION
    }
}

static void start(void) {
    is_starting = true;
    if (!library) {
        request = find_request();
        open_library();
    }
    if (library) {
        intercepted = start_as_drop_in(&real);
    } else {
        warn_once("libOpenCL.so", "the real one was not found; install it, or give its path in LWSTUNE_OPENCL");
    }
    served = real;
    if (intercepted) {
#define FUNCTION(returns, name, ...) served.name = real.name && intercepted->name ? intercepted->name : real.name;
#include "common/functions.def"
#undef FUNCTION
        if (real.clEnqueueNDRangeKernel && intercepted->clEnqueueNDRangeKernel) {
            served.clEnqueueNDRangeKernel = enqueue_or_pass;
            served.clEnqueueTask = real.clEnqueueTask ? enqueue_task_once : NULL;
        }
    }
    is_starting = false;
    is_started = true;
}

static const Dispatch *current_table(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!is_started) {
        if (is_starting) {
            return &real;
        }
        pthread_once(&once, start);
    }
    return &served;
}

// What a call answers if the real library has no such function.
#define ABSENT_STATUS (real.clGetPlatformIDs ? CL_INVALID_OPERATION : CL_PLATFORM_NOT_FOUND_KHR)
#define ABSENT_OBJECT NULL
#define ABSENT_NOTHING

// The rare cases have a function of their own, so that the usual one is a bare jump.
#define FUNCTION(returns, name, count, ...)                                                                            \
    __attribute__((cold, noinline)) static TYPE_##returns rare_##name(PARAMETERS_##count(__VA_ARGS__)) {               \
        const Dispatch *table = current_table();                                                                       \
        if (!table->name) {                                                                                            \
            return ABSENT_##returns;                                                                                   \
        }                                                                                                              \
        CALL_##returns(table->name(ARGUMENTS_##count));                                                                \
    }                                                                                                                  \
    EXPORTED TYPE_##returns own_##name(__VA_ARGS__) __asm__(#name);                                                    \
    TYPE_##returns own_##name(PARAMETERS_##count(__VA_ARGS__)) {                                                       \
        CALL_##returns((is_started && served.name ? served.name : rare_##name)(ARGUMENTS_##count));                    \
    }
#include "common/functions.def"
#undef FUNCTION

static void hide_unless(const void *theirs, const void *ours) {
    if (library && !theirs) {
        stop_exporting(ours);
    }
}

// Programs tell an old driver from a new one by what dlsym finds, so export nothing that the real library lacks.
__attribute__((constructor)) static void take_the_place_of_opencl(void) {
    if (is_started) {
        return; // another library's constructor has called OpenCL already
    }
    is_starting = true;
    request = find_request();
    if (request.is_for_us) {
        open_library();
    }
#define FUNCTION(returns, name, ...) hide_unless(real.name, own_##name);
#include "common/functions.def"
    is_starting = false;
    dlerror(); // our failed look-ups are not the program's
}
