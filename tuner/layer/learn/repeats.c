#include "learn/repeats.h"

#include "common/clock.h"
#include "learn/flights.h"
#include "learn/gates.h"
#include "tracking/settings.h"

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
    _Atomic(_Atomic uint64_t *) count; // in the journal
    atomic_uint passes, passed;
    atomic_uint wait; // launches that must yet be left alone
};

static Repeat repeats[1 << REPEAT_BITS];

static atomic_uint threads; // that have launched

// 0 for a launch that is never passed on.
static inline uint64_t key_of(Handle queue, Handle handle, cl_uint dimensions, const size_t *global,
                              const size_t *local) {
    const Kernel *kernel = kernel_find(handle);
    if (!kernel || !global || dimensions > 3) {
        return 0;
    }
    uint64_t hash = kernel->identity + (uintptr_t)queue;
    for (cl_uint axis = 0; axis < dimensions; axis++) {
        hash = (hash * 1000003 + global[axis]) * 1000003 + (local ? local[axis] : 0);
    }
    return hash * 0x9E3779B97F4A7C15U;
}

static bool has_pass(Repeat *repeat, uint64_t key) {
    return key && GET(repeat->key) == key && GET(repeat->passed) < GET(repeat->passes);
}

static inline void use_pass(Repeat *repeat) {
    _Atomic uint64_t *count = GET(repeat->count);
    PUT(repeat->passed, GET(repeat->passed) + 1);
    if (count && GET(threads) == 1) {
        PUT(*count, GET(*count) + 1);
    } else if (count) {
        atomic_fetch_add_explicit(count, 1, memory_order_relaxed);
    }
}

HOT bool repeat_passes(Handle queue, Handle kernel, cl_uint dimensions, const size_t *global, const size_t *local) {
    uint64_t key = GET(threads) && !GET(flights_booked) ? key_of(queue, kernel, dimensions, global, local) : 0;
    Repeat *repeat = &repeats[key >> (64 - REPEAT_BITS)];
    if (!has_pass(repeat, key) || !gate_stay(queue)) {
        return false;
    }
    use_pass(repeat);
    return true;
}

Repeat *repeat_launch(const Launch *launch, cl_int *status) {
    static _Thread_local bool has_launched;
    if (!has_launched) {
        has_launched = true;
        threads++;
    }
    uint64_t key = key_of(launch->queue, launch->kernel, launch->dimensions, launch->global, launch->local);
    Repeat *repeat = &repeats[key >> (64 - REPEAT_BITS)];
    if (has_pass(repeat, key)) {
        use_pass(repeat);
        *status = launch_enqueue(launch);
        return NULL;
    }
    if (!key || GET(repeat->key) != key) {
        PUT(repeat->passes, 0);
        PUT(repeat->passed, 0);
        PUT(repeat->wait, LONG_STREAK);
        PUT(repeat->key, key);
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
    } else if (interest == LEFT_ALONE && !settings.recording) {
        uint64_t most =
            least((uint64_t)(PASSING_NS / (served->own_ns ? served->own_ns : MICROSECONDS(10))), MOST_PASSES);
        random = random * 1664525 + 1013904223; // so that sites which take turns are all seen
        PUT(repeat->count, counter_value(served->counter, served->choice.outcome));
        PUT(repeat->passes, (unsigned)(most - (random >> 16) % (most / 2 + 1)));
    }
}
