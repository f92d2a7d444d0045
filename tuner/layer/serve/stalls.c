#include "serve/stalls.h"

#include <stdatomic.h>

#include "common/clock.h"

static const int64_t BURST_NS = MILLISECONDS(20);
static _Atomic int64_t made_up_at_ns;

void stall_note(int64_t ns) {
    int64_t began = now_ns() - ns, owed_until = made_up_at_ns;
    made_up_at_ns = (owed_until > began ? owed_until : began) + 2 * ns;
}

bool stall_is_allowed(void) {
    return made_up_at_ns - now_ns() < BURST_NS;
}
