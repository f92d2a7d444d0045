// Letting the wall clock judge the sizes that this process has settled on. For a while they are used and not used in
// turn, and the program's pace is compared. Call these with the lock held.
#pragma once

#include "learn/site.h"

// Trials would disturb a comparison, so one begins only some time after the last.
void watch_note_trial(void);
// For each launch of a site that `awaits_watch`: whether it gets its settled size. If it ends a period, `stamp` is
// set to a number other than 0.
bool watch_allows(Site *site, unsigned *stamp);
// When such a launch ended, by the device's clock: the host may be far ahead of it. 0 if that is not known.
void watch_stamp(unsigned stamp, uint64_t ended_ns);
