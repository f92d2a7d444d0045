// Random floats for checks. With round numbers every product is exact, which would hide a difference in rounding.
#pragma once

#include "serve/choices.h"

enum { NOISE_BYTES = 1 << 20 };

// NOISE_BYTES of halves, floats or doubles, for the mark 'h', 'f' or 'd'. Each position gets others. They live as long
// as the process. NULL if memory ran out.
const void *noise_of(char mark, size_t position);
// A mark for each argument, as in a verdict. Empty if none gets noise in this launch.
const char *noise_marks(const Situation *situation);
