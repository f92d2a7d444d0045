// Recorded launches that may not have run yet. They are looked at whenever the program has just waited for the
// device, so a process that is killed afterwards has lost nothing.
#pragma once

#include "record/samples.h"
#include "tracking/counts.h"

typedef struct {
    Handle event; // a reference of our own
    Counter *counter;
    unsigned counter_number;
    Sample *sample;   // may be NULL
    bool was_changed; // by learning, so its time is not the program's
} Pending;

// Takes over the event and the sample.
void pending_add(Pending launch);
void pending_intercept(Dispatch *table);
