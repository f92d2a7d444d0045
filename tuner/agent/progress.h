// What the worker is doing, in memory that outlives it, so that the watchdog can tell which launch is to blame.
#pragma once

#include <stdatomic.h>

#include "common/clock.h"

// In place of a trial's index.
enum { SETTING_UP = -1, RECEIVING = -2, IDLE = -3 };

typedef struct {
    atomic_uint steps;
    atomic_int trial;
    atomic_uint trial_limit_ms;
} Progress;

extern Progress *progress;

void mark(int trial);
