#include "serve/choices.h"

#include <string.h>

#include "serve/fitting.h"
#include "tracking/settings.h"

const PlanKernel *look_up_kernel(const Plan *plan, const Kernel *kernel, Outcome *why_not) {
    *why_not = NOT_TUNED;
    uint32_t count = 0;
    const PlanKernel *named = kernel->build ? plan_kernels_named(plan, kernel->name, &count) : NULL;
    for (uint32_t i = 0; i < count; i++) {
        bool is_tuned = named[i].row_count;
        if (memcmp(&named[i].code, &kernel->build->code, sizeof(Digest)) != 0) {
            *why_not = is_tuned && *why_not == NOT_TUNED ? OTHER_CODE : *why_not;
        } else if (strcmp(plan->strings + named[i].options, text_string(&kernel->build->options.words)) != 0) {
            *why_not = is_tuned ? OTHER_OPTIONS : *why_not;
        } else if (strlen(plan->strings + named[i].kinds) == kernel->argument_count) {
            *why_not = NOT_TUNED;
            return &named[i];
        }
    }
    if (!kernel->build || kernel->build->is_binary) {
        *why_not = NO_SOURCE;
    }
    return NULL;
}

void code_as_json(const Code *code, const Kernel *kernel, Text *json) {
    text_add(json, "\"kernel\":");
    text_add_json(json, kernel->name, strlen(kernel->name));
    text_format(json, ",\"options\":[%s],\"code\":\"", text_string(&kernel->build->options.words));
    text_add_hex(json, &kernel->build->code, sizeof(Digest));
    text_add(json, "\",\"device\":");
    device_as_json(code->limits.device, json);
}

bool plan_has_device(const Plan *plan, const Device *device) {
    for (uint32_t i = 0; i < plan->device_count; i++) {
        if (is_device(plan, i, device)) {
            return true;
        }
    }
    return false;
}

void find_races(Situation *situation) {
    Verdict verdict = situation->code->verdict;
    situation->may_race = !is_blind(verdict) || races_with_sharing(verdict, situation->sharing) ||
                          races_past_bounds(verdict, situation->launch, situation->kernel);
}

static bool pin_holds(const PlanPin *pin, const Argument *argument) {
    if (argument->given != SCALAR || (uint64_t)pin->offset + pin->length > argument->size) {
        return false;
    }
    // A constant length makes the comparison one instruction.
    const uint8_t *bytes = argument_bytes(argument) + pin->offset;
    switch (pin->length) {
    case sizeof(uint32_t):
        return memcmp(bytes, pin->bytes, sizeof(uint32_t)) == 0;
    case sizeof(uint64_t):
        return memcmp(bytes, pin->bytes, sizeof(uint64_t)) == 0;
    default:
        return memcmp(bytes, pin->bytes, pin->length) == 0;
    }
}

bool pins_hold(const PlanPin *pins, uint32_t count, const Kernel *kernel) {
    for (const PlanPin *pin = pins; pin < pins + count; pin++) {
        if (pin->argument >= kernel->argument_count || !pin_holds(pin, &kernel->arguments[pin->argument])) {
            return false;
        }
    }
    return true;
}

static Size size_from(const Shape *shape, const PlanRow *row) {
    return row->flags & ROW_KEEPS_DEFAULT ? shape->own : size_in_plan(row->local);
}

static bool is_as_checked(const Plan *plan, const Code *code, const Shape *shape, const PlanRow *row) {
    return plan_check_of(plan, row).sharing == shape->sharing && is_driver(plan, row->device, code->limits.device);
}

static bool is_warranted(const Plan *plan, const Situation *situation, const Shape *shape, const PlanRow *row) {
    const Code *code = situation->code;
    return row_is_warranted(plan, row, code->verdict, situation->may_race, is_as_checked(plan, code, shape, row));
}

// CHANGED if nothing speaks against it but, perhaps, its pins.
static Outcome judge_row(const Plan *plan, const Situation *situation, const Shape *shape, const PlanRow *row) {
    const Code *code = situation->code;
    if (!is_device(plan, row->device, code->limits.device)) {
        return OTHER_DEVICE;
    }
    Size local = size_from(shape, row);
    if (size_equal(local, shape->own)) {
        return CHANGED;
    }
    if (!is_warranted(plan, situation, shape, row)) {
        return is_blind(code->verdict) || row->flags & plan->declared ? NOT_CHECKED : NO_WARRANT;
    }
    Limits limits = limits_with(code->limits, row->flags);
    return size_is_legal(local, shape->global, &limits) ? CHANGED : NOT_LEGAL;
}

static const PlanRow *find_row(const Plan *plan, const Situation *situation, const Shape *shape, bool by_pins) {
    const PlanRow *from_other_driver = NULL;
    for (uint32_t i = 0; i < shape->row_count; i++) {
        const PlanRow *row = &shape->rows[i];
        if ((by_pins && !pins_hold(plan->pins + row->first_pin, row->pin_count, situation->kernel)) ||
            judge_row(plan, situation, shape, row) != CHANGED) {
            continue;
        }
        if (is_driver(plan, row->device, situation->code->limits.device)) {
            return row;
        }
        if (!from_other_driver || row->fallback_rank < from_other_driver->fallback_rank) {
            from_other_driver = row;
        }
    }
    return from_other_driver;
}

const PlanRow *best_row(const Plan *plan, const Situation *situation, const Shape *shape) {
    return find_row(plan, situation, shape, true);
}

static Choice choice_for(const Shape *shape, Size local) {
    return (Choice){.outcome = size_equal(local, shape->own) ? KEPT : CHANGED, .local = local};
}

// `marks` has an 'm' for each argument that may share no memory with another such.
static bool are_disjoint(const char *marks, Sharing sharing) {
    size_t length = sharing.count ? strlen(marks) : 0;
    for (const Overlap *each = sharing.overlaps; each < sharing.overlaps + sharing.count; each++) {
        if (each->second >= length || (marks[each->first] == 'm' && marks[each->second] == 'm')) {
            return false;
        }
    }
    return true;
}

Choice choice_of(const Plan *plan, const Situation *situation, const Shape *shape, const PlanRow *row) {
    if (!row) {
        return shape->otherwise;
    }
    Choice choice = choice_for(shape, size_from(shape, row));
    choice.row = row;
    // Another compiler may round a variant's results otherwise than the one that it was checked with.
    const PlanVariant *variant = plan_variant_of(plan, row);
    const Code *code = situation->code;
    if (variant && may_have_variants(code->verdict) && is_driver(plan, row->device, code->limits.device) &&
        (!situation->may_race || (row->flags & ROW_REORDERED && is_as_checked(plan, code, shape, row))) &&
        are_disjoint(plan->strings + variant->disjoint, situation->sharing)) {
        choice.variant = (Variant){plan, variant, size_in_plan(variant->local)};
    }
    return choice;
}

// On a CPU the program's size may decide a rounding.
uint32_t best_known_ns(const Plan *plan, const Situation *situation) {
    const Code *code = situation->code;
    Size global = size_in_launch(situation->launch->global, situation->launch->dimensions);
    uint32_t best = 0;
    for (uint32_t i = 0; code->planned && i < code->planned->row_count; i++) {
        const PlanRow *row = &plan->rows[code->planned->first_row + i];
        uint32_t ns = plan_check_of(plan, row).time_ns;
        if (ns && (!best || ns < best) && size_equal(size_in_plan(row->global), global) &&
            is_device(plan, row->device, code->limits.device) && is_driver(plan, row->device, code->limits.device) &&
            pins_hold(plan->pins + row->first_pin, row->pin_count, situation->kernel)) {
            best = ns;
        }
    }
    return best;
}

const PlanRow *kindred_row(const Plan *plan, const Situation *situation) {
    const Code *code = situation->code;
    Launch launch = *situation->launch;
    launch.local = NULL;
    Digest key;
    Text sharing = {0};
    sharing_as_text(situation->sharing, &sharing);
    bool may_have_one = code->planned && plan->variant_count && is_blind(code->verdict) && !sharing.failed &&
                        !(situation->may_race && code->limits.device->is_cpu) &&
                        launch_key(&launch, situation->kernel, situation->signatures, &key);
    if (may_have_one) { // a launch that the driver would refuse must not succeed
        Limits limits = limits_with(code->limits, code->verdict.found->flags);
        may_have_one = size_is_legal(size_in_launch(situation->launch->local, launch.dimensions),
                                     size_in_launch(launch.global, launch.dimensions), &limits);
    }
    const PlanRow *found = NULL;
    for (uint32_t i = 0; may_have_one && !found && i < code->planned->row_count; i++) {
        const PlanRow *row = &plan->rows[code->planned->first_row + i];
        const PlanVariant *variant = plan_variant_of(plan, row);
        if (variant && variant->is_padded && memcmp(&variant->key, &key, sizeof key) == 0 &&
            is_device(plan, row->device, code->limits.device) && is_driver(plan, row->device, code->limits.device) &&
            (!situation->may_race || row->flags & ROW_REORDERED) &&
            strcmp(plan->strings + plan_check_of(plan, row).sharing, text_string(&sharing)) == 0 &&
            are_disjoint(plan->strings + variant->disjoint, situation->sharing) &&
            pins_hold(plan->pins + row->first_pin, row->pin_count, situation->kernel)) {
            found = row;
        }
    }
    text_free(&sharing);
    return found;
}

// Only so that the choice among equally distant models is the same everywhere.
static bool comes_before(const PlanRow *one, const PlanRow *other) {
    int order = size_compare(size_in_plan(one->global), size_in_plan(other->global));
    order = order ? order : size_compare(size_in_plan(one->local), size_in_plan(other->local));
    return order ? order < 0 : !(one->flags & ROW_KEEPS_DEFAULT);
}

static const PlanRow *nearest_model(const Plan *plan, const Situation *situation, Size global) {
    const Code *code = situation->code;
    const PlanRow *nearest = NULL;
    int shortest = 0;
    for (uint32_t i = 0; i < code->planned->row_count; i++) {
        const PlanRow *row = &plan->rows[code->planned->first_row + i];
        cl_uint dimensions = (cl_uint)(row->global[0] != 0) + (row->global[1] != 0) + (row->global[2] != 0);
        if (!(row->flags & ROW_IS_MODEL) || dimensions != situation->launch->dimensions) {
            continue;
        }
        int distance = size_distance(size_in_plan(row->global), global);
        if ((!nearest || distance < shortest || (distance == shortest && comes_before(row, nearest))) &&
            is_device(plan, row->device, code->limits.device)) {
            nearest = row;
            shortest = distance;
        }
    }
    return nearest;
}

static Outcome why_no_row(const Plan *plan, const Situation *situation, const Shape *shape) {
    Outcome why =
        shape->row_count || !plan_has_device(plan, situation->code->limits.device) ? OTHER_DEVICE : OTHER_SHAPE;
    for (uint32_t i = 0; i < shape->row_count && why != OTHER_SCALARS; i++) {
        Outcome against = judge_row(plan, situation, shape, &shape->rows[i]);
        why = against == CHANGED ? OTHER_SCALARS : why == OTHER_DEVICE ? against : why;
    }
    return why;
}

static void find_rows(const Plan *plan, const Situation *situation, Shape *shape) {
    Digest key;
    Text sharing = {0};
    sharing_as_text(situation->sharing, &sharing);
    if (!sharing.failed && launch_key(situation->launch, situation->kernel, situation->signatures, &key)) {
        shape->rows = plan_rows_keyed(plan, situation->code->planned, key, &shape->row_count);
    }
    for (uint32_t i = 0; i < shape->row_count && shape->sharing == PLAN_NONE; i++) {
        uint32_t checked = plan_check_of(plan, &shape->rows[i]).sharing;
        shape->sharing = strcmp(plan->strings + checked, text_string(&sharing)) == 0 ? checked : PLAN_NONE;
    }
    text_free(&sharing);
}

void find_shape(const Plan *plan, const Situation *situation, Shape *shape) {
    const Launch *launch = situation->launch;
    *shape = (Shape){.global = size_in_launch(launch->global, launch->dimensions),
                     .own = size_in_launch(launch->local, launch->dimensions),
                     .sharing = PLAN_NONE};
    find_rows(plan, situation, shape);
    for (uint32_t row = 0; row < shape->row_count; row++) {
        for (uint32_t pin = 0; pin < shape->rows[row].pin_count; pin++) {
            shape->pinned |= telling_bit(plan->pins[shape->rows[row].first_pin + pin].argument);
        }
    }
    shape->otherwise.outcome = why_no_row(plan, situation, shape);
    const PlanRow *first = find_row(plan, situation, shape, false);
    if (first) {
        shape->pins = plan->pins + first->first_pin;
        shape->pin_count = first->pin_count;
        shape->if_pins_hold = choice_of(plan, situation, shape, first);
    }
    if (situation->may_race || !settings.nearest || (first && !first->pin_count)) {
        return;
    }
    // Where nothing beat the size in use, nothing is guessed.
    const PlanRow *model = nearest_model(plan, situation, shape->global);
    Limits limits = limits_safe(situation->code->limits, situation->code->verdict.found);
    Size fitted;
    if (model && !(model->flags & ROW_KEEPS_DEFAULT) && model->local[0] &&
        size_adapt(size_in_plan(model->local), size_in_plan(model->global), shape->global, shape->own, &limits,
                   &fitted)) {
        shape->otherwise = choice_for(shape, fitted);
    }
}
