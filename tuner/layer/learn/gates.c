#include "learn/gates.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "common/clock.h"
#include "common/forwarding.h"

enum { GATE_BITS = 6, CLOSED = 1 << 30 };

// How many calls are inside, and perhaps CLOSED. Queues may share one.
typedef struct {
    _Alignas(64) atomic_uint state;
    atomic_bool is_shared; // two threads have wanted it at once
} Gate;

static Gate gates[1 << GATE_BITS];
static _Thread_local bool has_closed;
static _Thread_local Gate *stays_in;
static pthread_key_t ending;
static atomic_bool may_stay;
static Dispatch inner;

static Gate *gate_of(uintptr_t queue) {
    return &gates[(uint64_t)queue * 0x9E3779B97F4A7C15U >> (64 - GATE_BITS)];
}

void gate_go(void) {
    if (stays_in) {
        atomic_fetch_sub(&stays_in->state, 1);
        stays_in = NULL;
    }
}

static void go_at_end(void *unused) {
    (void)unused;
    gate_go();
}

__attribute__((noinline)) static bool move_to(Gate *gate) {
    gate_go();
    if (pthread_setspecific(ending, gate) || !atomic_compare_exchange_strong(&gate->state, &(unsigned){0}, 1)) {
        gate->is_shared = true;
        return false;
    }
    stays_in = gate;
    return true;
}

HOT bool gate_stay(Handle queue) {
    Gate *gate = gate_of((uintptr_t)queue);
    return !gate->is_shared && may_stay && (stays_in == gate || move_to(gate));
}

static Gate *enter(uintptr_t queue) {
    gate_go();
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
    gate->is_shared |= !has_closed;
    return has_closed;
}

void gate_open(Handle queue) {
    atomic_fetch_and(&gate_of((uintptr_t)queue)->state, ~(unsigned)CLOSED);
    has_closed = false;
}

static void open_all(void) {
    memset(gates, 0, sizeof gates);
    stays_in = NULL;
}

// A callback may run inside a launch, and its calls would take the thread out of the gate too soon.
static cl_int set_event_callback(Handle event, cl_int status, Pointer callback, Pointer data) {
    may_stay = false;
    return driver.clSetEventCallback(event, status, callback, data);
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
    INTERCEPT(table, clSetEventCallback, set_event_callback);
    may_stay = pthread_key_create(&ending, go_at_end) == 0;
    pthread_atfork(NULL, NULL, open_all);
}
