// Finding a launch's site. Memory stays level whatever the program launches. Call these with the lock held.
#pragma once

#include "learn/site.h"
#include "serve/serving.h"

// For a launch that is described, and whose code has its Lessons. NULL, with the reason, if it has none yet.
Site *site_of(Served *served, Outcome *why_not);
void sites_visit(void (*visit)(Site *site, void *context), void *context);
// Writes the notes that are behind.
void sites_save(void);
