// Which size a plan gives a launch. Nothing here is remembered, locks, or calls the driver.
#pragma once

#include "serve/plan.h"
#include "serve/sizes.h"
#include "tracking/counts.h"
#include "tracking/launches.h"

// What is found out about a kernel at its first launch.
typedef struct {
    const PlanKernel *planned;
    Outcome unplanned; // why not, if `planned` is NULL
    Counter *counter;
} Served;

static inline Served *served(const Kernel *kernel) {
    return kernel->served;
}

typedef struct {
    Outcome outcome;
    Size local;                 // if CHANGED
    const PlanVariant *variant; // to launch instead, if its conditions hold
} Choice;

// All that follows from a launch without its scalars.
typedef struct {
    // The row that wins if its pins hold, or NULL. The next three repeat it, to spare most launches a look at it.
    const PlanRow *first;
    const PlanPin *pins;
    uint32_t pin_count;
    Choice if_pins_hold;
    Choice otherwise;    // if no row applies
    const PlanRow *rows; // those with its key
    uint32_t row_count;
    Size global;
    Size own;
    Limits limits;
} Shape;

// Sets `planned` or `unplanned` in the kernel's Served.
void look_up_kernel(const Plan *plan, const Kernel *kernel);
bool plan_has_device(const Plan *plan, const Device *device);
bool is_from_driver(const Plan *plan, const PlanRow *row, const Device *device);
// Fills in a Shape whose limits are set.
void find_shape(const Plan *plan, const Launch *launch, const Kernel *kernel, const Signature *signatures,
                Shape *shape);
bool pins_hold(const PlanPin *pins, uint32_t count, const Kernel *kernel);
// The row to prefer among those whose pins hold, or NULL. With no `kernel`, pins are ignored.
const PlanRow *best_row(const Plan *plan, const Shape *shape, const Kernel *kernel);
Choice choice_of(const Plan *plan, const Shape *shape, const PlanRow *row);
