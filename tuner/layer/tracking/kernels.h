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
    bool has_exec_info; // which a variant would lack
    struct Code *code;  // where it was last launched; see serve/codes.h
    cl_uint argument_count;
    Argument arguments[];
} Kernel;

void kernels_intercept(Dispatch *table);
// NULL if unknown. The caller's reference to the handle keeps it alive.
Kernel *kernel_find(Handle handle);

static inline const uint8_t *argument_bytes(const Argument *argument) {
    return argument->size > sizeof argument->small ? argument->large : argument->small;
}
