// Checks and loads hold up the thread that launches. Together they may take half of its time, in bursts of 20 ms.
#pragma once

#include <stdbool.h>
#include <stdint.h>

void stall_note(int64_t ns);
bool stall_is_allowed(void);
