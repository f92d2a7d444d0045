#include "learn/race.h"

#include <float.h>
#include <string.h>

// Anything shorter is no time that a device has measured.
static const float LEAST_NS = 50;
// A size leads on few samples only if it is clearly faster, and wins only if it gains this much.
static const float LEADING = 0.85F, WINNING = 0.99F, WINNING_AS_VARIANT = 0.98F;

typedef struct {
    uint8_t samples; // for each entrant that is still in
    uint8_t added, added_on_cpu;
    uint8_t kept; // besides the program's own size
    float margin; // over the best time, past which none is kept
} Round;

static const Round ROUNDS[] = {
    [TIMING] = {2},
    [SPREAD] = {1, 11, 4},
    [NEAR] = {1, 7, 2},
    [NEARER] = {1, 5, 1},
    [SEMIFINAL] = {3, 0, 0, 6, 1.25F},
    [FINAL] = {5, 0, 0, 3, 1.06F},
    [OVERTIME] = {MAX_SAMPLES, 0, 0, 1, FLT_MAX},
};

// How many sizes the best variant gets in each round, and how many others get its best size.
static const struct {
    uint8_t near, spread, rivals;
} VARIANT_ROUNDS[][2] = {[NEAR] = {{3, 12, 0}, {0, 2, 0}}, [NEARER] = {{5, 0, 3}, {1, 0, 0}}}; // on a GPU, and a CPU

Variant race_variant(const Race *race, const Field *field, unsigned entrant) {
    unsigned number = race->entrants[entrant].variant;
    return (Variant){field->offer, number ? &field->offer->variants[number - 1] : NULL, race_size(race, entrant)};
}

static unsigned variants_in(const Field *field) {
    return field->offer ? (unsigned)least(field->offer->variant_count, MAX_VARIANTS) : 0;
}

static Field field_of(const Field *field, unsigned variant) {
    Field its = *field;
    if (variant && field->offer->variants[variant - 1].is_padded) {
        its.global = size_in_plan(field->offer->variants[variant - 1].global);
        its.limits.non_uniform = true;
    }
    return its;
}

// One without padding keeps the size of OWN, as its kernel may see its groups.
static bool is_padded(const Field *field, unsigned variant) {
    return variant && field->offer->variants[variant - 1].is_padded;
}

Size race_size(const Race *race, unsigned entrant) {
    return size_in_plan(race->entrants[entrant].size);
}

static void enter(Race *race, Size size, unsigned variant) {
    race->entrants[race->count++] = (Entrant){
        .size = {(uint32_t)size.axes[0], (uint32_t)size.axes[1], (uint32_t)size.axes[2]}, .variant = (uint16_t)variant};
}

void race_start(Race *race, Size own) {
    *race = (Race){0};
    enter(race, own, 0);
    race->entrants[OWN].is_checked = true;
}

static bool is_time(float ns) {
    return ns >= 0 && ns < 1e15F;
}

bool race_is_sound(const Race *race, const Field *field, Size own) {
    int64_t most = (int64_t)1 << 60;
    bool sound = race->stage <= NO_CLOCK && race->count && race->count <= MAX_ENTRANTS && race->leader < race->count &&
                 size_equal(race_size(race, OWN), own) && race->entrants[race->leader].is_checked &&
                 !race->entrants[OWN].is_out && is_time(race->own_ns) && is_time(race->leader_ns) &&
                 race->used_ns >= 0 && race->used_ns < most && race->net_cost_ns > -most && race->net_cost_ns < most &&
                 (race->stage > TIMED || race->count == 1) && is_time(race->plain_gain) &&
                 !race->entrants[OWN].variant && race_has_variants(race) == (field->offer != NULL);
    for (unsigned i = 0; sound && i < race->count; i++) {
        const Entrant *entrant = &race->entrants[i];
        sound = entrant->count <= MAX_SAMPLES && entrant->variant <= variants_in(field);
        Field its = field_of(field, sound ? entrant->variant : 0);
        bool is_free = sound && i != OWN && (!field->offer || is_padded(field, entrant->variant));
        sound = sound && (is_free ? entrant->size[0] && size_is_legal(race_size(race, i), its.global, &its.limits)
                                  : size_equal(race_size(race, i), own));
        for (unsigned k = 0; sound && k < entrant->count; k++) {
            sound = is_time(entrant->samples[k]);
        }
    }
    return sound;
}

// Samples are kept in order.
float race_median(const Entrant *entrant) {
    unsigned count = entrant->count;
    return count ? (entrant->samples[(count - 1) / 2] + entrant->samples[count / 2]) / 2 : FLT_MAX;
}

// Noise only adds time, so with few samples the least says most.
static float score(const Race *race, unsigned index) {
    const Entrant *entrant = &race->entrants[index];
    return race->stage >= FINAL || !entrant->count ? race_median(entrant) : entrant->samples[0];
}

static unsigned fastest_rival(const Race *race) {
    unsigned best = OWN;
    for (unsigned i = OWN + 1; i < race->count; i++) {
        if (!race->entrants[i].is_out && race->entrants[i].count &&
            (best == OWN || score(race, i) < score(race, best))) {
            best = i;
        }
    }
    return best;
}

static void lead(Race *race, unsigned entrant) {
    race->leader = entrant;
    race->own_ns = race->entrants[OWN].count ? score(race, OWN) : race->own_ns;
    race->leader_ns = entrant == OWN ? race->own_ns : score(race, entrant);
}

void race_add_sample(Race *race, unsigned index, float ns) {
    Entrant *entrant = &race->entrants[index];
    if (race_is_over(race) || entrant->count == MAX_SAMPLES) {
        return;
    }
    if (ns < LEAST_NS) {
        race_give_up(race, NO_CLOCK);
        return;
    }
    unsigned at = entrant->count++;
    for (; at && entrant->samples[at - 1] > ns; at--) {
        entrant->samples[at] = entrant->samples[at - 1];
    }
    entrant->samples[at] = ns;
    if (race->stage < FINAL) {
        unsigned rival = fastest_rival(race);
        lead(race, race->entrants[OWN].count && score(race, rival) < LEADING * score(race, OWN) ? rival : OWN);
    }
}

void race_give_up(Race *race, Stage why) {
    race->stage = why;
    race->leader = OWN;
    race->leader_ns = race->own_ns;
}

static void add_entrants(Race *race, const Field *field, const Size *seeds, size_t seed_count) {
    Size sizes[MAX_ENTRANTS] = {0};
    size_t known = race->count;
    for (unsigned i = 0; i < known; i++) {
        sizes[i] = race_size(race, i);
    }
    for (size_t i = 0; i < seed_count; i++) {
        const Size *seed = &seeds[i];
        sizes[known] = *seed;
        known += seed->axes[0] && !size_equal(*seed, sizes[OWN]) && !size_equal(*seed, sizes[known - 1]) &&
                 size_is_legal(*seed, field->global, &field->limits);
    }
    const Round *round = &ROUNDS[race->stage];
    size_t count =
        (size_t)least(field->limits.device->is_cpu ? round->added_on_cpu : round->added, MAX_ENTRANTS - known);
    unsigned rival = fastest_rival(race);
    Size best = race_size(race, score(race, rival) < score(race, OWN) || !sizes[OWN].axes[0] ? rival : OWN);
    size_t total = race->stage == SPREAD ? candidates_spread(field, sizes, known, count)
                                         : candidates_near(field, best, sizes, known, count);
    while (race->count < total) {
        enter(race, sizes[race->count], 0);
    }
}

void race_open(Race *race, const Field *field, const Size *seeds, size_t seed_count) {
    race->stage = SPREAD;
    add_entrants(race, field, seeds, seed_count);
}

void race_reopen(Race *race, const Field *field, Size plain, float plain_ns, float plain_gain) {
    *race = (Race){.used_ns = race->used_ns,
                   .own_ns = plain_ns,
                   .leader_ns = plain_ns,
                   .plain_gain = plain_gain,
                   .stage = SPREAD,
                   .checks = race->checks};
    enter(race, plain, 0);
    race->entrants[OWN].is_checked = true;
    for (unsigned variant = 1; variant <= variants_in(field); variant++) {
        Field its = field_of(field, variant);
        Size sizes[2] = {{{0, 1, 1}}, plain};
        // The driver's choice may be poor for a global size that it is not asked to divide.
        if (!is_padded(field, variant) || (plain.axes[0] && size_is_legal(plain, its.global, &its.limits)) ||
            candidates_spread(&its, sizes, 1, 1) == 2) {
            enter(race, sizes[1], variant);
        }
    }
}

void race_drop_variant(Race *race, unsigned variant) {
    for (Entrant *each = race->entrants + 1; each < race->entrants + race->count; each++) {
        each->is_out |= each->variant == variant;
    }
    if (race->entrants[race->leader].is_out) {
        lead(race, OWN);
    }
}

// The fastest entrant among padded variants that are not `taken`, or OWN.
static unsigned fastest_padded(const Race *race, const Field *field, unsigned taken) {
    unsigned best = OWN;
    for (unsigned i = OWN + 1; i < race->count; i++) {
        const Entrant *each = &race->entrants[i];
        if (!each->is_out && each->count && is_padded(field, each->variant) && !(taken >> each->variant & 1) &&
            (best == OWN || score(race, i) < score(race, best))) {
            best = i;
        }
    }
    return best;
}

static void add_sizes_of_variants(Race *race, const Field *field) {
    unsigned best = fastest_padded(race, field, 0), variant = race->entrants[best].variant, taken = 1U << variant;
    __auto_type round = VARIANT_ROUNDS[race->stage][field->limits.device->is_cpu];
    Field its = field_of(field, variant);
    Size sizes[2 * MAX_ENTRANTS], size = race_size(race, best);
    size_t known = 0;
    for (unsigned i = OWN + 1; i < race->count; i++) {
        sizes[known] = race_size(race, i);
        known += race->entrants[i].variant == variant;
    }
    size_t total = best == OWN ? 0 : candidates_near(&its, size, sizes, known, round.near);
    total = best == OWN ? 0 : candidates_spread(&its, sizes, total, round.spread);
    for (size_t i = known; i < total && race->count < MAX_ENTRANTS; i++) {
        enter(race, sizes[i], variant);
    }
    for (unsigned i = 0; i < round.rivals && race->count < MAX_ENTRANTS; i++) {
        unsigned rival = fastest_padded(race, field, taken);
        taken |= 1U << race->entrants[rival].variant;
        if (rival != OWN && !size_equal(size, race_size(race, rival))) {
            enter(race, size, race->entrants[rival].variant);
        }
    }
}

// Returns how many rivals are left.
static unsigned keep_the_best(Race *race) {
    const Round *round = &ROUNDS[race->stage + 1];
    float best = score(race, fastest_rival(race));
    best = score(race, OWN) < best ? score(race, OWN) : best;
    unsigned kept = 0;
    for (unsigned i = OWN + 1; i < race->count; i++) {
        unsigned faster = 0;
        for (unsigned k = OWN + 1; k < race->count; k++) {
            faster += !race->entrants[k].is_out && score(race, k) < score(race, i);
        }
        race->entrants[i].is_out |= faster >= round->kept || score(race, i) / round->margin > best;
        kept += !race->entrants[i].is_out;
    }
    return kept;
}

// In how many of a hundred pairs of samples it beat the program's own size.
static unsigned wins_of(const Race *race, unsigned index) {
    const Entrant *rival = &race->entrants[index], *own = &race->entrants[OWN];
    unsigned wins = 0, pairs = (unsigned)rival->count * own->count;
    for (unsigned i = 0; i < pairs; i++) {
        wins += rival->samples[i / own->count] < own->samples[i % own->count];
    }
    return pairs ? 100 * wins / pairs : 0;
}

// Chance alone passes either limit about once in a hundred tries.
static void judge_final(Race *race) {
    unsigned rival = fastest_rival(race);
    bool gains = score(race, rival) < (race_has_variants(race) ? WINNING_AS_VARIANT : WINNING) * score(race, OWN) &&
                 score(race, rival) + LOOKUP_NS < score(race, OWN);
    bool is_sure = wins_of(race, rival) >= (race->stage == FINAL ? 96 : 79);
    if (gains && !is_sure && race->stage == FINAL) {
        keep_the_best(race);
        race->stage = OVERTIME;
        return;
    }
    lead(race, gains && is_sure ? rival : OWN);
    race->stage = SETTLED;
}

static void end_round(Race *race, const Field *field) {
    if (race->stage >= FINAL) {
        judge_final(race);
    } else if (race->stage >= NEARER && !keep_the_best(race)) {
        race_give_up(race, SETTLED);
    } else if (++race->stage == FINAL) { // the samples that chose the finalists would flatter them
        for (unsigned i = 0; i < race->count; i++) {
            race->entrants[i].count = race->entrants[i].is_out ? race->entrants[i].count : 0;
        }
    } else if (ROUNDS[race->stage].added && race_has_variants(race)) {
        add_sizes_of_variants(race, field);
    } else if (ROUNDS[race->stage].added) {
        add_entrants(race, field, NULL, 0);
    }
}

// Each pass of the final starts elsewhere, so that work which varies in a cycle favours nobody.
static unsigned least_sampled(const Race *race, bool *is_awaited) {
    unsigned next = NOBODY, fewest = ROUNDS[race->stage].samples;
    unsigned start = race->stage >= FINAL ? (race->trials * 2654435761U >> 16) % race->count : 0;
    for (unsigned k = 0; k < race->count; k++) {
        unsigned i = (start + k) % race->count;
        const Entrant *entrant = &race->entrants[i];
        bool rests =
            entrant->is_out || (i == OWN && race->stage == SEMIFINAL) || (entrant->flying && !entrant->is_checked);
        *is_awaited |= entrant->flying;
        if (!rests && entrant->count + entrant->flying < fewest) {
            next = i;
            fewest = entrant->count + entrant->flying;
        }
    }
    return next;
}

unsigned race_next(Race *race, const Field *field) {
    while (race->stage != TIMED && !race_is_over(race)) {
        bool is_awaited = false;
        unsigned next = least_sampled(race, &is_awaited);
        if (next != NOBODY || is_awaited) {
            return next;
        }
        end_round(race, field);
    }
    return NOBODY;
}
