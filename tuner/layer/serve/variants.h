// Launching a variant in place of the program's kernel. Whatever goes wrong, the caller launches its own.
// Call these without the lock.
#pragma once

#include "serve/choices.h"

typedef enum { READY, PENDING, BROKEN } Readiness;

// A variant's launch. It points into itself.
typedef struct {
    Launch launch;
    Size global, local;
    Handle program; // it lives as long as the kernel that the variant stands in for
    struct Loaded *loaded;
} Standin;

// Loads its binary, or has one built. If it is READY, its arguments are set, and it is the caller's until
// `variant_end`.
Readiness variant_begin(Variant variant, const Situation *situation, Standin *standin);
void variant_end(const Standin *standin);
// Releases the variants that were loaded beside a program.
void variants_forget(Handle program);
