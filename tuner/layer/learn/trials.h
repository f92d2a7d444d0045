// Deciding whether a site's next launch is a trial or brings a check, and sending it.
#pragma once

#include "learn/flights.h"
#include "serve/serving.h"

typedef struct {
    Flight *flight;
    Run runs[MAX_RUNS];
} Trial;

// With the lock held. It moves the race on, and leaves `flight` NULL if nothing is to be tried now.
Trial trial_for(Site *site, const Served *served);
// With the lock held. For the watch, which wants to know when a settled site's launch ends.
Trial trial_for_stamp(Site *site, const Served *served, unsigned stamp);
// Enqueues the launch in any case. Call it without the lock.
cl_int trial_send(Trial *trial, Served *served);
