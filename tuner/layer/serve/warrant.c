#include "serve/warrant.h"

#include <string.h>

bool is_device(const Plan *plan, uint32_t index, const Device *device) {
    const PlanDevice *planned = &plan->devices[index];
    return planned->compute_units == device->compute_units &&
           strcmp(plan->strings + planned->model, text_string(&device->model)) == 0 &&
           strcmp(plan->strings + planned->platform, text_string(&device->platform)) == 0;
}

bool is_driver(const Plan *plan, uint32_t index, const Device *device) {
    return strcmp(plan->strings + plan->devices[index].driver, text_string(&device->driver)) == 0;
}

Verdict verdict_on(const Plan *plan, const PlanKernel *kernel, const Device *device, MeetsPremise ask, void *context) {
    uint32_t count = 0;
    const PlanVerdict *verdicts = plan_verdicts_on(plan, kernel, &count);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t judged_on = verdicts[i].device;
        if (judged_on != PLAN_NONE && is_device(plan, judged_on, device) && is_driver(plan, judged_on, device)) {
            return (Verdict){plan, &verdicts[i]};
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        const PlanVerdict *verdict = &verdicts[i];
        if (verdict->flags & VERDICT_BLIND &&
            (!plan->strings[verdict->premise] || (ask && ask(plan, verdict, context)))) {
            return (Verdict){plan, verdict};
        }
    }
    return (Verdict){0};
}

static char as_lower(char c) {
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

bool races_with_sharing(Verdict verdict, Sharing sharing) {
    const char *access = verdict.plan->strings + verdict.found->access;
    size_t known = sharing.count ? strlen(access) : 0;
    bool races = verdict.found->flags & VERDICT_MAY_RACE;
    for (size_t i = 0; i < sharing.count && !races; i++) {
        const Overlap *overlap = &sharing.overlaps[i];
        char one = (char)(overlap->first < known ? access[overlap->first] : '*');
        char other = (char)(overlap->second < known ? access[overlap->second] : '*');
        bool is_written = access_writes(one) || access_writes(other);
        bool in_step = !overlap->distance && as_lower(one) == as_lower(other) && as_lower(one) >= 'a' && one <= 'z';
        races = is_written && !in_step && one != '-' && other != '-';
    }
    return races;
}

// A negative value, or none, counts as 0: every launch passes both.
static uint64_t limit_in(const Kernel *kernel, uint32_t position) {
    const Argument *argument = position < kernel->argument_count ? &kernel->arguments[position] : NULL;
    uint64_t limit = 0;
    if (!argument || argument->given != SCALAR || !argument->size || argument->size > sizeof limit) {
        return 0;
    }
    memcpy(&limit, argument->small, sizeof limit);
    limit <<= 64 - 8 * argument->size;
    return limit >> 63 ? 0 : limit >> (64 - 8 * argument->size);
}

bool races_past_bounds(Verdict verdict, const Launch *launch, const Kernel *kernel) {
    for (uint32_t i = 0; i < verdict.found->bound_count; i++) {
        const PlanBound *bound = &verdict.plan->bounds[verdict.found->first_bound + i];
        uint64_t limit = bound->argument == PLAN_NONE ? bound->constant : limit_in(kernel, bound->argument);
        uint32_t other_axis = bound->argument - BOUND_GLOBAL_X;
        if (other_axis < 3) {
            limit = other_axis < launch->dimensions ? launch->global[other_axis] : 1;
        }
        bool used = bound->axis < launch->dimensions;
        uint64_t extent = used ? launch->global[bound->axis] : 1;
        if (extent > limit || (used && launch->offset && launch->offset[bound->axis] > limit - extent)) {
            return true;
        }
    }
    return false;
}

bool row_is_warranted(const Plan *plan, const PlanRow *row, Verdict verdict, bool may_race, bool as_checked) {
    if (is_blind(verdict)) {
        return !may_race || (as_checked && row->flags & ROW_REORDERED);
    }
    return as_checked && row->flags & plan->declared;
}
