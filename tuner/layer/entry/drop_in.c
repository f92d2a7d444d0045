// The second door: the library stands in for libOpenCL.so, and passes every call on to the real one.
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

#include "common/loaders.h"
#include "entry/layer.h"
#include "entry/linking.h"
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
            served.clEnqueueNDRangeKernel = enqueue_once;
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

#define PARAMETERS_0(none) void
#define ARGUMENTS_0
#define PARAMETERS_1(type) type p1
#define ARGUMENTS_1 p1
#define PARAMETERS_2(type, ...) type p2, PARAMETERS_1(__VA_ARGS__)
#define ARGUMENTS_2 p2, ARGUMENTS_1
#define PARAMETERS_3(type, ...) type p3, PARAMETERS_2(__VA_ARGS__)
#define ARGUMENTS_3 p3, ARGUMENTS_2
#define PARAMETERS_4(type, ...) type p4, PARAMETERS_3(__VA_ARGS__)
#define ARGUMENTS_4 p4, ARGUMENTS_3
#define PARAMETERS_5(type, ...) type p5, PARAMETERS_4(__VA_ARGS__)
#define ARGUMENTS_5 p5, ARGUMENTS_4
#define PARAMETERS_6(type, ...) type p6, PARAMETERS_5(__VA_ARGS__)
#define ARGUMENTS_6 p6, ARGUMENTS_5
#define PARAMETERS_7(type, ...) type p7, PARAMETERS_6(__VA_ARGS__)
#define ARGUMENTS_7 p7, ARGUMENTS_6
#define PARAMETERS_8(type, ...) type p8, PARAMETERS_7(__VA_ARGS__)
#define ARGUMENTS_8 p8, ARGUMENTS_7
#define PARAMETERS_9(type, ...) type p9, PARAMETERS_8(__VA_ARGS__)
#define ARGUMENTS_9 p9, ARGUMENTS_8
#define PARAMETERS_10(type, ...) type p10, PARAMETERS_9(__VA_ARGS__)
#define ARGUMENTS_10 p10, ARGUMENTS_9
#define PARAMETERS_11(type, ...) type p11, PARAMETERS_10(__VA_ARGS__)
#define ARGUMENTS_11 p11, ARGUMENTS_10
#define PARAMETERS_12(type, ...) type p12, PARAMETERS_11(__VA_ARGS__)
#define ARGUMENTS_12 p12, ARGUMENTS_11
#define PARAMETERS_13(type, ...) type p13, PARAMETERS_12(__VA_ARGS__)
#define ARGUMENTS_13 p13, ARGUMENTS_12
#define PARAMETERS_14(type, ...) type p14, PARAMETERS_13(__VA_ARGS__)
#define ARGUMENTS_14 p14, ARGUMENTS_13

// What a call does, and what it answers if the real library has no such function.
#define CALL_STATUS(call) return call
#define CALL_OBJECT(call) return call
#define CALL_NOTHING(call) call
#define ABSENT_STATUS (real.clGetPlatformIDs ? CL_INVALID_OPERATION : CL_PLATFORM_NOT_FOUND_KHR)
#define ABSENT_OBJECT NULL
#define ABSENT_NOTHING

#define FUNCTION(returns, name, count, ...)                                                                            \
    EXPORTED TYPE_##returns own_##name(__VA_ARGS__) __asm__(#name);                                                    \
    TYPE_##returns own_##name(PARAMETERS_##count(__VA_ARGS__)) {                                                       \
        const Dispatch *table = current_table();                                                                       \
        if (!table->name) {                                                                                            \
            return ABSENT_##returns;                                                                                   \
        }                                                                                                              \
        CALL_##returns(table->name(ARGUMENTS_##count));                                                                \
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
