// Keeping what was learned of each site in a file of its own, in LWSTUNE_LEARN.
//
//   sites/*/*.json             a finished site, as one object: see lwstune/capture/learned.py
//   sites/*/*.part, *.varying  an unfinished site, and the integers that keep changing
//   sources/                   the source of each kernel that was tried, named by its hash
//   crashes/                   the sizes that are on trial now, and those that a process died with
//
// Call these with the lock held.
#pragma once

#include "learn/site.h"

typedef struct {
    uint8_t bits[MAX_ARGUMENTS / 8];
} Positions;

// NULL if memory ran out.
Lessons *lessons_of(Code *code, const Kernel *kernel);
// For all sites that differ only in their integers: those that keep changing.
void note_varying(const Situation *situation, const Positions *varying);
void recall_varying(const Situation *situation, Positions *varying);
// Names a site, and reads its note if there is one.
void note_open(Site *site, const Situation *situation, const Positions *pinned);
// Names it anew for its second race, and reads the note of that if there is one.
void note_open_for_variants(Site *site);
// It must come before the first `note_save` of any site of the code.
void note_source(const Site *site, const Kernel *kernel);
void note_save(Site *site);
// The part that only the library reads.
void note_begin(const Race *race, Text *text);
// False if the text is damaged.
bool note_parse(const Text *text, Race *race);

static inline bool has_position(const Positions *positions, cl_uint position) {
    return positions->bits[position / 8] >> position % 8 & 1;
}
