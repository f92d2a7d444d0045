// A site is a launch that recurs: a code, its sizes and signatures, and the integers that stay the same.
#pragma once

#include "learn/race.h"
#include "serve/choices.h"

// What learning keeps for each Code.
typedef struct Lessons {
    Text folder; // of its sites' notes
    bool has_notes;
    bool stays_on_its_queue; // it prints, or launches kernels itself, and a detour could change their order
    bool is_source_saved;
    Size winner, winner_global; // of the site that settled last
} Lessons;

typedef struct Site {
    unsigned references; // its family's, and those of whatever still works on it
    Code *code;
    Field field;
    Size own;
    bool may_race;
    bool is_open; // it has recurred, and has a name
    Digest name;
    Text about; // JSON members that say which launch it is
    Race race;
    const PlanRow *kindred; // whose variant it gets, with nothing left to learn
    struct Offer *offer;    // see offers.h
    uint64_t launches;
    uint64_t resting_until; // the launch before which nothing is tried
    int64_t copied_bytes;   // by each run of a check, once that is known
    int64_t copying_ns;
    int flights;
    unsigned launches_ahead; // since it began to wait for those
    bool is_paced;           // the program has been seen to run far ahead of the device
    bool has_settled;        // in this run, on a size or a variant
    bool is_unsaved;
    int64_t saved_at_ns;
    bool awaits_watch;
    int64_t last_launch_ns, launch_interval_ns; // only while it does
    bool was_taken_back;
    bool was_returned_to; // after another site of its family
    uint64_t integers[];  // its family says of which arguments
} Site;

// Whether its sites may get other sizes, or variants.
bool site_may_learn(const Code *code);
// Whether a check can run its kernel in pieces.
bool site_can_reverse(const Site *site);
bool site_is_checkable(const Site *site, const Kernel *kernel);
// What is banned if the process dies with this entrant: its size, or its whole variant.
Size site_risk(const Site *site, unsigned entrant);
// With the lock held.
void site_release(Site *site);
