#include "serve/variants.h"

#include <stdlib.h>
#include <string.h>

#include "common/queries.h"
#include "common/table.h"
#include "serve/background.h"
#include "tracking/settings.h"

// One planned variant on one device. It lives as long as the program whose kernel it stands in for.
typedef struct Variant {
    struct Variant *next;
    const Plan *plan;
    const PlanVariant *planned;
    Handle device;
    atomic_int references;  // its program's, and its build's
    atomic_uint launches;   // that it could have served
    atomic_bool is_claimed; // a build has begun; one that failed is not tried again
    atomic_bool is_busy;    // some thread is setting its arguments
    Handle context;
    _Atomic(Handle) kernel; // once it is built
} Variant;

static Table by_program; // the first of a list

static void release(Variant *variant) {
    if (atomic_fetch_sub(&variant->references, 1) == 1) {
        if (variant->kernel) {
            driver.clReleaseKernel(variant->kernel);
        }
        free(variant);
    }
}

void variants_forget(Handle program) {
    lock();
    Variant **first = table_find(&by_program, HANDLE_KEY(program));
    Variant *variant = first ? *first : NULL;
    table_remove(&by_program, HANDLE_KEY(program));
    unlock();
    while (variant) {
        Variant *next = variant->next;
        release(variant);
        variant = next;
    }
}

// The caller's kernel keeps the program, and so the result, alive.
static Variant *find(const Plan *plan, const PlanVariant *planned, Handle program, Handle device) {
    lock();
    Variant **first = table_find(&by_program, HANDLE_KEY(program));
    first = first ? first : table_add(&by_program, HANDLE_KEY(program), sizeof(Variant *));
    Variant *variant = first ? *first : NULL;
    while (variant && (variant->planned != planned || variant->device != device)) {
        variant = variant->next;
    }
    if (first && !variant) {
        variant = malloc(sizeof *variant);
        if (variant) {
            *variant = (Variant){.next = *first, .plan = plan, .planned = planned, .device = device, .references = 1};
            *first = variant;
        }
    }
    unlock();
    return variant;
}

// Takes over a reference to its context.
static void build(Variant *variant) {
    const char *source = variant->plan->strings + variant->planned->source;
    const char *options = variant->plan->strings + variant->planned->options;
    Handle program = driver.clCreateProgramWithSource(variant->context, 1, (Pointer)&source, NULL, NULL);
    if (program) {
        if (driver.clBuildProgram(program, 1, &variant->device, options, NULL, NULL) == CL_SUCCESS) {
            variant->kernel = driver.clCreateKernel(program, "lwstune_variant", NULL);
        }
        driver.clReleaseProgram(program);
    }
    driver.clReleaseContext(variant->context);
}

static void build_and_release(void *variant) {
    build(variant);
    release(variant);
}

// A build starts only once the launches so far would have repaid it, so that a short program never pays for one.
static void build_when_due(Variant *variant, Handle original) {
    bool at_once = settings.variants == VARIANTS_AT_ONCE;
    if (variant->is_claimed || (!at_once && ++variant->launches < variant->planned->launches_to_repay) ||
        atomic_exchange(&variant->is_claimed, true)) {
        return;
    }
    variant->context = query_handle(driver.clGetKernelInfo, original, CL_KERNEL_CONTEXT);
    if (!variant->context || driver.clRetainContext(variant->context) != CL_SUCCESS) {
        return;
    }
    if (at_once || !background_is_safe()) {
        build(variant);
        return;
    }
    variant->references++;
    if (!background_start(build_and_release, variant)) {
        driver.clReleaseContext(variant->context);
        variant->references--;
        variant->is_claimed = false;
    }
}

static bool enqueue(const Variant *variant, const Launch *original, const Kernel *kernel) {
    const PlanVariant *planned = variant->planned;
    size_t global[3] = {planned->global[0], planned->global[1], planned->global[2]};
    size_t local[3] = {planned->local[0], planned->local[1], planned->local[2]};
    Launch launch = *original;
    launch.kernel = variant->kernel;
    launch.global = global;
    launch.local = local[0] ? local : NULL;
    return kernel_copy_arguments(kernel, launch.kernel) && launch_enqueue(&launch) == CL_SUCCESS;
}

bool variant_launch(const Plan *plan, const PlanVariant *planned, const Launch *launch, const Kernel *kernel) {
    if (settings.variants == VARIANTS_NEVER || !kernel_can_be_copied(kernel)) {
        return false;
    }
    Handle device = query_handle(driver.clGetCommandQueueInfo, launch->queue, CL_QUEUE_DEVICE);
    Variant *variant = find(plan, planned, kernel->program, device);
    if (!variant) {
        return false;
    }
    build_when_due(variant, launch->kernel);
    // Waiting for another thread could deadlock, as the driver may call back into the program.
    if (!variant->kernel || atomic_exchange(&variant->is_busy, true)) {
        return false;
    }
    bool enqueued = enqueue(variant, launch, kernel);
    variant->is_busy = false;
    return enqueued;
}
