// Giving launches their sizes from a plan.
#pragma once

#include "common/table.h"
#include "serve/choices.h"

enum { SHAPE_WORDS = 12, MAX_WORDS = SHAPE_WORDS + 2 * MAX_ARGUMENTS };

// A launch on its way to the driver.
typedef struct {
    Situation situation;
    Code *code; // NULL if it cannot be remembered
    Counter *counter;
    Choice choice;
    int64_t own_ns, saved_ns;    // on the device, at the program's size and by the choice's; 0 where not known
    int64_t saved_by_variant_ns; // in place of `saved_ns`, if that is launched
    bool is_warranted;           // for learning
    unsigned passed;             // launches like it that were only counted, and whose time is added to its own
    uint64_t telling;            // the arguments whose values would make it another site or row, by `telling_bit`
    // The launch without its scalars, once it is described: its sizes, its signatures, and then its overlaps.
    // Comparing these spares a repeated launch the hashing of its key.
    Key key;
    uint64_t words[MAX_WORDS + 2 * MAX_OVERLAPS];
} Served;

// Returns false, with a warning, if the plan cannot be used. Without one, nothing is planned.
bool serving_start(void);
cl_int serve_launch(const Launch *launch);

// The steps of `serve_launch`, for a caller that may know a better choice.
// Finds the plan's, and returns with the lock held. False, and without it, for a kernel or queue that is unknown.
bool serve_begin(const Launch *launch, Served *served);
// With the lock held. False, with the reason as the choice's outcome, if it has no key.
bool serve_describe(Served *served);
// Whether the choice's row was tuned on this driver.
bool serve_is_current(const Served *served);
// With the lock held, for a launch that is described. The second gives it the variant of a row that the first found
// for its shape, if the pins hold.
const PlanRow *serve_kindred_row(const Served *served);
bool serve_variant_of(Served *served, const PlanRow *row);
// As best_known_ns.
uint32_t serve_best_known_ns(const Served *served);
// As code_of_kernel.
Code *serve_code(Handle handle, Kernel *kernel, Handle device);
// Without the lock. If the driver refuses the choice, the program's own launch is made.
cl_int serve_choice(const Served *served);
void serve_count(const Served *served, Outcome outcome);
