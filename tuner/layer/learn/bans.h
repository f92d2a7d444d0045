// Sizes that a process died with. Those on trial stand in a mapped file, which the next process finds if this one dies.
// Call these with the lock held.
#pragma once

#include "common/digest.h"
#include "serve/sizes.h"

enum { NO_MARK = -1 };

bool is_banned(Digest site, Size size);
// Returns a mark, or NO_MARK if none can be made.
int ban_if_we_die(Digest site, Size size);
void ban_lift(int mark);
// The process is ending by its own will.
void bans_lift_all(void);
