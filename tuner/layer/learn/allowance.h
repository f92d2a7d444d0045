// What learning has cost and saved. The processes of one `lwstune run` share it; lwstune/capture/ledger.py reads it.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "tracking/devices.h"

typedef struct {
    _Alignas(8) _Atomic int64_t start_ns;
    _Atomic int64_t spent_ns;
    _Atomic int64_t saved_ns;        // on the device
    _Atomic int64_t trials;          // launches
    _Atomic int64_t learned;         // sites that were settled
    _Atomic int64_t taken_back;      // of those, because the wall clock spoke against them
    _Atomic int64_t wall_gain;       // in millionths, or 0 if none could be told
    _Atomic int64_t judging_ns;      // the part of the next that counts as spent
    _Atomic int64_t processor_ns[2]; // that `run` has used for judging, and for all else
} Ledger;

extern Ledger *ledger;

void allowance_start(void);
// The allowance less what was spent, in nanoseconds.
int64_t allowance_left(const Device *device);

static inline void ledger_add(_Atomic int64_t *entry, int64_t amount) {
    atomic_fetch_add_explicit(entry, amount, memory_order_relaxed);
}
