// Keeping other threads' commands out of a queue while several of ours stand in for one of the program's.
#pragma once

#include <stdatomic.h>

#include "common/opencl.h"

// Queues may share one.
typedef struct {
    _Alignas(64) atomic_uint state; // how many calls are inside, and whether it is closed
    atomic_bool has_slipped_in;
} Gate;

// Wraps every clEnqueue function that the table has by now, and those that it leaves to the driver.
void gates_intercept(Dispatch *table);
// From inside one of those. False if another thread is in one too. Until `gate_open`, the others wait.
bool gate_close(Handle queue);
void gate_open(Handle queue);

// A cheaper way through, for one call at a time and outside those wrappers. NULL if it is taken, or the gate is closed.
Gate *gate_slip_in(Handle queue);

static inline void gate_slip_out(Gate *gate) {
    atomic_store_explicit(&gate->has_slipped_in, false, memory_order_release);
}
