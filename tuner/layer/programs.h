// Following programs from their creation to their Build.
#pragma once

#include "builds.h"
#include "opencl.h"

void programs_intercept(Dispatch *table);
// A kernel keeps its program alive. Returns a reference to its Build, or NULL if that is unknown.
Build *program_hold(Handle handle);
void program_drop(Handle handle);
