// Successive halving among one site's sizes. Nothing here locks or calls the driver, and a Race is plain data.
#pragma once

#include "learn/candidates.h"

enum { MAX_ENTRANTS = 26, MAX_SAMPLES = 11, OWN = 0, NOBODY = MAX_ENTRANTS };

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
    uint8_t flying; // launches whose time is not known yet
    float samples[MAX_SAMPLES];
} Entrant;

typedef struct {
    int64_t used_ns; // what the site's launches would have taken at the program's size
    int64_t net_cost_ns;
    float own_ns, leader_ns;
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
// Whose turn it is, or NOBODY while results are awaited. It may end a round, and so the race.
unsigned race_next(Race *race, const Field *field);
void race_add_sample(Race *race, unsigned entrant, float ns);
// Ends it with the program's own size.
void race_give_up(Race *race, Stage why);
Size race_size(const Race *race, unsigned entrant);
float race_median(const Entrant *entrant);

static inline bool race_is_over(const Race *race) {
    return race->stage >= SETTLED;
}
