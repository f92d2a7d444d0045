#include "learn/offers.h"

#include "common/clock.h"
#include "learn/notes.h"
#include "serve/answers.h"
#include "tracking/settings.h"

enum { MAX_OFFERS = 1024 };
// A site must have taken this long. A CPU's builds take its processors from the kernels.
static const int64_t HOT_NS = MILLISECONDS(2), HOT_ON_CPU_NS = MILLISECONDS(200), POLL_NS = MILLISECONDS(20);
// A shorter launch is mostly the cost of launching.
static const int64_t SHORTEST_NS = MICROSECONDS(6);

// They outlive their sites, as launches in other threads may use them.
typedef struct Offer {
    const Plan *plan;
    bool is_ordered;
    int64_t sought_at_ns, polled_at_ns;
} Offer;

static Table offers;

static Offer *offer_for(Site *site) {
    uint64_t words[2];
    __builtin_memcpy(words, &site->name, sizeof words);
    Offer *offer = table_find(&offers, (Key){words, 2});
    if (!offer && offers.count < MAX_OFFERS && (offer = table_add(&offers, (Key){words, 2}, sizeof *offer))) {
        offer->sought_at_ns = now_ns();
    }
    return offer;
}

static void order(const Site *site, const Kernel *kernel, int64_t own_ns) {
    Text json = {0};
    text_format(&json, "\"site\":{%s}", text_string(&site->about));
    json.failed |= !build_save_source(kernel->build, settings.journal);
    order_place(site->name, site->code->limits.device, (uint64_t)own_ns, &json);
}

// One that an earlier run or process was made is there at once.
static const Plan *arrived(Site *site, const Kernel *kernel, int64_t own_ns) {
    bool is_hot = site->race.used_ns >= (site->code->limits.device->is_cpu ? HOT_ON_CPU_NS : HOT_NS);
    if (!site->offer && (is_hot || site->code->lessons->has_notes)) {
        site->offer = offer_for(site);
    }
    Offer *offer = site->offer;
    int64_t now = offer && !offer->plan ? now_ns() : 0;
    if (now && (is_hot || !offer->polled_at_ns) &&
        now - offer->polled_at_ns > POLL_NS + (now - offer->sought_at_ns) / 64) {
        offer->polled_at_ns = now;
        offer->plan = answer_named(site->name);
        if (!offer->plan && is_hot && !offer->is_ordered) {
            offer->is_ordered = true;
            order(site, kernel, own_ns);
        }
    }
    return offer ? offer->plan : NULL;
}

static bool is_eligible(const Site *site, const Kernel *kernel, int64_t own_ns) {
    return site->race.stage <= SETTLED && !site->was_taken_back && may_have_variants(site->code->verdict) &&
           own_ns >= SHORTEST_NS && site_is_checkable(site, kernel);
}

bool offer_may_come(const Site *site, const Kernel *kernel) {
    const Plan *plan = site->offer ? site->offer->plan : NULL;
    int64_t own_ns = site->race.stage == TIMING ? SHORTEST_NS : (int64_t)site->race.own_ns;
    return settings.specialize && is_eligible(site, kernel, own_ns) && (!plan || plan->variant_count);
}

void offer_seek(Site *site, const Served *served, bool is_stored) {
    Race *race = &site->race;
    const Kernel *kernel = served->situation.kernel;
    Verdict verdict = site->code->verdict;
    int64_t own_ns = is_stored ? served->own_ns : (int64_t)race->own_ns;
    if ((!is_stored && race->stage == TIMING) || !is_eligible(site, kernel, own_ns)) {
        return;
    }
    const Plan *plan = arrived(site, kernel, own_ns);
    // Where each size costs a compile, the allowance is better spent on variants.
    bool awaits_size = is_blind(verdict) && !is_stored && race->stage != SETTLED;
    if (!plan || !plan->variant_count || site->flights ||
        (awaits_size && !site->code->limits.device->compiles_each_size)) {
        return;
    }
    if (site->is_unsaved) {
        note_save(site);
    }
    Size plain = race_size(race, race->leader);
    float plain_ns = race->leader_ns;
    if (is_stored) {
        plain = served->choice.local;
        plain_ns = (float)(own_ns - served->saved_ns);
    }
    site->field.offer = plan;
    site->awaits_watch = false;
    note_source(site, kernel);
    race_reopen(race, &site->field, plain, plain_ns, (float)own_ns / plain_ns);
    note_open_for_variants(site);
}
