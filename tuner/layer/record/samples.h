// A Sample is what one launch's arguments held just before it ran.
//
// Its memory is first copied on the device, in the program's own order of commands. That never blocks, and works
// for memory that the host may not read. The copies are read and saved once the launch is over.
#pragma once

#include "tracking/devices.h"
#include "tracking/launches.h"

typedef struct Sample Sample;

// Enqueues the copies. On failure it returns NULL and, in `reason`, a word that lwstune/capture/launches.py knows.
Sample *sample_start(const Launch *launch, const Kernel *kernel, const Signature *signatures, bool is_first,
                     const char **reason);
// The launch, made to wait for the copies too.
Launch sample_launch(const Sample *sample, Launch launch);
// Writes it to the journal. Call it only when the launch is over: it waits for the device.
void sample_save(const Sample *sample, unsigned counter, uint64_t nanoseconds);
void sample_free(Sample *sample);
// Whether copies that are not yet saved take so much of the device that it is worth stopping for them.
bool samples_are_pressing(void);
