#include "learn/site.h"

#include <stdlib.h>

#include "tracking/settings.h"

bool site_may_learn(const Code *code) {
    return is_blind(code->verdict) || (settings.specialize && may_have_variants(code->verdict));
}

bool site_can_reverse(const Site *site) {
    return !(site->code->verdict.found->flags & VERDICT_SEES_EXTENT);
}

// One that sees the global size cannot run in pieces, and along a single axis all sizes keep the items in order.
// If it is not blind, only variants that can are given other sizes.
bool site_is_checkable(const Site *site, const Kernel *kernel) {
    const size_t *global = site->field.global.axes;
    bool has_shapes = (global[0] > 1) + (global[1] > 1) + (global[2] > 1) > 1;
    return kernel_can_be_copied(kernel) &&
           (!site->may_race || site_can_reverse(site) || has_shapes || !is_blind(site->code->verdict));
}

Size site_risk(const Site *site, unsigned entrant) {
    unsigned variant = site->race.entrants[entrant].variant;
    return variant ? (Size){{0, 0, variant}} : race_size(&site->race, entrant);
}

void site_release(Site *site) {
    if (--site->references == 0) {
        text_free(&site->about);
        free(site);
    }
}
