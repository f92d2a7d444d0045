// Asking `lwstune run` for variants of a hot site, and racing them once its size is settled. Call it with the lock
// held.
#pragma once

#include "learn/site.h"
#include "serve/serving.h"

// For each launch of a site that races no variants yet. `is_stored`: its size comes from the choice's row.
void offer_seek(Site *site, const Served *served, bool is_stored);
// Whether the site may yet be given variants to try.
bool offer_may_come(const Site *site, const Kernel *kernel);
