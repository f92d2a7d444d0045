#include "learn/watch.h"

#include "common/clock.h"
#include "learn/allowance.h"
#include "learn/notes.h"
#include "learn/sites.h"

// One side must lead by DECISIVE pairs of periods, which chance alone does about once in twenty watches.
enum { DECISIVE = 9, MAX_PAIRS = 20, MAX_STAMPS = 2 * MAX_PAIRS + 1, MILLION = 1000000 };
static const int64_t PERIOD_NS = MILLISECONDS(15), QUIET_NS = MILLISECONDS(30), STALLED_NS = MILLISECONDS(1000);
static const float LOSS = 0.995F;

static int64_t last_trial_ns;
static unsigned next_stamp = 1;
static struct {
    Site *pace; // periods end with its launches; NULL between watches
    int64_t launches_in_period, left, began_ns;
    unsigned first_stamp, stamps;     // those that were asked for
    uint64_t ended_ns[MAX_STAMPS];    // period i lies between stamps i and i + 1
    uint64_t lookups[MAX_STAMPS + 1]; // before each stamp
    bool is_off;
    int pairs, lead;
    float gains[MAX_PAIRS]; // in order
} watch;

void watch_note_trial(void) {
    last_trial_ns = now_ns();
}

// Thue-Morse, so that neither a trend nor a cycle in the program's work favours one side.
static bool is_off_in(unsigned period) {
    return period < 2 * MAX_PAIRS && __builtin_parity(period);
}

// The site that comes round least often marks whole turns of the program's loop.
static void consider_as_pace(Site *site, void *now) {
    bool is_live = site->awaits_watch && *(int64_t *)now - site->last_launch_ns < 2 * site->launch_interval_ns;
    if (is_live && (!watch.pace || site->launch_interval_ns > watch.pace->launch_interval_ns)) {
        watch.pace = site;
    }
}

static void begin(int64_t now) {
    sites_visit(consider_as_pace, &now);
    Site *pace = watch.pace;
    if (pace) {
        pace->references++;
        // By the slower side, or a large gain would be withheld for that many times as long.
        int64_t turn_ns =
            (int64_t)greatest((uint64_t)pace->launch_interval_ns, (uint64_t)race_unchanged_ns(&pace->race));
        watch = (__typeof__(watch)){.pace = pace,
                                    .launches_in_period = PERIOD_NS / turn_ns + 1,
                                    .left = 1,
                                    .began_ns = now,
                                    .first_stamp = next_stamp};
        next_stamp += MAX_STAMPS;
    }
}

static void dismiss(Site *site, void *is_lost) {
    if (site->awaits_watch && *(bool *)is_lost) {
        if (race_has_variants(&site->race)) { // the size that they were raced against goes too
            race_reopen(&site->race, &site->field, site->own, (float)race_unchanged_ns(&site->race), 1);
        }
        race_give_up(&site->race, SETTLED);
        site->was_taken_back = true;
        note_save(site);
        ledger_add(&ledger->taken_back, 1);
    }
    site->awaits_watch = false;
}

static void stop(void) {
    site_release(watch.pace);
    watch.pace = NULL;
    watch.is_off = false;
}

static void conclude(void) {
    float gain = watch.gains[watch.pairs / 2];
    bool is_lost = watch.lead <= -DECISIVE && gain < LOSS;
    if (watch.lead >= DECISIVE) { // each watch is of other sites, so the gains multiply
        ledger->wall_gain = (int64_t)(gain * (float)(ledger->wall_gain ? ledger->wall_gain : MILLION));
    }
    sites_visit(dismiss, &is_lost);
    stop();
}

// Returns false if its stamps are not all there.
static bool add_pair(void) {
    unsigned period = 2 * (unsigned)watch.pairs;
    const uint64_t *ended = watch.ended_ns + period;
    if (!ended[0] || ended[1] <= ended[0] || ended[2] <= ended[1]) {
        return false;
    }
    unsigned off = !is_off_in(period);
    // Once they are taken back, the launches are no longer looked up. That shows where they are very short.
    uint64_t off_ns = ended[off + 1] - ended[off], spared_ns = watch.lookups[period + off + 1] * LOOKUP_NS;
    float gain = (float)(off_ns - least(spared_ns, off_ns / 2)) / (float)(ended[2 - off] - ended[1 - off]);
    int at = watch.pairs++;
    for (; at && watch.gains[at - 1] > gain; at--) {
        watch.gains[at] = watch.gains[at - 1];
    }
    watch.gains[at] = gain;
    watch.lead += gain > 1 ? 1 : -1;
    return true;
}

void watch_stamp(unsigned stamp, uint64_t ended_ns) {
    unsigned index = stamp - watch.first_stamp;
    if (!watch.pace || index >= MAX_STAMPS) {
        return;
    }
    watch.ended_ns[index] = ended_ns;
    // Stamps that are missing or out of order, as from several queues, leave the device's times as the last word.
    bool is_over = !ended_ns || index == MAX_STAMPS - 1;
    while (watch.pairs < MAX_PAIRS && watch.lead < DECISIVE && watch.lead > -DECISIVE && add_pair()) {
        is_over |= watch.lead == DECISIVE || watch.lead == -DECISIVE;
    }
    if (is_over) {
        conclude();
    }
}

bool watch_allows(Site *site, unsigned *stamp) {
    int64_t now = now_ns(), interval = site->last_launch_ns ? now - site->last_launch_ns + 1 : 0;
    site->launch_interval_ns += site->launch_interval_ns ? (interval - site->launch_interval_ns) / 8 : interval;
    site->last_launch_ns = now;
    if (!watch.pace && now - last_trial_ns > QUIET_NS + 4 * site->launch_interval_ns) {
        last_trial_ns = now; // so that a search that finds no pace is not repeated at once
        begin(now);
    }
    bool is_off = watch.is_off;
    watch.lookups[watch.stamps]++;
    if (watch.pace == site && watch.stamps < MAX_STAMPS && --watch.left == 0) {
        watch.is_off = is_off_in(watch.stamps);
        *stamp = watch.first_stamp + watch.stamps++;
        watch.left = watch.launches_in_period;
        watch.began_ns = now;
    } else if (watch.pace && watch.pace != site &&
               now - watch.began_ns > STALLED_NS + 8 * watch.launches_in_period * watch.pace->launch_interval_ns) {
        stop();
    }
    return !is_off;
}
