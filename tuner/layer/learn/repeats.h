// Passing a launch straight on when the last like it was left alone for good. A mistake here costs only a wrong count.
#pragma once

#include "serve/serving.h"

typedef enum { NO_REPEAT, FOR_THESE_ARGUMENTS, FOR_ANY_ARGUMENTS } Permit;

// With the lock held, for each launch that was looked up.
void repeat_permit(const Served *served, Permit permit);
// Without it. Returns whether the launch was made, and then its status.
bool repeat_launch(const Launch *launch, cl_int *status);
