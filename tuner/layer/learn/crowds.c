#include "learn/crowds.h"

#include <stdatomic.h>

#include "common/clock.h"
#include "serve/sizes.h"

enum { FEW_QUEUES = 4, MOST_QUEUES = 32 };
// A period takes both, or one in which the program stalled would seem quiet.
enum { PERIOD_LAUNCHES = 2 * MOST_QUEUES };
static const int64_t PERIOD_NS = MILLISECONDS(100);

static uint64_t seen, launches; // in this period; the queues by their hashes
static atomic_uint most = 1;

void crowd_note(const Device *device, Handle queue) {
    seen |= (uint64_t)device->is_cpu << ((uint64_t)(uintptr_t)queue * 0x9E3779B97F4A7C15U >> 58);
    launches += device->is_cpu;
}

bool is_crowded(const Device *device) {
    static int64_t began_ns;
    static unsigned before;
    if (!device->is_cpu) {
        return false;
    }
    unsigned busy = (unsigned)__builtin_popcountll(seen);
    int64_t now = now_ns();
    if (now - began_ns > PERIOD_NS && launches >= PERIOD_LAUNCHES) {
        began_ns = now;
        before = busy;
        seen = launches = 0;
    }
    most = (unsigned)greatest(most, busy);
    return greatest(busy, before) > least(greatest(device->compute_units, FEW_QUEUES), MOST_QUEUES);
}

unsigned crowd_at_most(void) {
    return most;
}
