// Which launches a check compares, and which entrants need none of their own. Call these with the lock held.
#pragma once

#include "learn/flights.h"

// Each puts them in `runs`, and their entrants in the flight.
Run *runs_add(Run *runs, Flight *flight, unsigned entrant);
void runs_for_check(Run *runs, Flight *flight, unsigned entrant, const Situation *situation);
// Marks an entrant as checked where others speak for it.
void runs_inherit_checks(Site *site, unsigned index);
