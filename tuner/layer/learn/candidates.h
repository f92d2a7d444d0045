// Which few of a launch's legal sizes are worth a trial.
#pragma once

#include "serve/sizes.h"

typedef struct {
    Size global;
    Limits limits;
    const Plan *offer; // of variants, once they are raced
} Field;

// Each adds up to `count` sizes to the `known` ones in `sizes`, and returns how many there are then. The first known
// one is the program's own.
// A likely one first, and then such as are unlike all before them.
size_t candidates_spread(const Field *field, Size *sizes, size_t known, size_t count);
// Those most like `best`.
size_t candidates_near(const Field *field, Size best, Size *sizes, size_t known, size_t count);
