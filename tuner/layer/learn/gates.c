#include "learn/gates.h"

#include <pthread.h>
#include <string.h>

#include "common/clock.h"
#include "common/forwarding.h"

enum { GATE_BITS = 6, CLOSED = 1 << 30 };

static Gate gates[1 << GATE_BITS];
static _Thread_local bool has_closed;
static Dispatch inner;

static Gate *gate_of(uintptr_t queue) {
    return &gates[(uint64_t)queue * 0x9E3779B97F4A7C15U >> (64 - GATE_BITS)];
}

static Gate *enter(uintptr_t queue) {
    Gate *gate = gate_of(queue);
    if (atomic_fetch_add(&gate->state, 1) & CLOSED) {
        while (!has_closed && gate->state & CLOSED) {
            sleep_ns(MICROSECONDS(20));
        }
    }
    return gate;
}

static void leave(Gate *const *gate) {
    atomic_fetch_sub(&(*gate)->state, 1);
}

bool gate_close(Handle queue) {
    if (has_closed) {
        return false; // the driver has called the program back
    }
    Gate *gate = gate_of((uintptr_t)queue);
    has_closed = atomic_compare_exchange_strong(&gate->state, &(unsigned){1}, 1 | CLOSED);
    if (has_closed && gate->has_slipped_in) {
        gate_open(queue);
    }
    return has_closed;
}

HOT Gate *gate_slip_in(Handle queue) {
    Gate *gate = gate_of((uintptr_t)queue);
    if (atomic_exchange(&gate->has_slipped_in, true)) {
        return NULL;
    }
    if (gate->state & CLOSED) {
        gate_slip_out(gate);
        return NULL;
    }
    return gate;
}

void gate_open(Handle queue) {
    atomic_fetch_and(&gate_of((uintptr_t)queue)->state, ~(unsigned)CLOSED);
    has_closed = false;
}

static void open_all(void) {
    memset(gates, 0, sizeof gates);
}

// The compiler drops the wrappers of other functions.
static const int p0;
#define WINDOWS_ONLY(name)
#define FUNCTION(returns, name, count, ...)                                                                            \
    static inline TYPE_##returns gated_##name(PARAMETERS_##count(__VA_ARGS__)) {                                       \
        __attribute__((cleanup(leave), unused)) Gate *const gate = enter((uintptr_t)p##count);                         \
        CALL_##returns(inner.name(ARGUMENTS_##count));                                                                 \
    }
#include "common/functions.def"
#undef FUNCTION

void gates_intercept(Dispatch *table) {
#define FUNCTION(returns, name, ...)                                                                                   \
    if (__builtin_strncmp(#name, "clEnqueue", sizeof "clEnqueue" - 1) == 0) {                                          \
        inner.name = table->name ? table->name : driver.name;                                                          \
        INTERCEPT(table, name, gated_##name);                                                                          \
    }
#include "common/functions.def"
    pthread_atfork(NULL, NULL, open_all);
}
