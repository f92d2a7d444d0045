// One call of clEnqueueNDRangeKernel, and its key.
#pragma once

#include "tracking/kernels.h"

typedef struct {
    Handle queue;
    Handle kernel;
    cl_uint dimensions;
    const size_t *offset; // may be NULL
    const size_t *global;
    const size_t *local; // may be NULL
    cl_uint wait_count;
    const Handle *wait_list;
    Handle *event;
    bool *was_changed; // if it is not NULL, whoever gives it another size says so here
} Launch;

enum { MAX_OVERLAPS = 256 };

// Two arguments that share memory, and by how many bytes the second starts later.
typedef struct {
    uint32_t first, second;
    int64_t distance;
} Overlap;

typedef struct {
    Overlap *overlaps; // with room for MAX_OVERLAPS
    size_t count;
    bool is_misaligned; // some memory starts at no multiple of 16 bytes, as only the host's can
} Sharing;

cl_int launch_enqueue(const Launch *launch);
// Whether it has 1 to 3 dimensions and no extent of 0. Any other is the driver's to judge.
bool launch_is_regular(const Launch *launch);
// Returns false if an argument is unset or unsupported. `kinds` is a plan's. It and `sharing` may be NULL.
// Call it with the lock held.
bool launch_signatures(const Kernel *kernel, const char *kinds, Signature *signatures, Sharing *sharing);
// As JSON, without the outer brackets.
void sharing_as_text(Sharing sharing, Text *text);
// The JSON whose digest is the launch's key.
void launch_as_json(const Launch *launch, const Kernel *kernel, const Signature *signatures, Text *json);
bool launch_key(const Launch *launch, const Kernel *kernel, const Signature *signatures, Digest *key);
Handle argument_handle(const Argument *argument);
