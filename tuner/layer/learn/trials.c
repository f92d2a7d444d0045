#include "learn/trials.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "learn/allowance.h"
#include "learn/bans.h"
#include "learn/notes.h"
#include "learn/runs.h"
#include "learn/watch.h"
#include "serve/fitting.h"
#include "serve/variants.h"
#include "tracking/settings.h"

static const int64_t DETOUR_NS = MICROSECONDS(20), CHECK_NS = MICROSECONDS(500);
// A site has no race until it has taken this long, since most that are launched a few times never come again.
static const int64_t HOT_NS = MICROSECONDS(500);

// No site may cost more than half of the time that it has taken itself, so a short one waits its turn.
static bool is_affordable(const Site *site, int64_t ns) {
    const Race *race = &site->race;
    return (race->stage == TIMING || race->net_cost_ns + ns <= race->used_ns / 2 + settings.allowance_ns / 250) &&
           ns <= allowance_left(site->code->limits.device);
}

static int64_t slowest_ns(const Race *race) {
    float slowest = race->own_ns;
    for (const Entrant *each = race->entrants; each < race->entrants + race->count; each++) {
        slowest = each->count && each->samples[0] > slowest ? each->samples[0] : slowest;
    }
    return (int64_t)slowest;
}

static int64_t most_copied_bytes(const Device *device) {
    static _Atomic uint64_t host_bytes;
    host_bytes = host_bytes ? host_bytes : (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    return (int64_t)least(least(device->memory_bytes / 16, host_bytes / 16 / MAX_RUNS), 512 << 20);
}

// Returns what it is thought to cost, or -1 if there can be none now.
static int64_t plan_check(Trial *trial, Flight *flight, unsigned entrant, const Situation *situation) {
    Site *site = flight->site;
    if (!flights_have_room(site, true) || (site->flights && !site->race.checks)) {
        return -1;
    }
    runs_for_check(trial->runs, flight, entrant, situation);
    int64_t run_ns = (int64_t)site->race.leader_ns + site->copying_ns;
    int64_t ns = CHECK_NS + flight->run_count * run_ns + flight->compiles * compile_ns;
    if (site->copied_bytes && !is_affordable(site, ns)) {
        return -1;
    }
    flight->check = check_new(situation, flight->has_noise);
    if (!flight->check || check_bytes(flight->check) > most_copied_bytes(site->code->limits.device)) {
        race_give_up(&site->race, UNCHECKABLE);
        return -1;
    }
    ns += site->copied_bytes ? 0 : flight->run_count * check_copying_ns(flight->check);
    site->copying_ns = check_copying_ns(flight->check);
    site->copied_bytes = check_bytes(flight->check) + 1;
    return ns;
}

static int64_t plan_timing(Trial *trial, Flight *flight, unsigned entrant, const Served *served) {
    const Race *race = &flight->site->race;
    const Entrant *timed = &race->entrants[entrant];
    runs_add(trial->runs, flight, entrant);
    // While the plan has served a fitted size, the driver has not compiled the program's own.
    flight->compiles = served->code->limits.device->compiles_each_size && race->stage == TIMING &&
                       served->choice.outcome == CHANGED && !timed->count && !timed->flying;
    int64_t expected = timed->count ? (int64_t)timed->samples[0] : slowest_ns(race) + (int64_t)race->leader_ns;
    int64_t excess = entrant == OWN || race->stage >= FINAL ? 0 : expected - (int64_t)race->own_ns;
    return DETOUR_NS + (excess > 0 ? excess : 0) + flight->compiles * compile_ns;
}

static void open_race(Site *site, const Served *served) {
    const Lessons *lessons = site->code->lessons;
    Size seeds[2] = {0};
    if (served->choice.outcome == CHANGED) {
        seeds[0] = served->choice.local;
    }
    if (lessons->winner.axes[0] &&
        !size_fit(lessons->winner, lessons->winner_global, site->field.global, &site->field.limits, &seeds[1])) {
        seeds[1] = (Size){0};
    }
    race_open(&site->race, &site->field, seeds, 2);
}

// A program with a tuner of its own passes other good sizes on each run. A race for each would never end.
static bool is_good_enough(const Site *site, const Served *served) {
    float best = settings.specialize ? 0 : (float)serve_best_known_ns(served), own = site->race.own_ns;
    return best > 0 && own > 0.8F * best && own < 1.05F * best + LOOKUP_NS; // a much shorter one does other work
}

static void settle(Site *site) {
    const Race *race = &site->race;
    ledger_add(&ledger->learned, !site->has_settled);
    site->has_settled = true;
    note_save(site);
    site->awaits_watch = race->leader != OWN || !size_equal(race_size(race, OWN), site->own);
    if (race->leader != OWN && !race_has_variants(race)) {
        site->code->lessons->winner = race_size(race, race->leader);
        site->code->lessons->winner_global = site->field.global;
    }
}

// NOBODY if there is nothing to try now.
static unsigned next_entrant(Site *site, const Served *served) {
    Race *race = &site->race;
    const Kernel *kernel = served->situation.kernel;
    unsigned next = race_next(race, &site->field);
    if (race->stage >= TIMED && race->used_ns >= HOT_NS && is_blind(site->code->verdict) &&
        !site->field.limits.required.axes[0]) {
        if (!site_is_checkable(site, kernel)) {
            race_give_up(race, UNCHECKABLE);
            return NOBODY;
        }
        if (race->stage == TIMED && is_good_enough(site, served)) {
            race_give_up(race, SETTLED); // for this run alone
            return NOBODY;
        }
        note_source(site, kernel);
        if (race->stage == TIMED) {
            open_race(site, served);
            next = race_next(race, &site->field);
        }
    }
    while (next != NOBODY && next != OWN && is_banned(site->name, site_risk(site, next))) {
        race->entrants[next].is_out = true;
        next = race_next(race, &site->field);
    }
    if (race->stage == SETTLED) {
        settle(site);
    }
    return next;
}

Trial trial_for(Site *site, const Served *served) {
    Trial trial = {0};
    Race *race = &site->race;
    bool is_free = site->launches >= site->resting_until && flights_have_room(site, false) &&
                   !(race_has_variants(race) && served->situation.sharing.is_misaligned);
    unsigned next = is_free ? next_entrant(site, served) : NOBODY;
    if (next == NOBODY) {
        return trial;
    }
    runs_inherit_checks(site, next);
    Flight flight = {.site = site, .is_timing = race->stage == TIMING};
    int64_t ns = race->entrants[next].is_checked ? plan_timing(&trial, &flight, next, served)
                                                 : plan_check(&trial, &flight, next, &served->situation);
    if (ns < 0 || !is_affordable(site, ns) || !(trial.flight = malloc(sizeof flight))) {
        if (flight.check) {
            check_free(flight.check); // it has nothing of the driver's yet
        }
        site->resting_until =
            site->launches + 1 + least(site->launches / 16, 256); // a waiting site must cost little too
        return trial;
    }
    *trial.flight = flight;
    flight_book(trial.flight, ns);
    if (!flight.is_timing) {
        race->trials++;
        watch_note_trial();
    }
    return trial;
}

Trial trial_for_stamp(Site *site, const Served *served, unsigned stamp) {
    Trial trial = {.flight = malloc(sizeof(Flight))};
    if (trial.flight) {
        *trial.flight = (Flight){.site = site, .stamp = stamp};
        const Choice *choice = &served->choice;
        Variant plain = {.local = choice->outcome == CHANGED ? choice->local : site->own};
        runs_add(trial.runs, trial.flight, OWN)->variant = choice->variant.planned ? choice->variant : plain;
        flight_book(trial.flight, 0);
    }
    return trial;
}

static Readiness load_variants(Run *runs, unsigned count, const Situation *situation) {
    Readiness readiness = READY;
    for (Run *run = runs; readiness == READY && run < runs + count; run++) {
        Standin standin;
        if (run->variant.planned && (readiness = variant_begin(run->variant, situation, &standin)) == READY) {
            run->program = standin.program;
            run->global = standin.global;
            variant_end(&standin);
        }
    }
    return readiness;
}

// The launch itself follows on the program's queue, when nothing reads its memory any more.
static cl_int send_check(Trial *trial, Served *served) {
    const Launch *launch = served->situation.launch;
    Flight *flight = trial->flight;
    Readiness readiness = load_variants(trial->runs, flight->run_count, &served->situation);
    int64_t began = now_ns();
    Detour detour;
    if (readiness != READY || !detour_begin(&detour, launch)) {
        flight_cancel(flight, readiness == BROKEN);
        return serve_choice(served);
    }
    check_send(flight->check, &detour, served->situation.kernel, trial->runs, flight->run_count);
    Launch after = *launch;
    after.wait_count = 1;
    after.wait_list = &detour.last;
    served->situation.launch = &after;
    cl_int status = serve_choice(served);
    served->situation.launch = launch;
    detour_end(&detour);
    flight->last = detour.last;
    ledger_add(&ledger->trials, status == CL_SUCCESS);
    flight_depart(flight, now_ns() - began);
    return status;
}

static Sending send_timed(Variant tried, const Situation *situation, Handle *timed) {
    Standin standin = {.launch = *situation->launch};
    standin.launch.local = tried.local.axes[0] ? tried.local.axes : NULL;
    Readiness readiness = tried.planned ? variant_begin(tried, situation, &standin) : READY;
    if (readiness != READY) {
        return readiness == BROKEN ? REJECTED : UNAVAILABLE;
    }
    Sending sending = detour_launch(&standin.launch, timed);
    if (tried.planned) {
        variant_end(&standin);
    }
    return sending;
}

cl_int trial_send(Trial *trial, Served *served) {
    Flight *flight = trial->flight;
    if (flight->check) {
        return send_check(trial, served);
    }
    int64_t began = now_ns();
    Variant tried = trial->runs[0].variant;
    bool is_own = !tried.planned && size_equal(tried.local, flight->site->own);
    Sending sending = send_timed(tried, &served->situation, &flight->last);
    if (sending != SENT) {
        cl_int status = serve_choice(served);
        flight_cancel(flight, sending == REJECTED && status == CL_SUCCESS);
        return status;
    }
    Outcome outcome = served->choice.outcome;
    serve_count(served, !is_own ? CHANGED : outcome == CHANGED ? UNFINISHED : outcome);
    counter_add(served->counter, VARIANTS, tried.planned != NULL);
    ledger_add(&ledger->trials, !flight->is_timing);
    flight_depart(flight, now_ns() - began);
    return CL_SUCCESS;
}
