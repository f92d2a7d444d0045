#include "serve/sizes.h"

// A CPU driver keeps a whole group's variables on one stack.
enum { GROUP_PRIVATE_BYTES = 1 << 20 };

bool limits_read(Handle kernel, Handle device, Limits *limits) {
    *limits = (Limits){.device = device_find(device)};
    driver.clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, sizeof(size_t),
                                    &limits->multiple, NULL);
    limits->multiple += limits->multiple == 0;
    return limits->device &&
           driver.clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_WORK_GROUP_SIZE, sizeof(size_t),
                                           &limits->max_items, NULL) == CL_SUCCESS &&
           driver.clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, sizeof(Size),
                                           &limits->required, NULL) == CL_SUCCESS;
}

Limits limits_with(Limits limits, uint32_t flags) {
    limits.non_uniform = (flags & NON_UNIFORM_STANDARD && limits.device->non_uniform_standard) ||
                         (flags & NON_UNIFORM_ARM && limits.device->non_uniform_arm);
    return limits;
}

Limits limits_safe(Limits limits, const PlanVerdict *verdict) {
    size_t most = GROUP_PRIVATE_BYTES / (verdict->private_bytes ? verdict->private_bytes : 1);
    limits.max_items = (size_t)least(limits.max_items, most ? most : 1);
    return limits_with(limits, verdict->flags);
}

Size size_in_plan(const uint32_t extents[3]) {
    return (Size){{extents[0], extents[1] ? extents[1] : 1, extents[2] ? extents[2] : 1}};
}

Size size_in_launch(const size_t *extents, cl_uint dimensions) {
    Size size = {{0, 1, 1}};
    for (cl_uint axis = 0; extents && axis < dimensions; axis++) {
        size.axes[axis] = extents[axis];
    }
    return size;
}

uint64_t size_items(Size size) {
    uint64_t items = size.axes[0];
    for (int axis = 1; axis < 3; axis++) {
        items = size.axes[axis] && items > UINT64_MAX / size.axes[axis] ? UINT64_MAX : items * size.axes[axis];
    }
    return items;
}

static size_t list_divisors(size_t extent, size_t most, size_t *values) {
    size_t count = 0;
    for (size_t value = 1; value <= most && value <= extent / value && count < MAX_DIVISORS - 1; value++) {
        if (extent % value == 0) {
            values[count++] = value;
            if (extent / value != value && extent / value <= most) {
                values[count++] = extent / value;
            }
        }
    }
    return count;
}

size_t size_axis_values(Size global, int axis, const Limits *limits, size_t *values) {
    static const uint16_t round[] = {1,  2,  3,   4,   6,   8,   12,  16,   24,   32,   48,
                                     64, 96, 128, 160, 192, 256, 512, 1024, 2048, 4096, 8192};
    size_t extent = global.axes[axis];
    size_t most = (size_t)least(least(limits->device->max_extents[axis], limits->max_items), extent);
    size_t count = list_divisors(extent, most, values);
    for (size_t i = 0; limits->non_uniform && i < sizeof round / sizeof *round && round[i] <= most; i++) {
        values[count++] = round[i];
    }
    for (size_t parts = 2; limits->non_uniform && parts <= 4; parts++) {
        values[count] = extent / parts + (extent % parts != 0);
        count += values[count] <= most;
    }
    return count;
}

bool size_is_legal(Size local, Size global, const Limits *limits) {
    bool required = limits->required.axes[0];
    if (required && !size_equal(local, limits->required)) {
        return false;
    }
    for (int axis = 0; local.axes[0] && axis < 3; axis++) {
        size_t extent = local.axes[axis];
        if (!extent || extent > limits->device->max_extents[axis] ||
            (global.axes[axis] % extent && !limits->non_uniform)) {
            return false;
        }
    }
    return required || size_items(local) <= limits->max_items;
}
