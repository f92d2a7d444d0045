#include "learn/candidates.h"

#include <limits.h>
#include <stdlib.h>

#include "serve/fitting.h"

enum { MAX_POOL = 4096, GROUPS_AT_ONCE = 8 };

// Costs and distances are in units of DOUBLING.
typedef struct {
    Size size;
    int logs[3];
    int doubt;   // how much speaks against it, whatever the kernel
    int nearest; // the distance to a size that was taken
} Candidate;

typedef struct {
    Candidate *all;
    size_t count;
} Pool;

static int above(uint64_t count, uint64_t limit) {
    return count > limit ? doublings(count, limit) : 0;
}

// Idle lanes cost nothing while the launch leaves a GPU's compute units with room to spare.
static uint64_t lanes_that_count(const Field *field) {
    const Device *device = field->limits.device;
    uint64_t filling = size_items(field->global) / (greatest(device->compute_units, 1) * GROUPS_AT_ONCE);
    return device->is_cpu ? 1 : greatest(least(filling, field->limits.multiple), 1);
}

static int doubt_about(const Field *field, Size size) {
    const Device *device = field->limits.device;
    uint64_t items = size_items(size), total = size_items(field->global);
    uint64_t lanes = lanes_that_count(field);
    int idle = lanes == field->limits.multiple ? size_idle(items, lanes) : above(lanes, items);
    for (int axis = 0; axis < 3; axis++) {
        idle += size_idle(field->global.axes[axis], size.axes[axis]);
    }
    uint64_t groups_wanted = greatest(device->compute_units, 1) * (device->is_cpu ? 4 : 1);
    int starving = above(items, greatest(total / groups_wanted, lanes));
    if (device->is_cpu) {
        return 4 * idle + 2 * starving + above(least(64, total / groups_wanted), items) * 3 / 2;
    }
    return 4 * idle + starving / 2 + above(2 * lanes, greatest(items, 2)) / 2 +
           above(least(least(4, lanes), field->global.axes[0]), size.axes[0]) / 2;
}

static Candidate describe(const Field *field, Size size) {
    Candidate candidate = {.size = size, .doubt = doubt_about(field, size), .nearest = INT_MAX};
    for (int axis = 0; axis < 3; axis++) {
        candidate.logs[axis] = doublings(size.axes[axis], 1);
    }
    return candidate;
}

static int distance(const Candidate *one, const Candidate *other) {
    int sum = 0, items = 0;
    for (int axis = 0; axis < 3; axis++) {
        sum += abs(one->logs[axis] - other->logs[axis]);
        items += one->logs[axis] - other->logs[axis];
    }
    return (sum + abs(items)) / 2;
}

static void note_taken(Pool *pool, const Field *field, Size size) {
    if (!size.axes[0]) {
        return;
    }
    Candidate taken = describe(field, size);
    for (Candidate *each = pool->all; each < pool->all + pool->count; each++) {
        int apart = size_equal(each->size, size) ? -1 : distance(each, &taken);
        each->nearest = apart < each->nearest ? apart : each->nearest;
    }
}

static Pool fill_pool(const Field *field, const Size *known, size_t known_count) {
    Pool pool = {malloc(MAX_POOL * sizeof(Candidate)), 0};
    size_t values[3][MAX_AXIS_VALUES], counts[3];
    for (int axis = 0; axis < 3; axis++) {
        counts[axis] = size_axis_values(field->global, axis, &field->limits, values[axis]);
    }
    for (size_t z = 0; pool.all && z < counts[2]; z++) {
        for (size_t y = 0; y < counts[1]; y++) {
            bool fits = values[1][y] * values[2][z] <= field->limits.max_items;
            for (size_t x = 0; fits && x < counts[0] && pool.count < MAX_POOL; x++) {
                Size size = {{values[0][x], values[1][y], values[2][z]}};
                if (size_items(size) <= field->limits.max_items) {
                    pool.all[pool.count++] = describe(field, size);
                }
            }
        }
    }
    for (size_t i = 0; i < known_count; i++) {
        note_taken(&pool, field, known[i]);
    }
    return pool;
}

// Takes the one with the least of `doubt` and a weighted distance from `ideal`, less its distance from all taken.
static bool take(Pool *pool, const Field *field, const Candidate *ideal, int least_apart, Size *size) {
    const Candidate *best = NULL;
    int least_cost = INT_MAX;
    for (const Candidate *each = pool->all; each < pool->all + pool->count; each++) {
        int cost =
            ideal ? each->doubt / 2 + distance(each, ideal)
                  : each->doubt - (each->nearest < 4 * DOUBLING ? each->nearest : 3 * DOUBLING + each->nearest / 4);
        if (each->nearest >= least_apart && cost < least_cost) {
            best = each;
            least_cost = cost;
        }
    }
    if (best) {
        *size = best->size;
        note_taken(pool, field, *size);
    }
    return best;
}

// On a CPU each size may cost a compile, and close ones differ little.
static int least_apart(const Field *field) {
    return field->limits.device->is_cpu ? DOUBLING : DOUBLING / 8;
}

// Long rows on a CPU, a few full warps on a GPU, as far as the launch has them.
static Size likely_size(const Field *field) {
    uint64_t items = field->limits.device->is_cpu ? 512 : 4 * greatest(field->limits.multiple, 32);
    uint64_t filling = size_items(field->global) / (2 * greatest(field->limits.device->compute_units, 1));
    items = greatest(least(least(items, filling), field->limits.max_items), 1);
    Size size = {{(size_t)least(field->global.axes[0], field->limits.device->is_cpu ? items : least(items, 32))}};
    size.axes[1] = (size_t)least(field->global.axes[1], items / greatest(size.axes[0], 1));
    size.axes[2] = (size_t)least(field->global.axes[2], items / greatest(size.axes[0] * size.axes[1], 1));
    return size;
}

size_t candidates_spread(const Field *field, Size *sizes, size_t known, size_t count) {
    Pool pool = fill_pool(field, sizes, known);
    Candidate likely = describe(field, likely_size(field));
    size_t total = known;
    while (total < known + count &&
           take(&pool, field, total == known ? &likely : NULL, least_apart(field), &sizes[total])) {
        total++;
    }
    free(pool.all);
    return total;
}

size_t candidates_near(const Field *field, Size best, Size *sizes, size_t known, size_t count) {
    Pool pool = fill_pool(field, sizes, known);
    Candidate ideal = describe(field, best.axes[0] ? best : likely_size(field));
    size_t total = known;
    while (total < known + count && take(&pool, field, &ideal, least_apart(field), &sizes[total])) {
        total++;
    }
    free(pool.all);
    return total;
}
