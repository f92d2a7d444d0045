#include "learn/repeats.h"

#include "common/clock.h"

#define GET(place) atomic_load_explicit(&(place), memory_order_relaxed)
#define PUT(place, value) atomic_store_explicit(&(place), value, memory_order_relaxed)

// Other arguments may make another site. So none is passed on until so many in a row were left alone, or many more
// where one was wanted.
enum { LONG_STREAK = 256, LONGER_STREAK = 4096 };
enum { REPEAT_BITS = 12, MOST_PASSES = 256 };
// Those that are passed on between two lookups take about this long on the device, so a long launch is always looked
// up.
static const int64_t PASSING_NS = 2000 * (int64_t)LOOKUP_NS;

struct Repeat {
    _Alignas(8) _Atomic uint64_t key;
    _Atomic(Counter *) counter;
    atomic_uint outcome, passes, passed;
    atomic_uint wait; // launches that must yet be left alone
};

static Repeat repeats[1 << REPEAT_BITS];

static uint64_t key_of(const Launch *launch, const Kernel *kernel) {
    uint64_t hash = kernel->identity + (uintptr_t)launch->queue;
    for (cl_uint axis = 0; axis < launch->dimensions; axis++) {
        hash = (hash * 1000003 + launch->global[axis]) * 1000003 + (launch->local ? launch->local[axis] : 0);
    }
    return hash * 0x9E3779B97F4A7C15U;
}

Repeat *repeat_launch(const Launch *launch, cl_int *status) {
    const Kernel *kernel = kernel_find(launch->kernel);
    uint64_t key = kernel && launch->global && launch->dimensions <= 3 ? key_of(launch, kernel) : 0;
    Repeat *repeat = &repeats[key >> (64 - REPEAT_BITS)];
    unsigned passed = GET(repeat->passed);
    if (!key || GET(repeat->key) != key) {
        PUT(repeat->passes, 0);
        PUT(repeat->passed, 0);
        PUT(repeat->wait, LONG_STREAK);
        PUT(repeat->key, key);
    } else if (passed < GET(repeat->passes)) {
        PUT(repeat->passed, passed + 1);
        if ((*status = launch_enqueue(launch)) == CL_SUCCESS) {
            counter_add(GET(repeat->counter), GET(repeat->outcome), 1);
        }
        return NULL;
    }
    return repeat;
}

unsigned repeat_collect(Repeat *repeat) {
    unsigned passed = GET(repeat->passed);
    PUT(repeat->passes, 0);
    PUT(repeat->passed, 0);
    return passed;
}

void repeat_permit(Repeat *repeat, const Served *served, Interest interest) {
    static uint32_t random;
    unsigned wait = GET(repeat->wait);
    if (interest == WANTED || wait) {
        PUT(repeat->wait, interest == WANTED ? LONGER_STREAK : wait - 1);
    } else if (interest == LEFT_ALONE) {
        uint64_t most =
            least((uint64_t)(PASSING_NS / (served->own_ns ? served->own_ns : MICROSECONDS(10))), MOST_PASSES);
        random = random * 1664525 + 1013904223; // so that sites which take turns are all seen
        PUT(repeat->counter, served->counter);
        PUT(repeat->outcome, served->choice.outcome);
        PUT(repeat->passes, (unsigned)(most - (random >> 16) % (most / 2 + 1)));
    }
}
