// One job at a time on a thread of its own. The process does not end while it runs.
#pragma once

#include <stdbool.h>

// Whether a return from `main` would wait for a job. If not, start none.
bool background_is_safe(void);
// Returns false, and does nothing, if a job is running or no thread can be made.
bool background_start(void (*job)(void *), void *argument);
