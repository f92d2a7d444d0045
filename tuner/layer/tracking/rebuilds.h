// Refusing a cached binary of unknown source, so that the program builds the source in our sight.
#pragma once

#include "common/opencl.h"
#include "key/builds.h"

// `program` was just made from the binary. If the answer is yes, it must not reach the caller.
bool rebuild_should_refuse(Handle program, Digest binary);
// Tells the journal, if there is one.
void rebuild_report_refusal(void);
// This thread has tried to build source. `build` is NULL if that failed.
void rebuild_finished(Handle program, const Build *build);
