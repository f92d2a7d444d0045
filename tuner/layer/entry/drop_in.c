// The second door: the library stands in for libOpenCL.so, and passes every call on to the real one.
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

#include "common/loaders.h"
#include "entry/layer.h"
#include "tracking/settings.h"

// By this a drop-in knows itself, or a copy of itself, from the real library.
EXPORTED const char lwstune_drop_in = 1;

static Dispatch real;
static const Dispatch *intercepted = &real;
static atomic_bool is_started;
static _Thread_local bool is_starting; // a driver that is being loaded may call these functions itself

static void start(void) {
    is_starting = true;
    void *library = open_real_opencl();
    if (library) {
#define FUNCTION(returns, name, ...) *(void **)&real.name = dlsym(library, #name);
#define WINDOWS_ONLY(name)
#include "common/functions.def"
#undef FUNCTION
        // This makes a loader take its layers. If we are among them, we must not see each call twice.
        real.clGetPlatformIDs(0, NULL, &(cl_uint){0});
        if (!is_layer_of(dlsym(library, "clGetPlatformIDs"))) {
            intercepted = library_start(&real, sizeof real / sizeof(void *));
        }
    } else {
        warn_once("libOpenCL.so", "the real one was not found; install it, or give its path in LWSTUNE_OPENCL");
    }
    is_starting = false;
    is_started = true;
}

static void ensure_started(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!is_started && !is_starting) {
        pthread_once(&once, start);
    }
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
        ensure_started();                                                                                              \
        const Dispatch *table = intercepted->name ? intercepted : &real;                                               \
        if (!table->name) {                                                                                            \
            return ABSENT_##returns;                                                                                   \
        }                                                                                                              \
        CALL_##returns(table->name(ARGUMENTS_##count));                                                                \
    }
#include "common/functions.def"
