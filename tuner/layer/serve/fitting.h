// Which local size is likely to be fast at a shape that was never tuned. It follows lwstune/workload/fitting.py.
#pragma once

#include "serve/sizes.h"

enum { DOUBLING = 1024 };

// How far two counts are apart, in units of DOUBLING.
int doublings(uint64_t one, uint64_t other);
// By how much `count` grows when it is rounded up to a multiple of `step`, in the same units.
int size_idle(uint64_t count, uint64_t step);
// How unlike two global sizes are.
int size_distance(Size one, Size other);
// A legal size for `global` that resembles `model`, which won at `model_global`. False if none comes close.
bool size_fit(Size model, Size model_global, Size global, const Limits *limits, Size *fitted);
// The same for a launch that passes `own`, where no measurement will follow.
bool size_adapt(Size model, Size model_global, Size global, Size own, const Limits *limits, Size *fitted);
// Negative, zero or positive, axis by axis.
int size_compare(Size one, Size other);
