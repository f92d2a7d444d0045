#include "learn/flights.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "learn/allowance.h"
#include "learn/bans.h"
#include "learn/crowds.h"
#include "learn/notes.h"
#include "learn/watch.h"
#include "serve/stalls.h"
#include "tracking/settings.h"

enum { MAX_FLIGHTS = 256, MAX_CHECKS = 8, FULL_SEARCH_EVERY = 64, BLANK_CHECKS_ACCEPTED = 3 };
// A size that took so many times as long as the leader on scratch memory gets no launch of the program's.
static const float HOPELESS = 3;
static const int64_t SAVE_EVERY_NS = MILLISECONDS(1000);

_Atomic int64_t compile_ns = MILLISECONDS(150);
atomic_int flights_booked;

static Flight *departed, **end = &departed; // oldest first
static int checks;
static int64_t checked_bytes;
static atomic_bool is_landing;
static _Atomic int64_t waited_ns;

bool flights_have_room(const Site *site, bool for_check) {
    bool is_costly = site->code->limits.device->compiles_each_size || checked_bytes + site->copied_bytes > 16 << 20;
    return flights_booked < MAX_FLIGHTS &&
           (!for_check || (checks < (is_costly ? 1 : MAX_CHECKS) && stall_is_allowed()));
}

static void count_flight(const Flight *flight, int change) {
    Site *site = flight->site;
    flights_booked += change;
    site->flights += change;
    site->launches_ahead = 0;
    if (flight->check) {
        checks += change;
        checked_bytes += change * flight->copied_bytes;
    }
    for (unsigned i = flight->check != NULL; i < flight->run_count; i++) {
        Entrant *entrant = &site->race.entrants[flight->entrants[i]];
        entrant->flying = (uint8_t)(entrant->flying + change);
    }
}

static void charge(Site *site, int64_t ns) {
    site->race.net_cost_ns += ns;
    ledger_add(&ledger->spent_ns, ns);
}

void flight_book(Flight *flight, int64_t estimate_ns) {
    Site *site = flight->site;
    site->references++;
    flight->copied_bytes = site->copied_bytes;
    count_flight(flight, 1);
    charge(site, flight->charged_ns = estimate_ns);
    for (unsigned i = 0; i < flight->run_count; i++) {
        unsigned entrant = flight->entrants[i];
        bool is_new = entrant != OWN && !site->race.entrants[entrant].count && site->race.stage < FINAL;
        flight->marks[i] = is_new ? ban_if_we_die(site->name, site_risk(site, entrant)) : NO_MARK;
    }
}

void flight_depart(Flight *flight, int64_t host_ns) {
    lock();
    // Making a queue, or building the comparer, is no one site's cost.
    flight->site->race.net_cost_ns += host_ns < MILLISECONDS(2) ? host_ns : MILLISECONDS(2);
    ledger_add(&ledger->spent_ns, host_ns);
    stall_note(flight->check ? host_ns : 0);
    *end = flight;
    end = &flight->next;
    unlock();
}

// With the lock held, which it gives up.
static void finish(Flight *flight, int64_t cost_ns) {
    Site *site = flight->site;
    count_flight(flight, -1);
    charge(site, cost_ns - flight->charged_ns);
    for (unsigned i = 0; i < flight->run_count; i++) {
        ban_lift(flight->marks[i]);
    }
    if (!flight->stamp && site->race.stage > TIMED && site->race.stage != NO_CLOCK) {
        site->is_unsaved = true;
        site->saved_at_ns = site->saved_at_ns ? site->saved_at_ns : now_ns();
        if (race_is_over(&site->race) || flight->compiles || now_ns() - site->saved_at_ns > SAVE_EVERY_NS) {
            note_save(site);
        }
    }
    site_release(site);
    unlock();
    if (flight->check) {
        int64_t began = now_ns();
        check_free(flight->check);
        int64_t ns = now_ns() - began;
        ledger_add(&ledger->spent_ns, ns);
        stall_note(ns);
    }
    free(flight);
}

void flight_cancel(Flight *flight, bool refused) {
    unsigned tried = flight->entrants[flight->check != NULL];
    lock();
    if (flight->stamp) {
        watch_stamp(flight->stamp, 0);
    } else if (refused && tried != OWN) {
        flight->site->race.entrants[tried].is_out = true;
    } else if (race_has_variants(&flight->site->race)) { // its binary may take long to come
        flight->site->resting_until = flight->site->launches + 1 + least(flight->site->launches / 256, 256);
    }
    finish(flight, 0);
}

static void rest(Site *site) {
    site->resting_until = site->launches + (2ULL << least(2 * (uint64_t)site->race.blank_checks++, 10));
}

// Where all sizes run the same instructions, those that were compared speak for the others.
static void accept(const Flight *flight, const CheckResult *result) {
    Race *race = &flight->site->race;
    race->checks += !flight->has_noise;
    for (unsigned i = 1; i < flight->run_count; i++) {
        Entrant *entrant = &race->entrants[flight->entrants[i]];
        entrant->passed = flight->has_noise ? 1 : 2;
        entrant->is_checked = !flight->has_noise;
        bool is_hopeless = result->run_ns[i] > HOPELESS * result->run_ns[0];
        // Its compile may have used up the allowance, and a trial would then be long in coming.
        bool leads = i == 1 && flight->compiles && entrant->is_checked && !entrant->variant && result->run_ns[i] > 0 &&
                     HOPELESS * result->run_ns[i] < result->run_ns[0];
        if ((is_hopeless || leads) && result->run_ns[0] > 0 && !entrant->count &&
            !is_crowded(flight->site->code->limits.device)) {
            entrant->is_out |= is_hopeless;
            race_add_sample(race, flight->entrants[i], result->run_ns[i]);
        }
    }
}

static void take_finding(const Flight *flight, const CheckResult *result) {
    Site *site = flight->site;
    Race *race = &site->race;
    // A kernel that fills memory has no other output. Only one that may race must show more.
    bool may_be_blank = !site->may_race && (race->checks || race->blank_checks >= BLANK_CHECKS_ACCEPTED - 1);
    Variant variant = race_variant(race, &site->field, flight->entrants[1]);
    Verdict verdict = site->code->verdict;
    // A variant that has agreed on noise needs no more from the program's data than it has. A size does.
    may_be_blank |= variant.planned ? !flight->has_noise && race->checks &&
                                          strpbrk(verdict.plan->strings + verdict.found->noise, "hfd")
                                    : flight->has_noise;
    if (result->finding == DISAGREE && variant.planned) {
        race_drop_variant(race, race->entrants[flight->entrants[1]].variant);
    } else if (result->finding == DISAGREE) {
        race_give_up(race, DIFFERS);
    } else if (result->finding == NO_COPIES && !race->checks) {
        race_give_up(race, UNCHECKABLE);
    } else if (result->finding == RUN_REJECTED && result->rejected) {
        race->entrants[flight->entrants[result->rejected]].is_out = true;
    } else if (result->finding == AGREE || (result->finding == AGREE_ON_BLANK && may_be_blank)) {
        accept(flight, result);
    } else {
        rest(site);
    }
}

static void land_check(Flight *flight, bool has_failed) {
    int64_t began = now_ns();
    CheckResult result = check_result(flight->check, has_failed);
    driver.clReleaseEvent(flight->last);
    int64_t overhead = flight->compiles ? result.idle_ns : 0, cost = result.busy_ns + overhead + now_ns() - began;
    if (overhead) { // the driver's cache may have spared this one, and not the next
        compile_ns = (int64_t)greatest((uint64_t)(compile_ns + overhead / flight->compiles) / 2, MILLISECONDS(50));
    }
    lock();
    if (!race_is_over(&flight->site->race)) {
        take_finding(flight, &result);
    }
    finish(flight, cost);
}

static void land_trial(Flight *flight, bool has_failed) {
    cl_ulong start = 0, finished = 0;
    event_times(flight->last, &start, &finished);
    driver.clReleaseEvent(flight->last);
    lock();
    Race *race = &flight->site->race;
    unsigned entrant = flight->entrants[0];
    bool is_void = is_crowded(flight->site->code->limits.device);
    int64_t excess = has_failed || is_void || entrant == OWN ? 0 : (int64_t)(finished - start) - (int64_t)race->own_ns;
    if (flight->stamp) {
        watch_stamp(flight->stamp, finished);
    } else if (has_failed) {
        race->entrants[entrant].is_out |= entrant != OWN;
        rest(flight->site);
    } else if (!is_void) {
        race_add_sample(race, entrant, (float)(finished - start));
    }
    if (excess < 0) {
        race->net_cost_ns += excess;
        ledger_add(&ledger->saved_ns, -excess);
    }
    // The driver's compile shows in no time of a launch, so that one stays charged.
    finish(flight, (excess > 0 ? excess : 0) + flight->compiles * compile_ns);
}

static bool land(Flight *flight) {
    cl_int status = CL_QUEUED;
    driver.clGetEventInfo(flight->last, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
    if (status <= CL_COMPLETE) {
        (flight->check ? land_check : land_trial)(flight, status != CL_COMPLETE);
    }
    return status <= CL_COMPLETE;
}

void flights_land(bool all) {
    static unsigned calls;
    if (!flights_booked || atomic_exchange(&is_landing, true)) {
        return;
    }
    all |= ++calls % FULL_SEARCH_EVERY == 0; // one queue may be stuck behind a user event while another moves
    lock();
    Flight *waiting = departed, **last_link = end;
    departed = NULL;
    end = &departed;
    unlock();
    Flight **link = &waiting;
    while (*link) {
        Flight *next = (*link)->next;
        if (land(*link)) {
            *link = next;
        } else if (all) {
            link = &(*link)->next;
        } else {
            link = last_link;
        }
    }
    lock();
    if (waiting) {
        end = departed ? end : link;
        *link = departed;
        departed = waiting;
    }
    unlock();
    is_landing = false;
}

void flights_await(Site *site, int64_t most_ns) {
    int64_t began = now_ns();
    for (bool is_awaited = true; is_awaited && now_ns() - began < most_ns;) {
        sleep_ns(MICROSECONDS(100));
        flights_land(true);
        lock();
        is_awaited = site->flights;
        unlock();
    }
    int64_t ns = now_ns() - began;
    waited_ns += ns;
    ledger_add(&ledger->spent_ns, ns);
}

bool flights_are_due(void) {
    return flights_booked || waited_ns;
}

void flights_refund_waits(void) {
    if (waited_ns) {
        ledger_add(&ledger->spent_ns, -atomic_exchange(&waited_ns, 0));
    }
}

void flights_forget(void) {
    departed = NULL;
    end = &departed;
    is_landing = false;
}
