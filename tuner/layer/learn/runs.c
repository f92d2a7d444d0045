#include "learn/runs.h"

#include "learn/bans.h"
#include "learn/noise.h"
#include "serve/fitting.h"

// A CPU's compiler makes other instructions for other sizes, which may round otherwise.
static bool checks_each_size(const Site *site) {
    const Device *device = site->code->limits.device;
    return device->is_cpu || device->compiles_each_size;
}

// A piece is made of whole groups, so each axis needs two.
static Size size_for_pieces(const Site *site, Size size) {
    for (int axis = 0; axis < 3; axis++) {
        size_t extent = site->field.global.axes[axis];
        while (size.axes[axis] > 1 && (extent % size.axes[axis] || extent == size.axes[axis])) {
            size.axes[axis]--;
        }
    }
    return size;
}

// The one whose groups have the most different shape, and so order the work-items most differently.
static unsigned most_unlike(const Site *site, unsigned entrant) {
    const Race *race = &site->race;
    unsigned furthest = NOBODY;
    int most = -1;
    for (unsigned i = OWN + 1; i < race->count; i++) {
        int apart = size_distance(race_size(race, i), race_size(race, entrant));
        if (i != entrant && !race->entrants[i].is_out && apart > most && !is_banned(site->name, race_size(race, i))) {
            furthest = i;
            most = apart;
        }
    }
    return furthest;
}

Run *runs_add(Run *runs, Flight *flight, unsigned entrant) {
    flight->entrants[flight->run_count] = entrant;
    runs[flight->run_count] = (Run){.variant = race_variant(&flight->site->race, &flight->site->field, entrant)};
    return &runs[flight->run_count++];
}

static void plan_runs(Run *runs, Flight *flight, unsigned entrant) {
    const Site *site = flight->site;
    const Race *race = &site->race;
    runs_add(runs, flight, race->leader);
    runs_add(runs, flight, entrant);
    bool compiles = site->code->limits.device->compiles_each_size;
    if (flight->has_noise) {
        flight->compiles = compiles;
        return;
    }
    bool is_reversed = !race->checks && site->may_race && site_can_reverse(site);
    bool needs_contrast = !race->checks && (!checks_each_size(site) || (site->may_race && !is_reversed));
    unsigned other = needs_contrast ? most_unlike(site, entrant) : NOBODY;
    if (is_reversed) {
        other = other == NOBODY ? entrant : other;
        *runs_add(runs, flight, other) =
            (Run){.variant.local = size_for_pieces(site, race_size(race, other)), .is_reversed = true};
    } else if (other != NOBODY) {
        runs_add(runs, flight, other);
    }
    flight->compiles = compiles ? flight->run_count - 1 - (race->entrants[entrant].passed != 0) : 0;
}

// The most checks that its variant has passed at any size.
static unsigned passed_by_variant(const Race *race, unsigned entrant) {
    unsigned most = 0;
    for (const Entrant *each = race->entrants; each < race->entrants + race->count; each++) {
        most = each->variant == race->entrants[entrant].variant && each->passed > most ? each->passed : most;
    }
    return most;
}

// Where only reordering can show a race, the very size that is served must have run on the program's data.
void runs_inherit_checks(Site *site, unsigned index) {
    Race *race = &site->race;
    Entrant *entrant = &race->entrants[index];
    if (entrant->variant && !checks_each_size(site)) {
        bool needs_own = is_blind(site->code->verdict) && site->may_race && !site_can_reverse(site);
        entrant->passed = (uint16_t)greatest(entrant->passed, least(passed_by_variant(race, index), needs_own ? 1 : 2));
    }
    entrant->is_checked |= entrant->variant ? entrant->passed == 2 : race->checks && !checks_each_size(site);
}

// It parts work-items that run in lockstep at any usual size.
static Size odd_size(const Site *site) {
    bool is_flat = site->field.global.axes[1] == 1 || site->field.limits.max_items < 21;
    return (Size){{(size_t)least(7, site->field.limits.max_items), is_flat ? 1 : 3, 1}};
}

// A variant is held to the program's own launch twice: on noise, and on the program's data.
static void plan_runs_of_variant(Run *runs, Flight *flight, unsigned entrant) {
    const Site *site = flight->site;
    const Race *race = &site->race;
    runs_add(runs, flight, OWN)->variant.local = site->own;
    Variant variant = runs_add(runs, flight, entrant)->variant;
    flight->has_noise = !race->entrants[entrant].passed;
    if (!flight->has_noise && !is_blind(site->code->verdict)) {
        if (variant.planned->is_padded && passed_by_variant(race, entrant) < 2) {
            variant.local = odd_size(site);
            *runs_add(runs, flight, entrant) = (Run){.variant = variant, .is_reversed = true};
        }
    } else if (!flight->has_noise && !race->checks && site->may_race && site_can_reverse(site)) {
        Size size = size_for_pieces(site, variant.local.axes[0] ? variant.local : (Size){{32, 1, 1}});
        *runs_add(runs, flight, entrant) = (Run){.variant.local = size, .is_reversed = true};
    }
    flight->compiles = site->code->limits.device->compiles_each_size ? flight->run_count - 2 + flight->has_noise : 0;
}

void runs_for_check(Run *runs, Flight *flight, unsigned entrant, const Situation *situation) {
    const Site *site = flight->site;
    if (site->race.entrants[entrant].variant) {
        plan_runs_of_variant(runs, flight, entrant);
    } else { // where the size may decide a rounding, data that are still at rest would not show it
        flight->has_noise =
            checks_each_size(site) && site->may_race && !site->race.entrants[entrant].passed && *noise_marks(situation);
        plan_runs(runs, flight, entrant);
    }
}
