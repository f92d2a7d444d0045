// Passing a launch straight on when the last like it was left alone for good. A mistake here costs only a wrong count.
#pragma once

#include "serve/serving.h"

// With the lock held, for a launch that is not changed. `for_any_arguments` if no other values could change that.
void repeat_allow(const Served *served, bool for_any_arguments);
// Without it. Returns whether the launch was made, and then its status.
bool repeat_launch(const Launch *launch, cl_int *status);
