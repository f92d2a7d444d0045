// Following programs from their creation to their Build.
#pragma once

#include "common/opencl.h"
#include "key/builds.h"

// `when_gone` is called, without the lock, once neither the caller nor a kernel holds a program.
void programs_intercept(Dispatch *table, void (*when_gone)(Handle program));
// A kernel keeps its program alive. Returns a reference to its Build, or NULL if that is unknown.
Build *program_hold(Handle handle);
void program_drop(Handle handle);
