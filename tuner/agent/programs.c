#include "agent/programs.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "agent/devices.h"
#include "agent/objects.h"

typedef struct Build {
    Handle program;
    char *options;
    enum { WAITING, BUILDING, BUILT } state;
    cl_int status;
    struct Build *next; // of those that wait for the background
} Build;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static Build *waiting;
static bool is_building; // one at a time: not every driver's compiler can be entered twice
static bool is_wanted;   // by a command, which goes before the background's next

// The place in the list that leads to this build, or else the list's end. These three need the lock.
static Build **place_of(const Build *build) {
    Build **place = &waiting;
    while (*place && *place != build) {
        place = &(*place)->next;
    }
    return place;
}

static void stop_waiting(const Build *build) {
    Build **place = place_of(build);
    *place = *place ? build->next : NULL;
}

static void compile(Build *build) {
    stop_waiting(build);
    build->state = BUILDING;
    is_building = true;
    pthread_mutex_unlock(&lock);
    cl_int status = driver.clBuildProgram(build->program, 1, &opened.device, build->options, NULL, NULL);
    pthread_mutex_lock(&lock);
    build->status = status;
    build->state = BUILT;
    is_building = false;
    pthread_cond_broadcast(&changed);
}

static void *build_in_background(void *unused) {
    pthread_mutex_lock(&lock);
    for (;;) {
        if (waiting && !is_building && !is_wanted) {
            compile(waiting);
        } else {
            pthread_cond_wait(&changed, &lock);
        }
    }
    return unused;
}

static void leave_to_background(Build *build) {
    static bool is_started;
    pthread_attr_t attributes;
    pthread_t thread;
    if (!is_started && pthread_attr_init(&attributes) == 0) {
        pthread_attr_setstacksize(&attributes, 8 << 20); // a compiler needs more than Android gives a thread
        is_started = pthread_create(&thread, &attributes, build_in_background, NULL) == 0;
    }
    pthread_mutex_lock(&lock);
    *place_of(NULL) = build;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

cl_int built_program(size_t number, Handle *program) {
    Build *build = find_handle(number, PROGRAM);
    if (!build) {
        return CL_INVALID_PROGRAM;
    }
    pthread_mutex_lock(&lock);
    is_wanted = true;
    while (build->state != BUILT) {
        if (is_building) {
            pthread_cond_wait(&changed, &lock);
        } else {
            compile(build);
        }
    }
    is_wanted = false;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    *program = build->program;
    return build->status;
}

static void release_build(Handle handle, size_t size) {
    (void)size;
    Build *build = handle;
    pthread_mutex_lock(&lock);
    stop_waiting(build);
    while (build->state == BUILDING) {
        pthread_cond_wait(&changed, &lock);
    }
    pthread_mutex_unlock(&lock);
    driver.clReleaseProgram(build->program);
    free(build->options);
    free(build);
}

// The bytes are the options, a zero, and the source or binary. Unless it is `ahead`, the first use builds it.
cl_int build_program(const Command *command, Text *answer) {
    (void)answer;
    bool is_binary = command->words[1], ahead = command->words[2];
    const char *zero = memchr(command->bytes, 0, command->length);
    if (!zero || zero + 1 == command->bytes + command->length) {
        return CL_INVALID_VALUE;
    }
    const char *code = zero + 1;
    size_t length = command->length - (size_t)(code - command->bytes);
    Build *build = calloc(1, sizeof *build);
    char *options = strdup(command->bytes);
    cl_int status = build && options ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY;
    Handle program = NULL;
    if (!status) {
        program = is_binary ? driver.clCreateProgramWithBinary(opened.context, 1, &opened.device, &length, &code, NULL,
                                                               &status)
                            : driver.clCreateProgramWithSource(opened.context, 1, &code, &length, &status);
    }
    if (status || !build) {
        free(build);
        free(options);
        return status;
    }
    *build = (Build){.program = program, .options = options};
    status = add_object(command->words[0], (Object){PROGRAM, build, .release = release_build}, CL_SUCCESS);
    if (!status && ahead) {
        leave_to_background(build);
    }
    return status;
}

// Intel's runtime frees a program as soon as it is released, though a kernel still needs it.
static void release_kernel(Handle kernel, size_t size) {
    (void)size;
    Handle program = NULL;
    driver.clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof program, &program, NULL);
    driver.clReleaseKernel(kernel);
    driver.clReleaseProgram(program);
}

cl_int make_kernel(const Command *command, Text *answer) {
    (void)answer;
    Handle program = NULL;
    cl_int status = string_of(command) ? built_program(command->words[1], &program) : MALFORMED;
    Handle kernel = status ? NULL : driver.clCreateKernel(program, command->bytes, &status);
    if (kernel) {
        driver.clRetainProgram(program);
    }
    return add_object(command->words[0], (Object){KERNEL, kernel, .release = release_kernel}, status);
}

// The value is an object, or so many bytes of local memory, or the command's bytes, or else a null pointer.
cl_int set_argument(const Command *command, Text *answer) {
    (void)answer;
    Handle kernel = find_handle(command->words[0], KERNEL);
    cl_uint index = (cl_uint)command->words[1];
    size_t number = command->words[2], local_bytes = command->words[3];
    const Object *object = find_object(number, ANY);
    if (!kernel || (number && !(object && object->kind >= BUFFER && object->kind <= SAMPLER))) {
        return kernel ? CL_INVALID_ARG_VALUE : CL_INVALID_KERNEL;
    }
    if (local_bytes) {
        return driver.clSetKernelArg(kernel, index, local_bytes, NULL);
    }
    if (command->length) {
        void *aligned = malloc(command->length); // a driver may read it as a number
        cl_int status = aligned ? driver.clSetKernelArg(kernel, index, command->length,
                                                        memcpy(aligned, command->bytes, command->length))
                                : CL_OUT_OF_HOST_MEMORY;
        free(aligned);
        return status;
    }
    Handle value = number ? object->handle : NULL;
    return driver.clSetKernelArg(kernel, index, sizeof value, &value);
}
