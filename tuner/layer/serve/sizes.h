// Which local sizes are legal, and which one resembles a tuned one. It follows lwstune/workload/sizes.py.
#pragma once

#include "tracking/devices.h"

// Axes past the last dimension are 1. A local size whose x is 0 lets the driver choose.
typedef struct {
    size_t axes[3];
} Size;

typedef struct {
    const Device *device;
    size_t max_items;
    size_t multiple;  // work-items that run in lockstep
    Size required;    // all 0, unless the kernel has reqd_work_group_size
    bool non_uniform; // a local size need not divide the global size
} Limits;

bool limits_read(Handle kernel, Handle device, Limits *limits);
bool size_is_legal(Size local, Size global, const Limits *limits);
// How unlike two global sizes are; 1 for equal ones.
double size_distance(Size one, Size other);
// A legal size for `global` that resembles `model`, which won at `model_global`. False if none comes close.
bool size_fit(Size model, Size model_global, Size global, const Limits *limits, Size *fitted);

static inline bool size_equal(Size one, Size other) {
    return one.axes[0] == other.axes[0] && one.axes[1] == other.axes[1] && one.axes[2] == other.axes[2];
}
