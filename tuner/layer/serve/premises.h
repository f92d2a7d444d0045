// Asking the compiler at hand whether it defines the macros that a plan's verdicts rest on.
#pragma once

#include "serve/plan.h"

typedef struct {
    Handle kernel, device;
} Asker;

// A MeetsPremise, for an Asker. One build answers for all verdicts with the same options. Call it without the lock.
bool compiler_meets_premise(const Plan *plan, const PlanVerdict *verdict, void *asker);
