#include "learn/sites.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "learn/allowance.h"
#include "learn/notes.h"
#include "tracking/settings.h"

// A family is split into sites by its integers and, where it may race, by the other scalars that steer it.
// If it has many that came and went, some integer keeps changing.
enum { MAX_SITES = 4096, MAX_IN_FAMILY = 32, MAX_PASSING = 6, SIGHTING_BITS = 15 };

// The launches that differ only in their scalars.
typedef struct Family {
    struct Family *next;
    Positions varying, pinned;
    uint64_t telling; // the same as `pinned`, as Served has it
    bool is_hopeless; // it may race, depending on an integer that keeps changing
    unsigned count, latest;
    Site *sites[MAX_IN_FAMILY];
    unsigned integer_count;
    uint8_t positions[]; // of those that are pinned
} Family;

static Table by_key;
static Family *families;
static size_t site_count;
static uint32_t sightings[1 << SIGHTING_BITS]; // of families that were seen once, by their hashes

void sites_visit(void (*visit)(Site *, void *), void *context) {
    for (Family *family = families; family; family = family->next) {
        for (unsigned i = 0; i < family->count; i++) {
            visit(family->sites[i], context);
        }
    }
}

static void save_if_behind(Site *site, void *unused) {
    (void)unused;
    if (site->is_unsaved) {
        note_save(site);
    }
}

void sites_save(void) {
    sites_visit(save_if_behind, NULL);
}

static void drop_sites(Family *family) {
    for (; family->count; site_count--) {
        site_release(family->sites[--family->count]);
    }
}

// Those that matter come back from their notes.
static void forget_all(void) {
    sites_save();
    for (; families; families = families->next) {
        drop_sites(families);
    }
    table_clear(&by_key);
}

// Those of a kernel that is only timed matter too, as its time may depend on them.
static const char *integers_of(const Code *code) {
    return code->verdict.found ? code->verdict.plan->strings + code->verdict.found->integers : "";
}

static void pin_integers(Family *family, const Situation *situation) {
    const char *integers = integers_of(situation->code);
    family->integer_count = 0;
    family->pinned = (Positions){0};
    family->telling = 0;
    for (cl_uint i = 0; i < situation->kernel->argument_count && integers[i]; i++) {
        bool decides =
            situation->may_race && site_may_learn(situation->code) && (integers[i] == 'I' || integers[i] == 'F');
        if (has_position(&family->varying, i)) {
            family->is_hopeless |= decides;
        } else if ((decides || integers[i] == 'i' || integers[i] == 'I') && situation->signatures[i].kind == SCALAR) {
            family->positions[family->integer_count++] = (uint8_t)i;
            family->pinned.bits[i / 8] |= (uint8_t)(1 << i % 8);
            family->telling |= telling_bit(i);
        }
    }
}

static bool was_sighted(Key key) {
    uint32_t hash = (uint32_t)key_hash(key), *slot = &sightings[hash % (1 << SIGHTING_BITS)];
    bool was = *slot == hash;
    *slot = hash;
    return was;
}

static Family *add_family(const Served *served) {
    if (by_key.count >= MAX_SITES) {
        forget_all();
    }
    const Situation *situation = &served->situation;
    Family *family = table_add(&by_key, served->key, sizeof *family + situation->kernel->argument_count);
    if (family) {
        family->next = families;
        families = family;
        recall_varying(situation, &family->varying);
        pin_integers(family, situation);
    }
    return family;
}

static void read_integers(const Family *family, const Kernel *kernel, uint64_t *integers) {
    for (unsigned i = 0; i < family->integer_count; i++) {
        integers[i] = argument_hash(&kernel->arguments[family->positions[i]]);
    }
}

static unsigned values_taken(const Family *family, unsigned integer) {
    unsigned distinct = 0;
    for (unsigned i = 0; i < family->count; i++) {
        unsigned earlier = 0;
        while (family->sites[earlier]->integers[integer] != family->sites[i]->integers[integer]) {
            earlier++;
        }
        distinct += earlier == i;
    }
    return distinct;
}

// Those that took the most values no longer tell sites apart.
static void let_integers_vary(Family *family, const Situation *situation) {
    unsigned most = 0;
    for (unsigned i = 0; i < family->integer_count; i++) {
        most = (unsigned)greatest(most, values_taken(family, i));
    }
    for (unsigned i = 0; i < family->integer_count; i++) {
        if (2 * values_taken(family, i) > most) {
            family->varying.bits[family->positions[i] / 8] |= (uint8_t)(1 << family->positions[i] % 8);
        }
    }
    drop_sites(family);
    pin_integers(family, situation);
    note_varying(situation, &family->varying);
}

static bool is_overfull(const Family *family) {
    unsigned passing = 0;
    for (unsigned i = 0; i < family->count; i++) {
        passing += !family->sites[i]->was_returned_to;
    }
    return family->count == MAX_IN_FAMILY || passing >= MAX_PASSING;
}

static Site *add_site(Family *family, const Served *served) {
    const Situation *situation = &served->situation;
    if (is_overfull(family)) {
        let_integers_vary(family, situation);
    }
    Site *site = calloc(1, sizeof *site + family->integer_count * sizeof *site->integers);
    if (site) {
        Code *code = served->code;
        const Launch *launch = situation->launch;
        *site = (Site){.references = 1,
                       .code = code,
                       .may_race = situation->may_race,
                       .own = size_in_launch(launch->local, launch->dimensions)};
        site->field.global = size_in_launch(launch->global, launch->dimensions);
        site->field.limits = site_may_learn(code) ? limits_safe(code->limits, code->verdict.found) : code->limits;
        race_start(&site->race, site->own);
        read_integers(family, situation->kernel, site->integers);
        family->sites[family->latest = family->count++] = site;
        site_count++;
    }
    return site;
}

static Site *find_in(Family *family, const Kernel *kernel) {
    uint64_t integers[MAX_ARGUMENTS];
    read_integers(family, kernel, integers);
    for (unsigned i = 0; i < family->count; i++) {
        Site *site = family->sites[i];
        if (memcmp(site->integers, integers, family->integer_count * sizeof *integers) == 0) {
            site->was_returned_to |= family->latest != i;
            family->latest = i;
            return site;
        }
    }
    return NULL;
}

static Site *admit(const Served *served, Family *family, Site *site) {
    const Code *code = served->code;
    bool is_due = site || code->lessons->has_notes; // to be opened
    if (site_count >= MAX_SITES) {
        forget_all();
        family = NULL;
        site = NULL;
    }
    family = family ? family : add_family(served);
    site = site || !family ? site : add_site(family, served);
    if (site && is_due) {
        note_open(site, &served->situation, &family->pinned);
    }
    return site;
}

Site *site_of(Served *served, Outcome *why_not) {
    Family *family = table_find(&by_key, served->key);
    if (family && family->is_hopeless) {
        *why_not = CANNOT_CHECK;
        return NULL;
    }
    served->telling |= family ? family->telling : 0;
    Site *site = family ? find_in(family, served->situation.kernel) : NULL;
    if (site && site->is_open) {
        return site;
    }
    *why_not = RARE;
    if (!family && !was_sighted(served->key) && !served->code->lessons->has_notes) {
        return NULL;
    }
    if (allowance_left(served->code->limits.device) <
        -MILLISECONDS(50)) { // a slow trial must not cost settled sites their size
        *why_not = UNFINISHED;
        return NULL;
    }
    int64_t began = now_ns();
    site = admit(served, family, site);
    ledger_add(&ledger->spent_ns, now_ns() - began);
    return site && site->is_open ? site : NULL;
}
