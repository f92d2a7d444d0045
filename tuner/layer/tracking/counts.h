// Counters in a mapped file, which outlive a killed process. lwstune/capture/journal.py reads them.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/digest.h"
#include "common/text.h"
#include "tracking/devices.h"

// What became of a launch that a plan was asked about. lwstune/capture/summary.py words them, in this order.
typedef enum {
    CHANGED,
    KEPT,
    OWN_SIZE,
    NO_SOURCE,
    UNSUPPORTED_ARGUMENT,
    OTHER_DEVICE,
    NOT_TUNED,
    OTHER_CODE,
    OTHER_OPTIONS,
    OTHER_SHAPE,
    OTHER_SCALARS,
    NOT_LEGAL,
    REFUSED,
    NO_WARRANT,
    NOT_CHECKED,
    REQUIRED_SIZE,
    NOT_JUDGED,
    RARE,
    UNFINISHED,
    OUTPUT_DIFFERS,
    CANNOT_CHECK,
    NO_TIMES,
    CROWDED,
} Outcome;

// A kernel has several counters in a row. They hold its launches by Outcome, their time at the program's own size by
// Outcome, and then these.
enum { OUTCOME_NS = 28, UNTIMED = 2 * OUTCOME_NS, SAVED_NS, VARIANTS, KERNEL_VALUES = 64, COUNTER_VALUES = 16 };
// The values of a recorded launch's counter.
enum { LAUNCHES, TIMED_LAUNCHES, NANOSECONDS };

typedef struct {
    _Alignas(8) _Atomic uint64_t values[COUNTER_VALUES];
} Counter;

// Makes this process's files in the journal's folder. A forked child shares them.
bool counts_open(void);
// A new counter, or NULL if there is no journal or no room. Its number goes in `number`.
Counter *counter_new(unsigned *number);
// The counter for a kernel's outcomes, or for its launches that are not recorded for a `reason`. Needs the lock.
Counter *counter_named(const char *kernel, const char *reason);

// Tells the journal why a kernel is not group-blind. It accepts NULL.
void counter_explain(const Counter *counter, const char *reason, bool may_ask_for_variants);
// Tells the journal of a kernel's "code", or of the key of a "row" that it has. `counter` and `digest` may be NULL.
void counter_tell(const Counter *counter, const char *type, const Digest *digest, const Device *device);
// Appends one line of JSON to the journal, and frees it.
bool journal_write(Text *line);

static inline _Atomic uint64_t *counter_value(Counter *counter, unsigned value) {
    return counter ? &counter[value / COUNTER_VALUES].values[value % COUNTER_VALUES] : NULL;
}

static inline void counter_add(Counter *counter, unsigned value, uint64_t amount) {
    if (counter) {
        atomic_fetch_add_explicit(counter_value(counter, value), amount, memory_order_relaxed);
    }
}
