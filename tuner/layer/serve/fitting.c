#include "serve/fitting.h"

#include <stdlib.h>

// What each doubling costs.
enum { GROUP_COST = 20, WIDTH_COST = 12, DEPTH_COST = 3, IDLE_COST = 50 };
// A fit that is further off is no better a guess than the size in use.
enum { MOST_MISFIT = 2 * GROUP_COST * DOUBLING };

static const uint64_t MOST_ITEMS = (uint64_t)1 << 50;

typedef struct {
    Size global;
    uint64_t lanes, width, items;
} Preference;

typedef struct {
    size_t count;
    size_t values[MAX_AXIS_VALUES];
    int costs[MAX_AXIS_VALUES];
} Axis;

// log2 in units of DOUBLING, in integers so that Python gets the very same.
static int logarithm(uint64_t number) {
    number = greatest(least(number, MOST_ITEMS), 1);
    int whole = 63 - __builtin_clzll(number);
    int rest = (int)(number * DOUBLING >> whole) - DOUBLING;
    return whole * DOUBLING + rest + (rest * (DOUBLING - rest) * 355 >> 20);
}

int doublings(uint64_t one, uint64_t other) {
    return abs(logarithm(one) - logarithm(other));
}

int size_distance(Size one, Size other) {
    return 2 * doublings(one.axes[0], other.axes[0]) + doublings(size_items(one), size_items(other));
}

int size_compare(Size one, Size other) {
    int axis = 0;
    while (axis < 2 && one.axes[axis] == other.axes[axis]) {
        axis++;
    }
    return (one.axes[axis] > other.axes[axis]) - (one.axes[axis] < other.axes[axis]);
}

int size_idle(uint64_t count, uint64_t step) {
    return step && count % step && count < MOST_ITEMS ? logarithm(count + step - count % step) - logarithm(count) : 0;
}

static int group_cost(const Preference *wish, uint64_t count) {
    return GROUP_COST * doublings(count, wish->items) + IDLE_COST * size_idle(count, wish->lanes);
}

static int axis_cost(const Preference *wish, int axis, uint64_t local) {
    uint64_t extent = wish->global.axes[axis];
    int cost = IDLE_COST * size_idle(extent, local);
    if (axis == 0) {
        return cost + WIDTH_COST * doublings(least(local, extent), wish->width);
    }
    return axis == 2 ? cost + DEPTH_COST * logarithm(local) : cost;
}

static int cost_of(const Preference *wish, Size size) {
    return group_cost(wish, size_items(size)) + axis_cost(wish, 0, size.axes[0]) + axis_cost(wish, 1, size.axes[1]) +
           axis_cost(wish, 2, size.axes[2]);
}

// Too few groups leave compute units idle, whatever suited a larger launch. A size that took whole rows goes on so.
static Preference resemble(Size model, Size model_global, Size global, const Limits *limits) {
    const Device *device = limits->device;
    uint64_t groups_wanted = greatest(device->compute_units, 1) * (device->is_cpu ? 8 : 1);
    uint64_t filling = greatest(size_items(global) / groups_wanted, limits->multiple);
    uint64_t items = least(least(size_items(model), limits->max_items), filling);
    uint64_t width = model.axes[0] >= model_global.axes[0] ? size_items(model) : model.axes[0];
    return (Preference){global, device->is_cpu ? 1 : limits->multiple, least(least(width, global.axes[0]), items),
                        items};
}

static void list_axis(const Preference *wish, int index, const Limits *limits, Axis *axis) {
    axis->count = size_axis_values(wish->global, index, limits, axis->values);
    for (size_t i = 0; i < axis->count; i++) {
        axis->costs[i] = axis_cost(wish, index, axis->values[i]);
    }
}

bool size_fit(Size model, Size model_global, Size global, const Limits *limits, Size *fitted) {
    Preference wish = resemble(model, model_global, global, limits);
    Axis axes[3];
    for (int index = 0; index < 3; index++) {
        list_axis(&wish, index, limits, &axes[index]);
    }
    int best = MOST_MISFIT;
    *fitted = (Size){0};
    for (size_t x = 0; x < axes[0].count; x++) {
        for (size_t y = 0; y < axes[1].count && axes[0].costs[x] <= best; y++) {
            int plane = axes[0].costs[x] + axes[1].costs[y];
            for (size_t z = 0; z < axes[2].count && plane <= best; z++) {
                Size size = {{axes[0].values[x], axes[1].values[y], axes[2].values[z]}};
                uint64_t items = size_items(size);
                int cost = plane + axes[2].costs[z] + group_cost(&wish, items);
                if (items <= limits->max_items && (cost < best || (cost == best && size_compare(size, *fitted) < 0))) {
                    best = cost;
                    *fitted = size;
                }
            }
        }
    }
    return best < MOST_MISFIT;
}

bool size_adapt(Size model, Size model_global, Size global, Size own, const Limits *limits, Size *fitted) {
    if (limits->required.axes[0] || !size_is_legal(own, global, limits)) {
        return false; // a program must still see the error that its own size causes
    }
    Preference wish = resemble(model, model_global, global, limits);
    bool compiles = limits->device->compiles_each_size;
    if (size_is_legal(model, global, limits) &&
        (size_equal(model_global, global) || (compiles && cost_of(&wish, model) < MOST_MISFIT))) {
        *fitted = model;
        return true;
    }
    // A fit would cost a compile for each shape, as only the driver's own choice does too.
    return !(compiles && own.axes[0]) && size_fit(model, model_global, global, limits, fitted);
}
