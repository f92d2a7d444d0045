#include "learn/repeats.h"

#include "common/clock.h"
#include "learn/flights.h"
#include "tracking/settings.h"

#define GET(place) atomic_load_explicit(&(place), memory_order_relaxed)
#define PUT(place, value) atomic_store_explicit(&(place), value, memory_order_relaxed)

// Other buffers may make another site. So none is passed on until so many in a row were left alone, or many more where
// one was wanted.
enum { LONG_STREAK = 256, LONGER_STREAK = 4096 };
enum { REPEAT_BITS = 12, MOST_PASSES = 256 };
// Those that are passed on between two lookups take about this long on the device.
static const int64_t PASSING_NS = 2000 * (int64_t)LOOKUP_NS, UNTIMED_NS = MICROSECONDS(10);
static const uint64_t SCATTER = 0x9E3779B97F4A7C15U;

struct Repeat {
    _Alignas(32) _Atomic uint64_t key;
    _Atomic uint64_t telling;          // of a shape, as in Served. If it is 0, the shape is its own Repeat.
    _Atomic(_Atomic uint64_t *) count; // in the journal
    _Atomic uint16_t passes, passed;
    _Atomic uint16_t wait;      // launches that must yet be left alone
    atomic_bool has_had_passes; // of a shape, with any arguments
};

static Repeat table[1 << REPEAT_BITS];
static atomic_uint threads; // that have launched

// NULL if another key has its place, unless it is to be `claimed`.
static inline Repeat *repeat_for(uint64_t key, bool claimed) {
    Repeat *repeat = &table[key >> (64 - REPEAT_BITS)];
    if (GET(repeat->key) == key) {
        return repeat;
    }
    if (!claimed) {
        return NULL;
    }
    PUT(repeat->passes, 0);
    PUT(repeat->passed, 0);
    PUT(repeat->telling, 0);
    PUT(repeat->has_had_passes, false);
    PUT(repeat->wait, LONG_STREAK);
    PUT(repeat->key, key);
    return repeat;
}

static inline uint64_t with_arguments(uint64_t key, const Kernel *kernel, uint64_t telling) {
    for (key += telling; telling; telling &= telling - 1) {
        for (cl_uint i = (cl_uint)__builtin_ctzll(telling); i < kernel->argument_count; i += 64) {
            key = (key ^ key >> 32) * SCATTER +
                  (kernel->arguments[i].given == SCALAR ? argument_hash(&kernel->arguments[i]) : 0);
        }
    }
    return key * SCATTER;
}

__attribute__((always_inline)) static inline Repeats find(Handle queue, Handle handle, cl_uint dimensions,
                                                          const size_t *global, const size_t *local, bool claimed) {
    const Kernel *kernel = kernel_find(handle);
    if (!kernel || !global || dimensions > 3) {
        return (Repeats){0};
    }
    uint64_t key = kernel->identity + (uintptr_t)queue;
    for (cl_uint axis = 0; axis < dimensions; axis++) {
        key = (key * 1000003 + global[axis]) * 1000003 + (local ? local[axis] : 0);
    }
    Repeat *shape = repeat_for(key *= SCATTER, claimed);
    if (!shape || !(claimed || GET(shape->has_had_passes))) {
        return (Repeats){0};
    }
    uint64_t telling = GET(shape->telling);
    return (Repeats){shape, telling ? repeat_for(with_arguments(key, kernel, telling), claimed) : shape};
}

static bool has_pass(Repeat *repeat) {
    return repeat && GET(repeat->passed) < GET(repeat->passes);
}

static inline void use_pass(Repeat *repeat, cl_int status) {
    _Atomic uint64_t *count = GET(repeat->count);
    if (status != CL_SUCCESS) {
        return;
    }
    PUT(repeat->passed, (uint16_t)(GET(repeat->passed) + 1));
    if (count && GET(threads) == 1) {
        PUT(*count, GET(*count) + 1);
    } else if (count) {
        atomic_fetch_add_explicit(count, 1, memory_order_relaxed);
    }
}

HOT Pass repeat_begin(Handle queue, Handle kernel, cl_uint dimensions, const size_t *global, const size_t *local) {
    bool is_quiet = GET(threads) && !GET(flights_booked);
    Repeat *repeat = is_quiet ? find(queue, kernel, dimensions, global, local, false).own : NULL;
    return (Pass){has_pass(repeat) ? gate_slip_in(queue) : NULL, repeat};
}

HOT void repeat_end(Pass pass, cl_int status) {
    use_pass(pass.repeat, status);
    gate_slip_out(pass.gate);
}

bool repeat_launch(const Launch *launch, Repeats *repeats, cl_int *status) {
    static _Thread_local bool has_launched;
    if (!has_launched) {
        has_launched = true;
        threads++;
    }
    *repeats = find(launch->queue, launch->kernel, launch->dimensions, launch->global, launch->local, true);
    if (!has_pass(repeats->own)) {
        return false;
    }
    use_pass(repeats->own, *status = launch_enqueue(launch));
    return true;
}

unsigned repeat_collect(Repeats repeats) {
    if (!repeats.own) {
        return 0;
    }
    unsigned passed = GET(repeats.own->passed);
    PUT(repeats.own->passes, 0);
    PUT(repeats.own->passed, 0);
    return passed;
}

void repeat_permit(Repeats repeats, const Served *served, Interest interest) {
    static uint32_t random;
    Repeat *own = repeats.own;
    if (!own) {
        return;
    }
    uint16_t wait = GET(own->wait);
    if (GET(repeats.shape->telling) != served->telling) {
        PUT(repeats.shape->telling, served->telling);
    } else if (interest == WANTED || wait) {
        PUT(own->wait, (uint16_t)(interest == WANTED ? LONGER_STREAK : wait - 1));
    } else if (interest == LEFT_ALONE && !settings.recording) {
        uint64_t most = least((uint64_t)(PASSING_NS / (served->own_ns ? served->own_ns : UNTIMED_NS)), MOST_PASSES);
        random = random * 1664525 + 1013904223; // so that sites which take turns are all seen
        PUT(repeats.shape->has_had_passes, true);
        PUT(own->count, counter_value(served->counter, served->choice.outcome));
        PUT(own->passes, (uint16_t)(most - (random >> 16) % (most / 2 + 1)));
    }
}
