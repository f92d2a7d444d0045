// How many queues are busy on a CPU. Their launches take turns on its processors, so each one's time includes waits for
// the others. It then says little of a size, and overstates what was saved.
#pragma once

#include "tracking/devices.h"

// These two need the lock.
void crowd_note(const Device *device, Handle queue);
bool is_crowded(const Device *device);
// The most that were busy at once, and at least 1.
unsigned crowd_at_most(void);
