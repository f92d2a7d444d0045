#include "learn/repeats.h"

#define GET(place) atomic_load_explicit(&(place), memory_order_relaxed)
#define PUT(place, value) atomic_store_explicit(&(place), value, memory_order_relaxed)

// With other arguments it may take another time, so some launches are still looked up for the summary.
enum { WITH_ANY_ARGUMENTS = 16, WITH_THE_SAME = 1024 };
// A kernel that was left alone so often in a row is taken to have no other site.
enum { LONG_STREAK = 256 };

static uint64_t shape_of(const Launch *launch) {
    uint64_t hash = (uintptr_t)launch->queue;
    for (cl_uint axis = 0; axis < launch->dimensions; axis++) {
        hash = hash * 1000003 + launch->global[axis];
        hash = hash * 1000003 + (launch->local ? launch->local[axis] : 0);
    }
    return hash;
}

void repeat_permit(const Served *served, Permit permit) {
    const Launch *launch = served->situation.launch;
    Repeat *repeat = (Repeat *)&served->situation.kernel->repeat;
    repeat->streak = permit ? repeat->streak + (repeat->streak < LONG_STREAK) : 0;
    if (permit && served->own_ns && launch_is_regular(launch)) {
        PUT(repeat->shape, shape_of(launch));
        PUT(repeat->counter, served->counter);
        PUT(repeat->outcome, served->choice.outcome);
        PUT(repeat->own_ns, (uint64_t)served->own_ns);
        PUT(repeat->same_arguments, true);
        PUT(repeat->needs_same_arguments, permit == FOR_THESE_ARGUMENTS && repeat->streak < LONG_STREAK);
        PUT(repeat->count, 0);
    }
}

bool repeat_launch(const Launch *launch, cl_int *status) {
    Kernel *kernel = kernel_find(launch->kernel);
    Repeat *repeat = kernel ? &kernel->repeat : NULL;
    if (!repeat || !GET(repeat->shape) || !launch_is_regular(launch) || GET(repeat->shape) != shape_of(launch)) {
        return false;
    }
    unsigned count = GET(repeat->count);
    if (count >= (GET(repeat->same_arguments)         ? WITH_THE_SAME
                  : GET(repeat->needs_same_arguments) ? 0
                                                      : WITH_ANY_ARGUMENTS)) {
        PUT(repeat->shape, 0);
        return false;
    }
    PUT(repeat->count, count + 1);
    if ((*status = launch_enqueue(launch)) == CL_SUCCESS) {
        unsigned outcome = GET(repeat->outcome);
        counter_add(GET(repeat->counter), outcome, 1);
        counter_add(GET(repeat->counter), OUTCOME_NS + outcome, GET(repeat->own_ns));
    }
    return true;
}
