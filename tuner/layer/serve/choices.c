#include "serve/choices.h"

#include <string.h>

#include "tracking/settings.h"

void look_up_kernel(const Plan *plan, const Kernel *kernel) {
    served(kernel)->unplanned = kernel->build ? NOT_TUNED : NO_SOURCE;
    uint32_t count = 0;
    const PlanKernel *named = plan_kernels_named(plan, kernel->name, &count);
    for (uint32_t i = 0; kernel->build && i < count; i++) {
        if (memcmp(&named[i].code, &kernel->build->code, sizeof(Digest)) != 0) {
            served(kernel)->unplanned = served(kernel)->unplanned == NOT_TUNED ? OTHER_CODE : served(kernel)->unplanned;
        } else if (strcmp(plan->strings + named[i].options, text_string(&kernel->build->options.words)) != 0) {
            served(kernel)->unplanned = OTHER_OPTIONS;
        } else if (strlen(plan->strings + named[i].kinds) == kernel->argument_count) {
            served(kernel)->planned = &named[i];
            return;
        }
    }
    if (kernel->build && kernel->build->is_binary) {
        served(kernel)->unplanned = NO_SOURCE;
    }
}

static bool is_device(const Plan *plan, uint32_t index, const Device *device) {
    const PlanDevice *planned = &plan->devices[index];
    return planned->compute_units == device->compute_units &&
           strcmp(plan->strings + planned->model, text_string(&device->model)) == 0 &&
           strcmp(plan->strings + planned->platform, text_string(&device->platform)) == 0;
}

bool is_from_driver(const Plan *plan, const PlanRow *row, const Device *device) {
    return strcmp(plan->strings + plan->devices[row->device].driver, text_string(&device->driver)) == 0;
}

bool plan_has_device(const Plan *plan, const Device *device) {
    for (uint32_t i = 0; i < plan->device_count; i++) {
        if (is_device(plan, i, device)) {
            return true;
        }
    }
    return false;
}

static Size size_in_plan(const uint32_t extents[3]) {
    return (Size){{extents[0], extents[1] ? extents[1] : 1, extents[2] ? extents[2] : 1}};
}

static Size size_in_launch(const size_t *extents, cl_uint dimensions) {
    Size size = {{0, 1, 1}};
    for (cl_uint axis = 0; extents && axis < dimensions; axis++) {
        size.axes[axis] = extents[axis];
    }
    return size;
}

static cl_uint dimensions_of(const PlanRow *row) {
    return (cl_uint)(row->global[0] != 0) + (row->global[1] != 0) + (row->global[2] != 0);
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

static Limits limits_for(const Shape *shape, const PlanRow *row) {
    Limits limits = shape->limits;
    limits.non_uniform = (row->flags & ROW_NON_UNIFORM_STANDARD && limits.device->non_uniform_standard) ||
                         (row->flags & ROW_NON_UNIFORM_ARM && limits.device->non_uniform_arm);
    return limits;
}

const PlanRow *best_row(const Plan *plan, const Shape *shape, const Kernel *kernel) {
    const PlanRow *from_other_driver = NULL;
    for (uint32_t i = 0; i < shape->row_count; i++) {
        const PlanRow *row = &shape->rows[i];
        if ((kernel && !pins_hold(plan->pins + row->first_pin, row->pin_count, kernel)) ||
            !is_device(plan, row->device, shape->limits.device)) {
            continue;
        }
        Size local = size_from(shape, row);
        Limits limits = limits_for(shape, row);
        if (!size_equal(local, shape->own) && !size_is_legal(local, shape->global, &limits)) {
            continue;
        }
        if (is_from_driver(plan, row, shape->limits.device)) {
            return row;
        }
        if (!from_other_driver || row->fallback_rank < from_other_driver->fallback_rank) {
            from_other_driver = row;
        }
    }
    return from_other_driver;
}

static Choice choice_for(const Shape *shape, Size local) {
    return (Choice){.outcome = size_equal(local, shape->own) ? KEPT : CHANGED, .local = local};
}

Choice choice_of(const Plan *plan, const Shape *shape, const PlanRow *row) {
    if (!row) {
        return shape->otherwise;
    }
    Choice choice = choice_for(shape, size_from(shape, row));
    // Another compiler may round a variant's results otherwise than the one that it was checked with.
    const PlanVariant *variant = plan_variant_of(plan, row);
    choice.variant = variant && is_from_driver(plan, row, shape->limits.device) ? variant : NULL;
    return choice;
}

static const PlanRow *nearest_model(const Plan *plan, const PlanKernel *kernel, const Shape *shape,
                                    cl_uint dimensions) {
    const PlanRow *nearest = NULL;
    double least = 0;
    for (uint32_t i = 0; i < kernel->row_count; i++) {
        const PlanRow *row = &plan->rows[kernel->first_row + i];
        if (!(row->flags & ROW_IS_MODEL) || dimensions_of(row) != dimensions) {
            continue;
        }
        double distance = size_distance(size_in_plan(row->global), shape->global);
        if ((!nearest || distance < least) && is_device(plan, row->device, shape->limits.device)) {
            nearest = row;
            least = distance;
        }
    }
    return nearest;
}

static Outcome why_no_row(const Plan *plan, const Shape *shape) {
    if (!plan_has_device(plan, shape->limits.device)) {
        return OTHER_DEVICE;
    }
    if (shape->first) {
        return OTHER_SCALARS;
    }
    for (uint32_t i = 0; i < shape->row_count; i++) {
        if (is_device(plan, shape->rows[i].device, shape->limits.device)) {
            return NOT_LEGAL;
        }
    }
    return shape->row_count ? OTHER_DEVICE : OTHER_SHAPE;
}

// A program that asks lwstune itself passes, as its own size, the one that was tuned for passing none.
static bool passes_tuned_size(const Plan *plan, Launch launch, const Kernel *kernel, const Signature *signatures,
                              Shape shape) {
    launch.local = NULL;
    Digest key;
    if (!launch_key(&launch, kernel, signatures, &key)) {
        return false;
    }
    Size own = shape.own;
    shape.own = size_in_launch(NULL, 0);
    shape.rows = plan_rows_keyed(plan, served(kernel)->planned, key, &shape.row_count);
    const PlanRow *row = best_row(plan, &shape, NULL);
    return row && size_equal(size_from(&shape, row), own);
}

void find_shape(const Plan *plan, const Launch *launch, const Kernel *kernel, const Signature *signatures,
                Shape *shape) {
    shape->global = size_in_launch(launch->global, launch->dimensions);
    shape->own = size_in_launch(launch->local, launch->dimensions);
    Digest key;
    if (launch_key(launch, kernel, signatures, &key)) {
        shape->rows = plan_rows_keyed(plan, served(kernel)->planned, key, &shape->row_count);
    }
    shape->first = best_row(plan, shape, NULL);
    shape->otherwise.outcome = why_no_row(plan, shape);
    if (shape->first) {
        shape->pins = plan->pins + shape->first->first_pin;
        shape->pin_count = shape->first->pin_count;
        shape->if_pins_hold = choice_of(plan, shape, shape->first);
        if (shape->pin_count == 0) {
            return;
        }
    }
    if (launch->local && passes_tuned_size(plan, *launch, kernel, signatures, *shape)) {
        shape->otherwise.outcome = KEPT;
        return;
    }
    const PlanRow *model = nearest_model(plan, served(kernel)->planned, shape, launch->dimensions);
    if (!model && launch->local && shape->otherwise.outcome == OTHER_SHAPE) {
        shape->otherwise.outcome = OWN_SIZE;
    }
    // Where nothing beat the size in use, nothing is guessed. Nor is a size that the driver would refuse mended.
    if (!model || !settings.nearest || model->flags & ROW_KEEPS_DEFAULT) {
        return;
    }
    Size fitted;
    Limits limits = limits_for(shape, model);
    if (size_is_legal(shape->own, shape->global, &limits) &&
        size_fit(size_in_plan(model->local), size_in_plan(model->global), shape->global, &limits, &fitted)) {
        shape->otherwise = choice_for(shape, fitted);
    }
}
