// The one rule for whether a launch may be changed, as in lwstune/runtime/warrant.py. Nothing here locks or calls
// the driver.
#pragma once

#include "serve/sizes.h"
#include "tracking/launches.h"

// A verdict that holds on the device at hand, and the plan that it stands in. `found` is NULL if there is none.
typedef struct {
    const Plan *plan;
    const PlanVerdict *found;
} Verdict;

// Whether the compiler at hand meets a verdict's premise.
typedef bool (*MeetsPremise)(const Plan *plan, const PlanVerdict *verdict, void *context);

bool is_device(const Plan *plan, uint32_t index, const Device *device);
bool is_driver(const Plan *plan, uint32_t index, const Device *device);
Verdict verdict_on(const Plan *plan, const PlanKernel *kernel, const Device *device, MeetsPremise ask, void *context);
// These two are for a group-blind kernel. It may race if either says so.
bool races_with_sharing(Verdict verdict, Sharing sharing);
bool races_past_bounds(Verdict verdict, const Launch *launch, const Kernel *kernel);
// For a row whose key and pins the launch has. `as_checked`: it has the row's driver and sharing too.
bool row_is_warranted(const Plan *plan, const PlanRow *row, Verdict verdict, bool may_race, bool as_checked);

static inline bool is_blind(Verdict verdict) {
    return verdict.found && verdict.found->flags & VERDICT_BLIND;
}

static inline bool may_have_variants(Verdict verdict) {
    return verdict.found && verdict.found->flags & (VERDICT_BLIND | VERDICT_GROUPED);
}

// For a character of a verdict's `access`.
static inline bool access_writes(char access) {
    return access == '*' || (access >= 'A' && access <= 'Z');
}
