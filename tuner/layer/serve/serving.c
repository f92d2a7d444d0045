#include "serve/serving.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/files.h"
#include "common/queries.h"
#include "common/table.h"
#include "serve/choices.h"
#include "serve/variants.h"
#include "tracking/settings.h"

// A table that has grown this large is emptied, so that memory stays level whatever the program launches.
enum { MAX_REMEMBERED = 32768, FEW_ROWS = 4, SHAPE_WORDS = 12, MAX_WORDS = SHAPE_WORDS + 2 * MAX_ARGUMENTS };

static Text plan_bytes;
static Plan plan;
static Table shapes;
static Table rows_by_scalars; // for shapes with many rows

// A launch without its scalars, as words. Comparing these spares a repeated launch the hashing of its key.
typedef struct {
    uint64_t words[SHAPE_WORDS];
    Signature signatures[MAX_ARGUMENTS];
} Description;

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

static void describe_sizes(const Launch *launch, const Kernel *kernel, Handle device, uint64_t *words) {
    words[0] = (uintptr_t)served(kernel)->planned;
    words[1] = (uintptr_t)device;
    words[2] = launch->dimensions;
    for (cl_uint axis = 0; axis < 3; axis++) {
        bool used = axis < launch->dimensions;
        words[3 + axis] = used ? launch->global[axis] : 0;
        words[6 + axis] = used && launch->local ? launch->local[axis] : 0;
        words[9 + axis] = used && launch->offset ? launch->offset[axis] : 0;
    }
}

// Returns how many words it wrote, or 0 if the scalars do not fit.
static size_t describe_scalars(const Shape *shape, const Kernel *kernel, uint64_t *words) {
    const char *kinds = plan.strings + served(kernel)->planned->kinds;
    size_t count = 0;
    words[count++] = (uintptr_t)shape->rows;
    words[count++] = (uintptr_t)shape->limits.device;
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

static const PlanRow *row_for_scalars(const Shape *shape, const Kernel *kernel) {
    uint64_t words[MAX_WORDS];
    Key key = {words, shape->row_count > FEW_ROWS ? describe_scalars(shape, kernel, words) : 0};
    const PlanRow **known = key.length ? table_find(&rows_by_scalars, key) : NULL;
    if (known) {
        return *known;
    }
    const PlanRow *row = best_row(&plan, shape, kernel);
    known = key.length ? remember(&rows_by_scalars, key, sizeof(PlanRow *)) : NULL;
    if (known) {
        *known = row;
    }
    return row;
}

// Under `lwstune run` the summary says this instead.
static bool is_other_device(const Device *device) {
    bool other = device && plan.device_count && !plan_has_device(&plan, device);
    if (other && !settings.journal) {
        warn_once(settings.plan, "it was made for another device, so no launch there is changed; tune on this one");
    }
    return other;
}

// Called with the lock held, which it gives up while it asks the driver.
static Choice choose_planned(const Launch *launch, const Kernel *kernel, Handle device) {
    Description description;
    if (!launch_signatures(kernel, plan.strings + served(kernel)->planned->kinds, description.signatures)) {
        return (Choice){.outcome = UNSUPPORTED_ARGUMENT};
    }
    describe_sizes(launch, kernel, device, description.words);
    Key key = {(const uint64_t *)&description, SHAPE_WORDS + 2 * (size_t)kernel->argument_count};
    Shape *shape = table_find(&shapes, key);
    if (!shape) {
        unlock();
        Shape found = {.otherwise.outcome = OTHER_DEVICE};
        if (limits_read(launch->kernel, device, &found.limits) && !is_other_device(found.limits.device)) {
            find_shape(&plan, launch, kernel, description.signatures, &found);
        }
        // Only under `lwstune run`: the user of a shipped program cannot act on it.
        if (settings.journal && found.first && !is_from_driver(&plan, found.first, found.limits.device)) {
            warn_once("driver differs", "sizes that were tuned on another are used; run `lwstune tune` again");
        }
        lock();
        shape = remember(&shapes, key, sizeof *shape);
        if (!shape) {
            return (Choice){.outcome = OTHER_SHAPE};
        }
        *shape = found;
    }
    if (!shape->first) {
        return shape->otherwise;
    }
    if (pins_hold(shape->pins, shape->pin_count, kernel)) {
        return shape->if_pins_hold;
    }
    return choice_of(&plan, shape, row_for_scalars(shape, kernel));
}

static Choice choose(const Launch *launch, Kernel *kernel, Counter **counter) {
    Handle device = query_handle(driver.clGetCommandQueueInfo, launch->queue, CL_QUEUE_DEVICE);
    lock();
    bool is_first = !kernel->served;
    if (is_first) {
        kernel->served = calloc(1, sizeof(Served));
        if (!kernel->served) {
            unlock();
            return (Choice){.outcome = NOT_TUNED};
        }
        look_up_kernel(&plan, kernel);
        served(kernel)->counter = counter_named(kernel->name, "");
    }
    *counter = served(kernel)->counter;
    Choice choice = {.outcome = served(kernel)->unplanned};
    if (launch->local &&
        (settings.keep_own_sizes || (!served(kernel)->planned && served(kernel)->unplanned == NOT_TUNED))) {
        choice.outcome = OWN_SIZE;
    } else if (served(kernel)->planned && !(device && launch_is_regular(launch))) {
        choice.outcome = OTHER_SHAPE;
    } else if (served(kernel)->planned) {
        choice = choose_planned(launch, kernel, device);
    }
    unlock();
    if (is_first && !served(kernel)->planned) {
        is_other_device(device_find(device));
    }
    return choice;
}

cl_int serve_launch(const Launch *launch) {
    Kernel *kernel = kernel_find(launch->kernel);
    if (!kernel) {
        return launch_enqueue(launch);
    }
    Counter *counter = NULL;
    Choice choice = choose(launch, kernel, &counter);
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
