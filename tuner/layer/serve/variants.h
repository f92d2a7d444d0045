// Launching a plan's variant in place of the program's kernel. Whatever goes wrong, the caller launches its own.
#pragma once

#include "serve/plan.h"
#include "tracking/launches.h"

// Returns true if the variant was enqueued. The launch must have the key and the pins of the variant's row.
bool variant_launch(const Plan *plan, const PlanVariant *planned, const Launch *launch, const Kernel *kernel);
// Releases the variants that were built beside a program. Call it without the lock.
void variants_forget(Handle program);
