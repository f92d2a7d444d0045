// Passing a launch straight on when many like it were left alone. Launches are alike if they have the same code, queue
// and sizes. Some are still looked up, and speak for the others. A mistake here only leaves a launch alone.
#pragma once

#include "serve/serving.h"

typedef struct Repeat Repeat;

// What a launch that was looked up says of those like it.
typedef enum {
    LEFT_ALONE,
    AWAITED, // its time is, or that of an earlier one
    WANTED,  // it is changed or tried
} Interest;

// Before the gate. If true, the launch is counted, and the caller makes it as its last step. A driver's calls go so
// deep that the processor forgets its way back, and then each function that waits for it costs as much as all this.
bool repeat_passes(Handle queue, Handle kernel, cl_uint dimensions, const size_t *global, const size_t *local);
// Inside the gate, without the lock. Returns NULL if the launch was made, and then its status.
Repeat *repeat_launch(const Launch *launch, cl_int *status);
// These two need the lock. The first returns how many were passed on since it was last called.
unsigned repeat_collect(Repeat *repeat);
void repeat_permit(Repeat *repeat, const Served *served, Interest interest);
