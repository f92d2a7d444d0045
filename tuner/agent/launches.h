// Launching kernels, and timing a batch of them by their events and by the wall clock.
#pragma once

#include "agent/command.h"

// When the present message began to run.
extern int64_t message_start_ns;

Action launch, await_batch, finish_queue;
