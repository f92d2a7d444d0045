#include "serve/serving.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/files.h"
#include "common/queries.h"
#include "serve/answers.h"
#include "serve/codes.h"
#include "serve/variants.h"
#include "tracking/settings.h"

// A table that has grown this large is emptied, so that memory stays level whatever the program launches.
enum { MAX_REMEMBERED = 32768, FEW_ROWS = 4 };

static Text plan_bytes;
static Plan plan;
static Table shapes;
static Table rows_by_scalars; // for shapes with many rows

bool serving_start(void) {
    if (!settings.plan) {
        return true;
    }
    if (!read_file(settings.plan, MAX_PLAN_BYTES, &plan_bytes)) {
        Text problem = {0};
        text_format(&problem, "%s, so no launch is changed; check LWSTUNE_PLAN", strerror(errno));
        warn_once(settings.plan, text_string(&problem));
        text_free(&problem);
        return false;
    }
    const char *problem = plan_parse(&plan, plan_bytes.data, plan_bytes.length);
    if (problem) {
        warn_once(settings.plan, problem);
        text_free(&plan_bytes);
    }
    return !problem;
}

static void *remember(Table *table, Key key, size_t size) {
    if (table->count >= MAX_REMEMBERED) {
        table_clear(table);
    }
    void *known = table_find(table, key);
    return known ? known : table_add(table, key, size);
}

static void describe_sizes(const Situation *situation, uint64_t *words) {
    const Launch *launch = situation->launch;
    words[0] = (uintptr_t)situation->code;
    words[1] = (uintptr_t)situation->code->verdict.found | situation->may_race;
    words[2] = launch->dimensions;
    for (cl_uint axis = 0; axis < 3; axis++) {
        bool used = axis < launch->dimensions;
        words[3 + axis] = used ? launch->global[axis] : 0;
        words[6 + axis] = used && launch->local ? launch->local[axis] : 0;
        words[9 + axis] = used && launch->offset ? launch->offset[axis] : 0;
    }
}

bool serve_describe(Served *served) {
    Situation *situation = &served->situation;
    if (served->key.length || !launch_is_regular(situation->launch)) {
        return served->key.length;
    }
    size_t length = SHAPE_WORDS + 2 * (size_t)situation->kernel->argument_count;
    Signature *signatures = (Signature *)(served->words + SHAPE_WORDS);
    situation->signatures = signatures;
    situation->sharing.overlaps = (Overlap *)(served->words + length);
    if (!launch_signatures(situation->kernel, situation->code->kinds, signatures, &situation->sharing)) {
        served->choice.outcome = UNSUPPORTED_ARGUMENT;
        return false;
    }
    find_races(situation);
    describe_sizes(situation, served->words);
    served->key = (Key){served->words, length + 2 * situation->sharing.count};
    return true;
}

// Returns how many words it wrote, or 0 if the scalars do not fit.
static size_t describe_scalars(const Situation *situation, const Shape *shape, uint64_t *words) {
    const Kernel *kernel = situation->kernel;
    const char *kinds = situation->code->kinds;
    size_t count = 0;
    words[count++] = (uintptr_t)shape->rows;
    words[count++] = (uintptr_t)situation->code;
    words[count++] = (uintptr_t)situation->code->verdict.found | situation->may_race;
    words[count++] = shape->sharing;
    for (cl_uint i = 0; i < kernel->argument_count; i++) {
        const Argument *argument = &kernel->arguments[i];
        if (kinds[i] == KIND_SCALAR && argument->given == SCALAR && argument->size) {
            size_t length = (argument->size + 7) / 8;
            if (length > MAX_WORDS - count) {
                return 0;
            }
            words[count + length - 1] = 0;
            memcpy(words + count, argument_bytes(argument), argument->size);
            count += length;
        }
    }
    return count;
}

static const PlanRow *row_for_scalars(const Situation *situation, const Shape *shape) {
    uint64_t words[MAX_WORDS];
    Key key = {words, shape->row_count > FEW_ROWS ? describe_scalars(situation, shape, words) : 0};
    const PlanRow **known = key.length ? table_find(&rows_by_scalars, key) : NULL;
    if (known) {
        return *known;
    }
    const PlanRow *row = best_row(&plan, situation, shape);
    known = key.length ? remember(&rows_by_scalars, key, sizeof(PlanRow *)) : NULL;
    if (known) {
        *known = row;
    }
    return row;
}

static Choice choose_planned(Served *served) {
    const Situation *situation = &served->situation;
    Shape *shape = table_find(&shapes, served->key);
    if (!shape) {
        if (!(shape = remember(&shapes, served->key, sizeof *shape))) {
            return (Choice){.outcome = OTHER_SHAPE};
        }
        find_shape(&plan, situation, shape);
        // Only under `lwstune run`: the user of a shipped program cannot act on it.
        const PlanRow *first = shape->if_pins_hold.row;
        if (first) {
            counter_tell(situation->code->counter, "row", &first->key, situation->code->limits.device);
        }
        if (settings.journal && first && !is_driver(&plan, first->device, situation->code->limits.device)) {
            warn_once("driver differs", "sizes that were tuned on another are used; run `lwstune tune` again");
        }
    }
    served->telling = shape->pinned;
    if (!shape->if_pins_hold.row) {
        return shape->otherwise;
    }
    if (pins_hold(shape->pins, shape->pin_count, situation->kernel)) {
        return shape->if_pins_hold;
    }
    return choice_of(&plan, situation, shape, row_for_scalars(situation, shape));
}

static void count_on_variant(Served *served) {
    const PlanVariant *variant = served->choice.variant.planned;
    served->saved_by_variant_ns = variant && served->own_ns > variant->time_ns ? served->own_ns - variant->time_ns : 0;
}

static void choose(Served *served) {
    Code *code = served->code;
    const Kernel *kernel = served->situation.kernel;
    bool is_tuned = code->planned && code->planned->row_count;
    if (!code->verdict.found && code->is_asked) {
        answer_poll(code, kernel);
    } else if (!code->verdict.found && is_tuned && !kernel->build->is_binary) {
        answer_ask(code, kernel, true);
    }
    if (code->verdict.found && !is_blind(code->verdict) && !code->is_explained) {
        code->is_explained = true;
        counter_explain(code->counter, code->verdict.plan->strings + code->verdict.found->reason,
                        may_have_variants(code->verdict) && settings.has_workshops && !settings.specialize &&
                            served->situation.launch->local);
    }
    served->choice.outcome = is_tuned ? OTHER_SHAPE : code->unplanned;
    if (served->situation.launch->local && (settings.keep_own_sizes || served->choice.outcome == NOT_TUNED)) {
        served->choice.outcome = OWN_SIZE;
    } else if (is_tuned && serve_describe(served)) {
        served->choice = choose_planned(served);
    }
    if (served->choice.row && served->counter) {
        PlanCheck check = plan_check_of(&plan, served->choice.row);
        served->own_ns = check.default_ns;
        served->saved_ns =
            served->choice.outcome == CHANGED && check.default_ns > check.time_ns ? served->own_ns - check.time_ns : 0;
        count_on_variant(served);
    }
}

Code *serve_code(Handle handle, Kernel *kernel, Handle device) {
    return code_of_kernel(&plan, handle, kernel, device);
}

bool serve_begin(const Launch *launch, Served *served) {
    Kernel *kernel = kernel_find(launch->kernel);
    Handle device = kernel ? query_handle(driver.clGetCommandQueueInfo, launch->queue, CL_QUEUE_DEVICE) : NULL;
    if (!device) {
        return false;
    }
    lock();
    Code *code = served->code = serve_code(launch->kernel, kernel, device);
    served->situation = (Situation){.launch = launch, .kernel = kernel, .code = code};
    served->counter = code ? code->counter : counter_named(kernel->name, "");
    served->choice = (Choice){.outcome = NOT_TUNED};
    served->own_ns = served->saved_ns = served->saved_by_variant_ns = 0;
    served->is_warranted = false;
    served->passed = 0;
    served->telling = 0;
    served->key = (Key){0};
    if (code) {
        choose(served);
    }
    return true;
}

bool serve_is_current(const Served *served) {
    return is_driver(&plan, served->choice.row->device, served->code->limits.device);
}

const PlanRow *serve_kindred_row(const Served *served) {
    return settings.variants == VARIANTS_NEVER ? NULL : kindred_row(&plan, &served->situation);
}

uint32_t serve_best_known_ns(const Served *served) {
    return best_known_ns(&plan, &served->situation);
}

bool serve_variant_of(Served *served, const PlanRow *row) {
    if (!pins_hold(plan.pins + row->first_pin, row->pin_count, served->situation.kernel)) {
        return false;
    }
    const PlanVariant *variant = plan_variant_of(&plan, row);
    served->choice.variant = (Variant){&plan, variant, size_in_plan(variant->local)};
    served->own_ns = plan_check_of(&plan, row).default_ns;
    count_on_variant(served);
    return true;
}

void serve_count(const Served *served, Outcome outcome) {
    if (served->situation.launch->was_changed) {
        *served->situation.launch->was_changed = outcome == CHANGED;
    }
    counter_add(served->counter, outcome, 1);
    if (served->own_ns) {
        counter_add(served->counter, OUTCOME_NS + outcome, (uint64_t)served->own_ns * (1 + served->passed));
    } else {
        counter_add(served->counter, UNTIMED, 1 + served->passed);
    }
}

static bool launch_variant(const Served *served) {
    Standin standin;
    if (variant_begin(served->choice.variant, &served->situation, &standin) != READY) {
        return false;
    }
    cl_int status = launch_enqueue(&standin.launch);
    variant_end(&standin);
    return status == CL_SUCCESS;
}

cl_int serve_choice(const Served *served) {
    const Launch *launch = served->situation.launch;
    const Choice *choice = &served->choice;
    if (choice->variant.planned && launch_variant(served)) {
        serve_count(served, CHANGED);
        counter_add(served->counter, VARIANTS, 1);
        counter_add(served->counter, SAVED_NS, (uint64_t)served->saved_by_variant_ns);
        return CL_SUCCESS;
    }
    if (choice->outcome == CHANGED) {
        Launch changed = *launch;
        changed.local = choice->local.axes[0] ? choice->local.axes : NULL;
        if (launch_enqueue(&changed) == CL_SUCCESS) {
            serve_count(served, CHANGED);
            counter_add(served->counter, SAVED_NS, (uint64_t)served->saved_ns);
            return CL_SUCCESS;
        }
    }
    cl_int status = launch_enqueue(launch);
    if (status == CL_SUCCESS) {
        serve_count(served, choice->outcome == CHANGED ? REFUSED : choice->outcome);
    }
    return status;
}

cl_int serve_launch(const Launch *launch) {
    Served served;
    if (!serve_begin(launch, &served)) {
        return launch_enqueue(launch);
    }
    unlock();
    return serve_choice(&served);
}
