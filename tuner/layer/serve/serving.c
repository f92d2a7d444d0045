#include "serve/serving.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/files.h"
#include "common/queries.h"
#include "common/table.h"
#include "serve/codes.h"
#include "serve/variants.h"
#include "tracking/settings.h"

// A table that has grown this large is emptied, so that memory stays level whatever the program launches.
enum { MAX_REMEMBERED = 32768, FEW_ROWS = 4, SHAPE_WORDS = 12, MAX_WORDS = SHAPE_WORDS + 2 * MAX_ARGUMENTS };

static Text plan_bytes;
static Plan plan;
static Table shapes;
static Table rows_by_scalars; // for shapes with many rows

// A launch without its scalars, as words: its sizes, its signatures, and then its overlaps. Comparing these spares a
// repeated launch the hashing of its key.
typedef uint64_t Description[MAX_WORDS + 2 * MAX_OVERLAPS];

bool serving_start(void) {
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

// Returns a key of no length if an argument is unsupported.
static Key describe(Situation *situation, Description words) {
    size_t length = SHAPE_WORDS + 2 * (size_t)situation->kernel->argument_count;
    Signature *signatures = (Signature *)(words + SHAPE_WORDS);
    situation->signatures = signatures;
    situation->sharing.overlaps = (Overlap *)(words + length);
    if (!launch_signatures(situation->kernel, situation->code->kinds, signatures, &situation->sharing)) {
        return (Key){0};
    }
    find_races(situation);
    describe_sizes(situation, words);
    return (Key){words, length + 2 * situation->sharing.count};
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

static Choice choose_planned(const Situation *situation, Key key) {
    Shape *shape = table_find(&shapes, key);
    if (!shape) {
        if (!(shape = remember(&shapes, key, sizeof *shape))) {
            return (Choice){.outcome = OTHER_SHAPE};
        }
        find_shape(&plan, situation, shape);
        // Only under `lwstune run`: the user of a shipped program cannot act on it.
        const PlanRow *first = shape->if_pins_hold.row;
        if (settings.journal && first && !is_driver(&plan, first->device, situation->code->limits.device)) {
            warn_once("driver differs", "sizes that were tuned on another are used; run `lwstune tune` again");
        }
    }
    if (!shape->if_pins_hold.row) {
        return shape->otherwise;
    }
    if (pins_hold(shape->pins, shape->pin_count, situation->kernel)) {
        return shape->if_pins_hold;
    }
    return choice_of(&plan, situation, shape, row_for_scalars(situation, shape));
}

static Choice choose(Situation *situation) {
    const Code *code = situation->code;
    bool is_tuned = code->planned && code->planned->row_count;
    if (situation->launch->local && (settings.keep_own_sizes || (!is_tuned && code->unplanned == NOT_TUNED))) {
        return (Choice){.outcome = OWN_SIZE};
    }
    if (!is_tuned || !launch_is_regular(situation->launch)) {
        return (Choice){.outcome = is_tuned ? OTHER_SHAPE : code->unplanned};
    }
    Description description;
    Key key = describe(situation, description);
    return key.length ? choose_planned(situation, key) : (Choice){.outcome = UNSUPPORTED_ARGUMENT};
}

cl_int serve_launch(const Launch *launch) {
    Kernel *kernel = kernel_find(launch->kernel);
    Handle device = kernel ? query_handle(driver.clGetCommandQueueInfo, launch->queue, CL_QUEUE_DEVICE) : NULL;
    if (!device) {
        return launch_enqueue(launch);
    }
    lock();
    Situation situation = {launch, kernel, code_of_kernel(&plan, launch->kernel, kernel, device)};
    Counter *counter = situation.code ? situation.code->counter : counter_named(kernel->name, "");
    Choice choice = situation.code ? choose(&situation) : (Choice){.outcome = NOT_TUNED};
    unlock();
    if (choice.variant && variant_launch(&plan, choice.variant, launch, kernel)) {
        counter_add(counter, CHANGED, 1);
        return CL_SUCCESS;
    }
    if (choice.outcome == CHANGED) {
        Launch changed = *launch;
        changed.local = choice.local.axes[0] ? choice.local.axes : NULL;
        if (launch_enqueue(&changed) == CL_SUCCESS) {
            counter_add(counter, CHANGED, 1);
            return CL_SUCCESS;
        }
        choice.outcome = REFUSED;
    }
    cl_int status = launch_enqueue(launch);
    counter_add(counter, choice.outcome, status == CL_SUCCESS);
    return status;
}
