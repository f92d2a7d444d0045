// Whether a launch's buffers and images share memory.
#pragma once

#include "tracking/kernels.h"

// `marks` has an 'm' for each argument that must be disjoint from the others so marked. In doubt it returns false.
bool arguments_are_disjoint(const Kernel *kernel, const char *marks);
