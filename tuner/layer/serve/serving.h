// Giving launches their sizes from a plan.
#pragma once

#include "tracking/launches.h"

// Returns false, with a warning, if the plan cannot be used.
bool serving_start(void);
cl_int serve_launch(const Launch *launch);
