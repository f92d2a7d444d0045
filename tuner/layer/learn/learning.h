// Tuning on the program's own launches. docs/learning.md tells how.
#pragma once

#include "tracking/launches.h"

// False if the driver lacks what learning needs. The table must have its clEnqueue functions before `gates_intercept`.
bool learning_start(Dispatch *table);
cl_int learn_launch(const Launch *launch);
// The program has made a kernel, which it may launch later.
void learn_of_kernel(Handle handle, Kernel *kernel);
