// Variants' binaries in the user's cache, as lwstune/opencl/variant_cache.py keeps them. Call these without the lock.
#pragma once

#include "common/digest.h"
#include "common/opencl.h"

// The built program, or NULL if its file is missing or damaged.
Handle cache_load(Digest name, Handle context, Handle device, const char *options);
// For a program that was built for one device. The files that were used longest ago make room.
void cache_save(Digest name, Handle program);
