// Which size a plan gives a launch. Nothing here is remembered, locks, or calls the driver.
#pragma once

#include "serve/warrant.h"
#include "tracking/counts.h"

// What looking a launch up is thought to cost the host.
enum { LOOKUP_NS = 300 };

// What is known of one kernel's code and options on one device. All kernel objects that have those share it.
typedef struct Code {
    Handle device;
    Limits limits;
    const PlanKernel *planned; // if the plan has it
    Outcome unplanned;         // why no row can apply, if it is not planned or has none
    const char *kinds;         // of its parameters, or NULL
    Verdict verdict;
    Counter *counter;
    Digest name;       // of its answer and its notes, if the library has any
    bool is_explained; // the journal has why it is not blind
    bool is_asked;     // see answers.h
    bool is_urgent;    // it was asked about as one that recurs
    int64_t asked_at_ns, polled_at_ns;
    struct Lessons *lessons;
} Code;

// A launch, and what the rule needs to know of it.
typedef struct {
    const Launch *launch;
    const Kernel *kernel;
    const Code *code;
    const Signature *signatures;
    Sharing sharing;
    bool may_race;
} Situation;

typedef struct {
    const Plan *plan;
    const PlanVariant *planned; // NULL for the program's own kernel
    Size local;
} Variant;

typedef struct {
    Outcome outcome;
    Size local;         // if CHANGED
    const PlanRow *row; // that was tuned for this very launch, if any
    Variant variant;    // to launch instead
} Choice;

// All that follows from a Situation without its scalars.
typedef struct {
    // The row that wins if its pins hold is in `if_pins_hold`. The pins are repeated, to spare a look at it.
    const PlanPin *pins;
    uint32_t pin_count;
    Choice if_pins_hold;
    Choice otherwise;    // if no row applies
    const PlanRow *rows; // those with its key
    uint64_t pinned;     // by any of them
    uint32_t row_count;
    uint32_t sharing; // the string of those that were checked with its sharing, or PLAN_NONE
    Size global;
    Size own;
} Shape;

static inline uint64_t telling_bit(uint32_t argument) {
    return (uint64_t)1 << argument % 64;
}

// NULL, with the reason in `why_not`, if the plan does not have it.
const PlanKernel *look_up_kernel(const Plan *plan, const Kernel *kernel, Outcome *why_not);
// The members that say which it is, without braces.
void code_as_json(const Code *code, const Kernel *kernel, Text *json);
bool plan_has_device(const Plan *plan, const Device *device);
// Sets `may_race` from the rest.
void find_races(Situation *situation);
void find_shape(const Plan *plan, const Situation *situation, Shape *shape);
bool pins_hold(const PlanPin *pins, uint32_t count, const Kernel *kernel);
// The row to prefer among those that have a warrant and whose pins hold, or NULL.
const PlanRow *best_row(const Plan *plan, const Situation *situation, const Shape *shape);
// A row with a variant for the same launch of a blind kernel at another size of the program's, or NULL.
const PlanRow *kindred_row(const Plan *plan, const Situation *situation);
// The least time among rows with its global size and integers, whatever size the program passed then; or 0.
uint32_t best_known_ns(const Plan *plan, const Situation *situation);
Choice choice_of(const Plan *plan, const Situation *situation, const Shape *shape, const PlanRow *row);
