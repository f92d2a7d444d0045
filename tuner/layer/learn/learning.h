// Tuning on the program's own launches. docs/programs.md gives the steps.
//
// The program can tell only by the time, by higher counts of references during a trial, and by the memory for a check's
// copies. A kernel that may race is also checked in pieces, the last piece first, and is left alone if one of its
// integers keeps changing. On a CPU every size is checked, because the compiler makes other instructions for each.
// No site may cost more than half of the time that it has taken itself. A program that never waits for its queue is
// held back a little, or it would have enqueued all its work before the first result is there.
#pragma once

#include "tracking/launches.h"

// False if the driver lacks what learning needs. The table must have its clEnqueue functions before `gates_intercept`.
bool learning_start(Dispatch *table);
cl_int learn_launch(const Launch *launch);
// The program has made a kernel, which it may launch later.
void learn_of_kernel(Handle handle, Kernel *kernel);
