// Successive halving among one site's sizes, and then in a second race among its variants and theirs. OWN is the one to
// beat: the program's own size in the first, and the winner of the first in the second. Nothing here locks or calls the
// driver, and a Race is plain data.
#pragma once

#include "learn/candidates.h"
#include "serve/choices.h"

enum { MAX_ENTRANTS = 32, MAX_SAMPLES = 11, MAX_VARIANTS = 8, OWN = 0, NOBODY = MAX_ENTRANTS };

typedef enum {
    TIMING, // the program's own size
    TIMED,  // and waiting for a warrant
    SPREAD, // one launch for each of some very different sizes
    NEAR,   // and for the neighbours of the best
    NEARER, // and again
    SEMIFINAL,
    FINAL, // fresh samples, the program's own size among them
    OVERTIME,
    SETTLED,
    DIFFERS,     // its output depends on the size
    UNCHECKABLE, // no check can show that it does not
    NO_CLOCK,    // the driver gives no times
} Stage;

typedef struct {
    uint32_t size[3]; // x is 0 for the driver's choice
    uint8_t is_out, is_checked, count;
    uint8_t flying;   // launches whose time is not known yet
    uint16_t variant; // its number in the offer, from 1; or 0
    uint16_t passed;  // how many of two checks: on noise, and on the program's data
    float samples[MAX_SAMPLES];
} Entrant;

typedef struct {
    int64_t used_ns; // what the site's launches would have taken at the program's size
    int64_t net_cost_ns;
    float own_ns, leader_ns;
    float plain_gain; // in the second race, that of OWN over the program's own size; else 0
    uint32_t unused;
    uint32_t stage;
    uint32_t count;
    uint32_t leader; // what launches get between trials
    uint32_t checks, blank_checks;
    uint32_t trials;
    Entrant entrants[MAX_ENTRANTS];
} Race;

void race_start(Race *race, Size own);
// For one that was read from a file.
bool race_is_sound(const Race *race, const Field *field, Size own);
// From TIMED. `seeds` are sizes that won elsewhere.
void race_open(Race *race, const Field *field, const Size *seeds, size_t seed_count);
// Starts the second race, with the field's offer.
void race_reopen(Race *race, const Field *field, Size plain, float plain_ns, float plain_gain);
// All its entrants are out.
void race_drop_variant(Race *race, unsigned variant);
// Whose turn it is, or NOBODY while results are awaited. It may end a round, and so the race.
unsigned race_next(Race *race, const Field *field);
void race_add_sample(Race *race, unsigned entrant, float ns);
// Ends it with OWN.
void race_give_up(Race *race, Stage why);
Size race_size(const Race *race, unsigned entrant);
Variant race_variant(const Race *race, const Field *field, unsigned entrant);
float race_median(const Entrant *entrant);

static inline bool race_has_variants(const Race *race) {
    return race->plain_gain > 0;
}

// What a launch takes at the program's own size.
static inline int64_t race_unchanged_ns(const Race *race) {
    return (int64_t)(race->own_ns * (race_has_variants(race) ? race->plain_gain : 1));
}

static inline bool race_is_over(const Race *race) {
    return race->stage >= SETTLED;
}
