// A recording turns profiling on in every queue, and hides that from a program that did not ask for it.
#pragma once

#include "common/opencl.h"

void queues_intercept(Dispatch *table);
