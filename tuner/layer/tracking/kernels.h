// Following kernel objects and their arguments, which may be set long before a launch.
#pragma once

#include "key/builds.h"
#include "key/signatures.h"

enum { MAX_ARGUMENTS = 256 };

typedef struct {
    Kind given; // UNSET, SCALAR for any bytes, LOCAL for none, or UNSUPPORTED
    size_t size;
    uint8_t small[16];
    uint8_t *large; // in place of `small`, for a value that does not fit there
} Argument;

typedef struct {
    long references;
    Handle program;
    Build *build; // NULL if it is unknown, or the kernel has too many arguments
    char *name;
    uint64_t identity; // a hash of its build and its name
    bool has_exec_info;
    struct Code *code; // where it was last launched; see serve/codes.h
    cl_uint argument_count;
    Argument arguments[];
} Kernel;

// `when_made` may be NULL. It is called without the lock.
void kernels_intercept(Dispatch *table, void (*when_made)(Handle, Kernel *));
// NULL if unknown. The caller's reference to the handle keeps it alive.
Kernel *kernel_find(Handle handle);
// Whether its arguments are all that another kernel object needs to do its work.
bool kernel_can_be_copied(const Kernel *kernel);
// Call it without the lock.
bool kernel_copy_arguments(const Kernel *kernel, Handle to);

static inline const uint8_t *argument_bytes(const Argument *argument) {
    return argument->size > sizeof argument->small ? argument->large : argument->small;
}

// Of a scalar. The common size needs no call.
static inline uint64_t argument_hash(const Argument *argument) {
    uint32_t small = 0;
    __builtin_memcpy(&small, argument->small, sizeof small);
    return argument->size == sizeof small ? small : word_for(argument_bytes(argument), argument->size);
}
