#include "learn/learning.h"

#include <pthread.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/queries.h"
#include "learn/allowance.h"
#include "learn/bans.h"
#include "learn/crowds.h"
#include "learn/events.h"
#include "learn/notes.h"
#include "learn/offers.h"
#include "learn/repeats.h"
#include "learn/sites.h"
#include "learn/trials.h"
#include "learn/watch.h"
#include "serve/answers.h"
#include "tracking/settings.h"

// A program that is so many launches of a site ahead of its results is held back; once it was, by fewer.
enum { FAR_AHEAD = 16, AHEAD = 3, RECURRING = 2, MAX_EARLY_QUESTIONS = 256 };
static const int64_t QUESTION_NS = MILLISECONDS(50);

static pid_t learner; // a forked child leaves the notes to its parent

static Outcome why_unchanged(const Site *site, Outcome otherwise) {
    const Code *code = site ? site->code : NULL;
    switch (code ? site->race.stage : TIMING) {
    case SETTLED:
        return KEPT;
    case DIFFERS:
        return OUTPUT_DIFFERS;
    case UNCHECKABLE:
        return CANNOT_CHECK;
    case NO_CLOCK:
        return NO_TIMES;
    default:
        return otherwise;
    }
}

// A variant has the best size without one to fall back on.
static void choose_leader(Served *served, const Site *site, bool is_used) {
    const Race *race = &site->race;
    Size plain = race_size(race, race_has_variants(race) ? OWN : race->leader);
    bool is_changed = is_used && !size_equal(plain, site->own);
    served->choice = (Choice){.outcome = is_changed ? CHANGED : why_unchanged(site, UNFINISHED), .local = plain};
    served->choice.variant = is_used ? race_variant(race, &site->field, race->leader) : (Variant){0};
    int64_t saved_ns = is_used ? race_unchanged_ns(race) - (int64_t)race->leader_ns : 0;
    served->saved_by_variant_ns = saved_ns;
    served->saved_ns = saved_ns - (served->choice.variant.planned ? (int64_t)(race->own_ns - race->leader_ns) : 0);
}

// What the plan has for it holds until learning knows better.
static void choose(Served *served, Site *site, Outcome why_not, unsigned *stamp) {
    const Code *code = served->code;
    Choice *choice = &served->choice;
    Race *race = site ? &site->race : NULL;
    served->is_warranted = is_blind(code->verdict) && !code->limits.required.axes[0];
    if (race && (race->leader != OWN || race_has_variants(race))) {
        served->is_warranted = true;
        choose_leader(served, site, !site->awaits_watch || watch_allows(site, stamp));
    } else if (site && !served->is_warranted && !choice->row && offer_may_come(site, served->situation.kernel)) {
        choice->outcome = UNFINISHED;
    } else if (!served->is_warranted && !choice->row) {
        Outcome unjudged = settings.answers ? NOT_JUDGED : choice->outcome;
        bool is_declared = choice->outcome == OTHER_SCALARS || choice->outcome == NOT_CHECKED; // for another launch
        Outcome unproven = is_declared ? choice->outcome : code->verdict.found ? NO_WARRANT : unjudged;
        choice->outcome = code->limits.required.axes[0] ? REQUIRED_SIZE : unproven;
    } else if (choice->outcome != CHANGED || (race && race->stage >= SEMIFINAL)) {
        *choice = (Choice){.outcome = why_unchanged(site, why_not)};
    }
    if (race) {
        site->launches += 1 + served->passed;
        served->own_ns = race_unchanged_ns(race);
        race->used_ns += served->own_ns * (1 + served->passed);
    }
}

// Questions take the processor from a CPU's kernels. So there they go one by one, and only for a site that has taken
// some time, or whose times are slow to come.
static void ask_if_due(const Served *served, const Site *site) {
    const Device *device = served->code->limits.device;
    if (served->code->verdict.found || served->code->is_urgent) {
        return;
    }
    bool may_repay = site->race.used_ns + settings.allowance_ns / 10 >= 2 * QUESTION_NS ||
                     (site->flights && site->launches >= FAR_AHEAD);
    if (!device->is_cpu || (may_repay && !answers_are_awaited() && allowance_left(device) > QUESTION_NS)) {
        answer_ask(served->code, served->situation.kernel, true);
    }
}

// For how long to hold the program back. Half of the allowance is kept for trials.
static int64_t pause_for(Site *site) {
    if (!site->flights || race_is_over(&site->race) || user_events_are_pending() ||
        ++site->launches_ahead < (site->is_paced ? AHEAD : FAR_AHEAD)) {
        return 0;
    }
    site->launches_ahead = 0;
    site->is_paced = true;
    return allowance_left(site->code->limits.device) - settings.allowance_ns / 2;
}

static bool is_stored(const Served *served) {
    return served->choice.row && serve_is_current(served);
}

static bool lacks_variant(const Served *served) {
    return settings.specialize && is_blind(served->code->verdict) &&
           !(served->choice.row->flags & (ROW_SPECIALIZED | ROW_HAS_VARIANT));
}

static bool is_for_learning(Served *served) {
    Code *code = served->code;
    const Situation *situation = &served->situation;
    const Build *build = situation->kernel->build;
    if (!code || !build || build->is_binary || (situation->launch->local && settings.keep_own_sizes) ||
        (is_stored(served) && !lacks_variant(served))) {
        return false;
    }
    // Without a proof it is only timed, for the summary.
    return (settings.journal || is_blind(code->verdict)) && serve_describe(served) &&
           lessons_of(code, situation->kernel);
}

static Interest interest_in(const Served *served, const Site *site, const Flight *flight) {
    if (served->choice.outcome == CHANGED || served->choice.variant.planned || (flight && !flight->is_timing) ||
        (site && site->awaits_watch)) {
        return WANTED;
    }
    return site && site->flights ? AWAITED : LEFT_ALONE;
}

// False for a launch that has a stored variant, or keeps its stored size until it is offered variants.
static bool find_site(Served *served, Site **found, Outcome *why_not) {
    Site *site = *found = site_of(served, why_not);
    // A program with a tuner of its own may choose another size on each run. That tuner's launches seldom recur, and
    // must keep their sizes, as it may store what it finds.
    if (site && site->launches == RECURRING && !site->kindred && !is_stored(served)) {
        site->kindred = serve_kindred_row(served);
    }
    if (site && site->kindred && serve_variant_of(served, site->kindred)) {
        return false;
    }
    if (site && settings.specialize && !race_has_variants(&site->race)) {
        offer_seek(site, served, is_stored(served));
    }
    if (!is_stored(served) || (site && race_has_variants(&site->race))) {
        return true;
    }
    if (site) {
        site->race.used_ns += served->own_ns * (1 + served->passed);
    }
    return false;
}

cl_int learn_launch(const Launch *launch) {
    flights_land(false);
    cl_int status = CL_SUCCESS;
    Repeats repeats;
    if (repeat_launch(launch, &repeats, &status)) {
        return status;
    }
    Served served;
    if (!serve_begin(launch, &served)) {
        return launch_enqueue(launch);
    }
    served.passed = repeat_collect(repeats);
    Trial trial = {0};
    Site *site = NULL;
    int64_t pause_ns = 0;
    int64_t saved_ns = 0;
    Outcome why_not = UNFINISHED;
    if (is_for_learning(&served) && find_site(&served, &site, &why_not)) {
        const Device *device = served.code->limits.device;
        crowd_note(device, launch->queue);
        bool is_racing = site && !race_is_over(&site->race), must_wait = is_racing && is_crowded(device);
        if (is_racing && !must_wait) {
            ask_if_due(&served, site);
            trial = served.code->lessons->stays_on_its_queue && !may_have_variants(served.code->verdict)
                        ? trial
                        : trial_for(site, &served);
        }
        unsigned stamp = 0;
        choose(&served, site, site ? UNFINISHED : why_not, &stamp);
        if (must_wait && (served.choice.outcome == UNFINISHED || served.choice.outcome == NOT_JUDGED)) {
            served.choice.outcome = CROWDED;
        }
        trial = stamp ? trial_for_stamp(site, &served, stamp) : trial;
        pause_ns = site && served.is_warranted && !trial.flight ? pause_for(site) : 0;
    } else {
        site = NULL;
    }
    repeat_permit(repeats, &served, interest_in(&served, site, trial.flight));
    if (!trial.flight || trial.flight->check) {
        saved_ns = served.choice.variant.planned ? served.saved_by_variant_ns : served.saved_ns;
    }
    if (site) {
        site->race.net_cost_ns -= saved_ns;
        site->references += pause_ns > 0;
    }
    unlock();
    if (saved_ns) {
        ledger_add(&ledger->saved_ns, saved_ns);
    }
    status = trial.flight ? trial_send(&trial, &served) : serve_choice(&served);
    if (pause_ns > 0) {
        driver.clFlush(launch->queue);
        flights_await(site, pause_ns);
        lock();
        site_release(site);
        unlock();
    }
    return status;
}

// Where the host has processors to spare, the verdict is then there by the first launches.
void learn_of_kernel(Handle handle, Kernel *kernel) {
    static atomic_uint asked;
    static _Atomic uint32_t seen[MAX_EARLY_QUESTIONS]; // some programs make a kernel object for each launch
    _Atomic uint32_t *last = &seen[kernel->identity % MAX_EARLY_QUESTIONS];
    uint32_t mark = (uint32_t)(kernel->identity >> 32);
    Handle device = NULL;
    if (!settings.answers || !kernel->build || kernel->build->is_binary || asked >= MAX_EARLY_QUESTIONS ||
        atomic_exchange(last, mark) == mark ||
        driver.clGetProgramInfo(kernel->program, CL_PROGRAM_DEVICES, sizeof device, &device, NULL) != CL_SUCCESS) {
        return;
    }
    const Device *found = device_find(device);
    if (found && !found->is_cpu) {
        lock();
        Code *code = serve_code(handle, kernel, device);
        if (code && !code->verdict.found && !code->is_asked) {
            answer_ask(code, kernel, false);
            asked++;
        }
        unlock();
    }
}

static cl_int after_waiting(int64_t began_ns, cl_int status) {
    if (now_ns() - began_ns > MICROSECONDS(200)) {
        flights_refund_waits();
    }
    flights_land(true);
    return status;
}

static cl_int finish(Handle queue) {
    if (!flights_are_due()) {
        return driver.clFinish(queue);
    }
    int64_t began = now_ns();
    return after_waiting(began, driver.clFinish(queue));
}

static cl_int wait_for_events(cl_uint count, Input events) {
    if (!flights_are_due()) {
        return driver.clWaitForEvents(count, events);
    }
    int64_t began = now_ns();
    return after_waiting(began, driver.clWaitForEvents(count, events));
}

// What we still hold of finished work would show in a count of references, and keep a context alive.
static void let_go_if(bool is_count) {
    if (is_count) {
        flights_land(true);
        detours_release_idle();
    }
}

HOT static cl_int release_queue(Handle queue) {
    if (flights_booked) {
        flights_land(true);
    }
    detours_note_queue(queue, -1);
    return driver.clReleaseCommandQueue(queue);
}

static cl_int release_context(Handle context) {
    flights_land(true);
    return driver.clReleaseContext(context);
}

static cl_int get_context_info(Handle context, cl_uint name, size_t size, Pointer value, Pointer size_out) {
    let_go_if(name == CL_CONTEXT_REFERENCE_COUNT);
    return driver.clGetContextInfo(context, name, size, value, size_out);
}

static cl_int get_queue_info(Handle queue, cl_uint name, size_t size, Pointer value, Pointer size_out) {
    let_go_if(name == CL_QUEUE_REFERENCE_COUNT);
    return driver.clGetCommandQueueInfo(queue, name, size, value, size_out);
}

static cl_int get_event_info(Handle event, cl_uint name, size_t size, Pointer value, Pointer size_out) {
    let_go_if(name == CL_EVENT_REFERENCE_COUNT);
    cl_int status = driver.clGetEventInfo(event, name, size, value, size_out);
    event_correct_answer(event, status == CL_SUCCESS ? name : 0, value);
    return status;
}

// The driver may be gone by now, and another thread may hold the lock for good.
__attribute__((destructor)) static void save_at_exit(void) {
    for (int tries = 0; learner == getpid() && tries < 100; tries++) {
        if (try_lock()) {
            sites_save();
            bans_lift_all();
            unlock();
            return;
        }
        sleep_ns(MILLISECONDS(1));
    }
}

bool learning_start(Dispatch *table) {
    if (!driver.clEnqueueMarkerWithWaitList || !driver.clCreateImage || !driver.clCreateCommandQueue) {
        warn_once("LWSTUNE_LEARN", "learning needs OpenCL 1.2 or later, so only the plan's sizes are used");
        return false;
    }
    learner = getpid();
    allowance_start();
    pthread_atfork(NULL, NULL, flights_forget);
    detours_intercept(table);
    events_intercept(table);
    INTERCEPT(table, clFinish, finish);
    INTERCEPT(table, clWaitForEvents, wait_for_events);
    INTERCEPT(table, clReleaseCommandQueue, release_queue);
    INTERCEPT(table, clReleaseContext, release_context);
    INTERCEPT(table, clGetContextInfo, get_context_info);
    INTERCEPT(table, clGetCommandQueueInfo, get_queue_info);
    INTERCEPT(table, clGetEventInfo, get_event_info);
    return true;
}
