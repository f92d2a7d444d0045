#include "serve/sizes.h"

enum { MAX_VALUES = 256 };

// A fit that is further off than this, in doublings, is no better a guess than the size in use.
static const double MAX_MISFIT = 2.0;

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

static double items_in(Size size) {
    return (double)size.axes[0] * (double)size.axes[1] * (double)size.axes[2];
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
    return required || items_in(local) <= (double)limits->max_items;
}

static double least(double one, double other) {
    return one < other ? one : other;
}

static double ratio(double one, double other) {
    return one > other ? one / other : other / one;
}

// The absolute value of log2(one / other), to within 0.01. libm is not ours to load.
static double doublings(double one, double other) {
    double rest = ratio(one, other);
    int whole = 0;
    while (rest >= 2 && whole < 256) {
        rest /= 2;
        whole++;
    }
    return whole + (rest - 1) * (1 + 0.3466 * (2 - rest));
}

double size_distance(Size one, Size other) {
    double widths = ratio((double)one.axes[0], (double)other.axes[0]);
    return widths * widths * ratio(items_in(one), items_in(other));
}

typedef struct {
    double items;
    double width;
    size_t lanes;
} Target;

static Target target_of(Size model, Size model_global, Size global, const Limits *limits) {
    // Too few groups leave compute units idle, whatever suited a larger launch.
    double groups_wanted = (double)limits->device->compute_units * (limits->device->is_cpu ? 8 : 1);
    double filling = items_in(global) / groups_wanted;
    double items = least(items_in(model), (double)limits->max_items);
    items = least(items, filling > (double)limits->multiple ? filling : (double)limits->multiple);
    // A size that took whole rows goes on doing so.
    double width = model.axes[0] >= model_global.axes[0] ? items_in(model) : (double)model.axes[0];
    width = least(least(width, (double)global.axes[0]), items);
    return (Target){items, width, limits->device->is_cpu ? 1 : limits->multiple};
}

// How far the last groups fall short of whole ones, in doublings of the work-items.
static double shortfall(Size size, Size global) {
    double sum = 0;
    for (int axis = 0; axis < 3; axis++) {
        size_t rest = global.axes[axis] % size.axes[axis];
        double extent = (double)global.axes[axis];
        sum += rest ? doublings(extent + (double)(size.axes[axis] - rest), extent) : 0;
    }
    return sum;
}

static double misfit(Size size, Target target) {
    size_t items = size.axes[0] * size.axes[1] * size.axes[2];
    size_t occupied = (items + target.lanes - 1) / target.lanes * target.lanes;
    return doublings((double)items, target.items) + 0.6 * doublings((double)size.axes[0], target.width) +
           0.15 * doublings((double)size.axes[2], 1) + 2.5 * doublings((double)occupied, (double)items);
}

// Divisors and, for non-uniform groups, powers of two.
static size_t list_values(size_t extent, size_t most, bool non_uniform, size_t *values) {
    size_t count = 0;
    for (size_t value = 1; value <= most && value <= extent && count < MAX_VALUES; value++) {
        if (extent % value == 0 || (non_uniform && (value & (value - 1)) == 0)) {
            values[count++] = value;
        }
    }
    return count;
}

bool size_fit(Size model, Size model_global, Size global, const Limits *limits, Size *fitted) {
    if (size_equal(model_global, global) && size_is_legal(model, global, limits)) {
        *fitted = model;
        return true;
    }
    if (limits->required.axes[0] || !items_in(model) || !limits->max_items) {
        return false;
    }
    size_t values[3][MAX_VALUES], counts[3];
    for (int axis = 0; axis < 3; axis++) {
        size_t most = limits->device->max_extents[axis];
        most = most < limits->max_items ? most : limits->max_items;
        counts[axis] = list_values(global.axes[axis], most, limits->non_uniform, values[axis]);
    }
    Target target = target_of(model, model_global, global, limits);
    double best = MAX_MISFIT;
    for (size_t x = 0; x < counts[0]; x++) {
        for (size_t y = 0; y < counts[1]; y++) {
            for (size_t z = 0; z < counts[2]; z++) {
                Size size = {{values[0][x], values[1][y], values[2][z]}};
                if (items_in(size) > (double)limits->max_items) {
                    break;
                }
                double score = misfit(size, target) + 2.5 * shortfall(size, global);
                if (score < best) {
                    best = score;
                    *fitted = size;
                }
            }
        }
    }
    return best < MAX_MISFIT;
}
