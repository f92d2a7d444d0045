// Which local sizes are legal. It follows lwstune/workload/sizes.py.
#pragma once

#include "serve/plan.h"
#include "tracking/devices.h"

enum { MAX_DIVISORS = 512, MAX_AXIS_VALUES = MAX_DIVISORS + 32 };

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
// With the non-uniform work-groups that a row's or a verdict's flags ask for, if the device has them.
Limits limits_with(Limits limits, uint32_t flags);
// For a size that no child process has tried.
Limits limits_safe(Limits limits, const PlanVerdict *verdict);
Size size_in_plan(const uint32_t extents[3]);
Size size_in_launch(const size_t *extents, cl_uint dimensions);
uint64_t size_items(Size size);
// The extents that a local size may have along an axis, in no order: divisors and, for non-uniform groups, round
// numbers and near-even splits. One may come twice. Returns how many.
size_t size_axis_values(Size global, int axis, const Limits *limits, size_t *values);
bool size_is_legal(Size local, Size global, const Limits *limits);

static inline uint64_t least(uint64_t one, uint64_t other) {
    return one < other ? one : other;
}

static inline uint64_t greatest(uint64_t one, uint64_t other) {
    return one > other ? one : other;
}

static inline bool size_equal(Size one, Size other) {
    return one.axes[0] == other.axes[0] && one.axes[1] == other.axes[1] && one.axes[2] == other.axes[2];
}
