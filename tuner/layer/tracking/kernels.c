#include "tracking/kernels.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "common/queries.h"
#include "common/table.h"
#include "tracking/programs.h"
#include "tracking/settings.h"

static Table kernels;
static void (*announce)(Handle, Kernel *);
static atomic_bool may_miss_arguments;

// Kernels that were used lately, so that most calls need no lock. It is written under the lock; `changes` is odd
// meanwhile, and a reader that sees it move takes the lock after all.
typedef struct {
    atomic_uint changes;
    _Atomic(Handle) handle;
    _Atomic(Kernel *) kernel;
} Recent;

enum { RECENT_BITS = 8 };
static Recent recents[1 << RECENT_BITS];

static Recent *recent_for(Handle handle) {
    return &recents[(uint64_t)(uintptr_t)handle * 0x9E3779B97F4A7C15U >> (64 - RECENT_BITS)];
}

static void set_recent(Handle handle, Kernel *kernel) {
    Recent *recent = recent_for(handle);
    recent->changes++;
    recent->handle = handle;
    recent->kernel = kernel;
    recent->changes++;
}

__attribute__((noinline)) static Kernel *find_with_lock(Handle handle) {
    lock();
    Kernel *kernel = table_find(&kernels, HANDLE_KEY(handle));
    set_recent(handle, kernel);
    unlock();
    return kernel;
}

static inline Kernel *find(Handle handle) {
    Recent *recent = recent_for(handle);
    unsigned changes = recent->changes;
    Kernel *kernel = recent->handle == handle ? recent->kernel : NULL;
    return kernel && changes % 2 == 0 && changes == recent->changes ? kernel : find_with_lock(handle);
}

HOT Kernel *kernel_find(Handle handle) {
    return find(handle);
}

// Drops one reference, or all of them.
static void drop(Handle handle, bool all) {
    lock();
    Kernel *kernel = table_find(&kernels, HANDLE_KEY(handle));
    Handle program = NULL;
    if (kernel && (all || --kernel->references == 0)) {
        set_recent(handle, NULL);
        program = kernel->program;
        for (cl_uint i = 0; i < kernel->argument_count; i++) {
            free(kernel->arguments[i].large);
        }
        free(kernel->name);
        build_release(kernel->build);
        table_remove(&kernels, HANDLE_KEY(handle));
    }
    unlock();
    if (program) {
        program_drop(program);
    }
}

static uint64_t identity_of(const Build *build, const char *name) {
    uint64_t code = 0, options = 0;
    if (build) {
        memcpy(&code, &build->code, sizeof code);
        memcpy(&options, &build->options_digest, sizeof options);
    }
    uint64_t hash = code ^ options;
    for (; *name; name++) {
        hash = (hash ^ (uint8_t)*name) * 0x9E3779B97F4A7C15U;
    }
    return hash;
}

static Kernel *add(Handle handle, Handle program) {
    drop(handle, true);
    cl_uint count = 0;
    Text name = {0};
    if (driver.clGetKernelInfo(handle, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL) != CL_SUCCESS ||
        !query_text(driver.clGetKernelInfo, handle, CL_KERNEL_FUNCTION_NAME, &name)) {
        text_free(&name);
        return NULL;
    }
    Build *build = program_hold(program);
    if (count > MAX_ARGUMENTS) {
        build_release(build);
        build = NULL;
        count = 0;
    }
    lock();
    Kernel *kernel = table_add(&kernels, HANDLE_KEY(handle), sizeof(Kernel) + count * sizeof(Argument));
    if (kernel) {
        *kernel =
            (Kernel){.references = 1, .program = program, .build = build, .name = name.data, .argument_count = count};
        kernel->identity = identity_of(build, text_string(&name));
    }
    unlock();
    if (!kernel) {
        text_free(&name);
        build_release(build);
        program_drop(program);
    } else if (announce) {
        announce(handle, kernel);
    }
    return kernel;
}

static void set_any(Argument *argument, Kind given, size_t size, const void *value) {
    if (given == SCALAR && size <= sizeof argument->small) {
        memcpy(argument->small, value, size);
    } else if (given == SCALAR) {
        if (argument->given != SCALAR || argument->size != size) {
            free(argument->large);
            argument->large = malloc(size);
        }
        if (argument->large) {
            memcpy(argument->large, value, size);
        } else {
            given = UNSUPPORTED;
        }
    }
    argument->given = given;
    argument->size = size;
}

// The two common sizes need no call.
static inline void set(Kernel *kernel, cl_uint index, Kind given, size_t size, const void *value) {
    if (!kernel || index >= kernel->argument_count) {
        return;
    }
    Argument *argument = &kernel->arguments[index];
    if (given == SCALAR && size == sizeof(uint64_t)) {
        memcpy(argument->small, value, sizeof(uint64_t));
    } else if (given == SCALAR && size == sizeof(uint32_t)) {
        memcpy(argument->small, value, sizeof(uint32_t));
    } else {
        set_any(argument, given, size, value);
        return;
    }
    argument->given = given;
    argument->size = size;
}

HOT static cl_int set_argument(Handle handle, cl_uint index, size_t size, Input value) {
    cl_int status = driver.clSetKernelArg(handle, index, size, value);
    if (status == CL_SUCCESS) {
        set(find(handle), index, value ? SCALAR : LOCAL, size, value);
    }
    return status;
}

static cl_int set_shared_pointer(Handle handle, cl_uint index, Input pointer) {
    cl_int status = driver.clSetKernelArgSVMPointer(handle, index, pointer);
    if (status == CL_SUCCESS) {
        set(kernel_find(handle), index, UNSUPPORTED, 0, NULL);
    }
    return status;
}

static cl_int set_exec_info(Handle handle, cl_uint name, size_t size, Input value) {
    Kernel *kernel = kernel_find(handle);
    if (kernel) {
        kernel->has_exec_info = true;
    }
    return driver.clSetKernelExecInfo(handle, name, size, value);
}

static Handle create_kernel(Handle program, Input name, Pointer error) {
    Handle handle = driver.clCreateKernel(program, name, error);
    if (handle) {
        add(handle, program);
    }
    return handle;
}

static cl_int create_kernels(Handle program, cl_uint room, Pointer handles, Pointer count_out) {
    cl_uint own_count = 0;
    cl_uint *count = count_out || !handles ? count_out : &own_count;
    cl_int status = driver.clCreateKernelsInProgram(program, room, handles, count);
    for (cl_uint i = 0; status == CL_SUCCESS && handles && i < *count && i < room; i++) {
        add(((Handle *)handles)[i], program);
    }
    return status;
}

static Handle clone_kernel(Handle original, Pointer error) {
    Handle handle = driver.clCloneKernel(original, error);
    const Kernel *model = kernel_find(original);
    Kernel *clone = handle && model ? add(handle, model->program) : NULL;
    if (clone) {
        clone->has_exec_info = model->has_exec_info;
    }
    for (cl_uint i = 0; clone && i < model->argument_count; i++) {
        const Argument *argument = &model->arguments[i];
        set(clone, i, argument->given, argument->size, argument_bytes(argument));
    }
    return handle;
}

static cl_int retain_kernel(Handle handle) {
    lock();
    Kernel *kernel = table_find(&kernels, HANDLE_KEY(handle));
    if (kernel) {
        kernel->references++;
    }
    unlock();
    return driver.clRetainKernel(handle);
}

static cl_int release_kernel(Handle handle) {
    drop(handle, false);
    return driver.clReleaseKernel(handle);
}

// An extension's functions, such as clSetKernelArgMemPointerINTEL, go straight to the driver. Once the program has one,
// the arguments that we know may be stale, and a copy would be launched on the wrong memory.
static Handle note_function(const char *name, Handle function) {
    static const char setters[] = "clSetKernel";
    if (function && strncmp(name, setters, sizeof setters - 1) == 0) {
        may_miss_arguments = true;
    }
    return function;
}

static Handle find_function(Input name) {
    return note_function(name, driver.clGetExtensionFunctionAddress(name));
}

static Handle find_function_of(Handle platform, Input name) {
    return note_function(name, driver.clGetExtensionFunctionAddressForPlatform(platform, name));
}

bool kernel_can_be_copied(const Kernel *kernel) {
    return !kernel->has_exec_info && !may_miss_arguments;
}

bool kernel_copy_arguments(const Kernel *kernel, Handle to) {
    for (cl_uint i = 0; i < kernel->argument_count; i++) {
        const Argument *argument = &kernel->arguments[i];
        const void *value = argument->given == SCALAR ? argument_bytes(argument) : NULL;
        if (driver.clSetKernelArg(to, i, argument->size, value) != CL_SUCCESS) {
            return false;
        }
    }
    return true;
}

void kernels_intercept(Dispatch *table, void (*when_made)(Handle, Kernel *)) {
    announce = when_made;
    INTERCEPT(table, clGetExtensionFunctionAddress, find_function);
    INTERCEPT(table, clGetExtensionFunctionAddressForPlatform, find_function_of);
    INTERCEPT(table, clCreateKernel, create_kernel);
    INTERCEPT(table, clCreateKernelsInProgram, create_kernels);
    INTERCEPT(table, clCloneKernel, clone_kernel);
    INTERCEPT(table, clRetainKernel, retain_kernel);
    INTERCEPT(table, clReleaseKernel, release_kernel);
    INTERCEPT(table, clSetKernelArg, set_argument);
    INTERCEPT(table, clSetKernelArgSVMPointer, set_shared_pointer);
    INTERCEPT(table, clSetKernelExecInfo, set_exec_info);
}
