#include "serve/variants.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/queries.h"
#include "common/table.h"
#include "serve/answers.h"
#include "serve/background.h"
#include "serve/cache.h"
#include "serve/stalls.h"
#include "tracking/settings.h"

static const int64_t POLL_NS = MILLISECONDS(20);
enum { FREE_LOADS = 4 };

// One variant on one device. It lives as long as the program whose kernel it stands in for.
typedef struct Loaded {
    struct Loaded *next;
    Variant variant;
    Handle device;
    atomic_int references; // its program's, and its build's
    atomic_bool is_busy;   // some thread is loading it, or setting its arguments; that one owns the next four
    bool is_ordered;
    uint64_t launches_to_wait;
    int64_t polled_at_ns;
    Handle context, program;
    atomic_bool is_building, is_broken;
    _Atomic(Handle) kernel;
} Loaded;

static Table by_program; // the first of a list
static Table by_key;     // a program, a PlanVariant and a device
static Table loads;      // of each PlanVariant

#define KEY_OF(program, planned, device)                                                                               \
    ((Key){(uint64_t[]){(uintptr_t)(program), (uintptr_t)(planned), (uintptr_t)(device)}, 3})

static void release(Loaded *loaded) {
    if (atomic_fetch_sub(&loaded->references, 1) == 1) {
        if (loaded->kernel) {
            driver.clReleaseKernel(loaded->kernel);
        }
        if (loaded->program) {
            driver.clReleaseProgram(loaded->program);
        }
        free(loaded);
    }
}

void variants_forget(Handle program) {
    lock();
    Loaded **first = table_find(&by_program, HANDLE_KEY(program));
    Loaded *loaded = first ? *first : NULL;
    table_remove(&by_program, HANDLE_KEY(program));
    for (const Loaded *each = loaded; each; each = each->next) {
        table_remove(&by_key, KEY_OF(program, each->variant.planned, each->device));
    }
    unlock();
    while (loaded) {
        Loaded *next = loaded->next;
        release(loaded);
        loaded = next;
    }
}

static void *find_or_add(Table *table, Key key, size_t size) {
    void *found = table_find(table, key);
    return found ? found : table_add(table, key, size);
}

// The caller's kernel keeps the program, and so the result, alive.
static Loaded *find(Variant variant, Handle program, Handle device) {
    lock();
    Loaded **known = table_find(&by_key, KEY_OF(program, variant.planned, device));
    Loaded *loaded = known ? *known : malloc(sizeof *loaded);
    if (loaded && !known) {
        Loaded **first = find_or_add(&by_program, HANDLE_KEY(program), sizeof(Loaded *));
        uint64_t *count = find_or_add(&loads, HANDLE_KEY(variant.planned), sizeof *count);
        if (first && count &&
            (known = table_add(&by_key, KEY_OF(program, variant.planned, device), sizeof(Loaded *)))) {
            *loaded = (Loaded){.next = *first, .variant = variant, .device = device, .references = 1};
            // A program that builds its source anew for every few launches would pay for a load each time.
            loaded->launches_to_wait = ++*count > FREE_LOADS ? 1U << least(*count, 10) : 0;
            *first = *known = loaded;
        } else {
            free(loaded);
            loaded = NULL;
        }
    }
    unlock();
    return loaded;
}

static void take_program(Loaded *loaded, Handle program) {
    loaded->program = program;
    loaded->kernel = program ? driver.clCreateKernel(program, VARIANT_KERNEL, NULL) : NULL;
    loaded->is_broken = !loaded->kernel;
}

static void build(Loaded *loaded) {
    const PlanVariant *planned = loaded->variant.planned;
    const char *strings = loaded->variant.plan->strings, *source = strings + planned->source;
    Handle program = driver.clCreateProgramWithSource(loaded->context, 1, (Pointer)&source, NULL, NULL);
    if (program && driver.clBuildProgram(program, 1, &loaded->device, strings + planned->options, NULL, NULL) == 0) {
        cache_save(planned->binary, program);
    }
    take_program(loaded, program);
}

// Takes over a reference to it, and one to its context.
static void build_and_release(void *given) {
    Loaded *loaded = given;
    build(loaded);
    driver.clReleaseContext(loaded->context);
    release(loaded);
}

static void build_here(Loaded *loaded) {
    if (settings.variants == VARIANTS_AT_ONCE || !background_is_safe()) {
        build(loaded);
        return;
    }
    if (driver.clRetainContext(loaded->context) != CL_SUCCESS) {
        return;
    }
    loaded->references++;
    loaded->is_building = true;
    if (!background_start(build_and_release, loaded)) {
        loaded->is_building = false;
        loaded->references--;
        driver.clReleaseContext(loaded->context);
    }
}

static void order_build(const Loaded *loaded, const Situation *situation) {
    const PlanVariant *planned = loaded->variant.planned;
    const char *strings = loaded->variant.plan->strings;
    const Device *device = situation->code->limits.device;
    Text json = {0};
    text_add(&json, "\"build\":{\"name\":\"");
    text_add_hex(&json, &planned->binary, sizeof planned->binary);
    text_add(&json, "\",\"device\":");
    device_as_json(device, &json);
    text_add(&json, ",\"options\":");
    text_add_json(&json, strings + planned->options, strlen(strings + planned->options));
    text_add(&json, ",\"source\":");
    text_add_json(&json, strings + planned->source, strlen(strings + planned->source));
    text_add(&json, "}");
    order_place(planned->binary, device, planned->time_ns, &json);
}

static void load(Loaded *loaded, const Situation *situation) {
    int64_t began = now_ns();
    bool at_once = settings.variants == VARIANTS_AT_ONCE;
    if (!at_once && (!stall_is_allowed() || began - loaded->polled_at_ns < POLL_NS)) {
        return;
    }
    const PlanVariant *planned = loaded->variant.planned;
    loaded->polled_at_ns = began;
    loaded->context = query_handle(driver.clGetKernelInfo, situation->launch->kernel, CL_KERNEL_CONTEXT);
    const char *options = loaded->variant.plan->strings + planned->options;
    Handle program = cache_load(planned->binary, loaded->context, loaded->device, options);
    if (program) {
        take_program(loaded, program);
        stall_note(now_ns() - began);
    } else if (at_once || !settings.has_workshops) {
        build_here(loaded);
    } else if (!loaded->is_ordered) {
        loaded->is_ordered = true;
        order_build(loaded, situation);
    }
}

Readiness variant_begin(Variant variant, const Situation *situation, Standin *standin) {
    const Kernel *kernel = situation->kernel;
    if (settings.variants == VARIANTS_NEVER || !kernel_can_be_copied(kernel) || situation->sharing.is_misaligned) {
        return BROKEN;
    }
    Loaded *loaded = find(variant, kernel->program, situation->code->device);
    // Waiting for another thread could deadlock, as the driver may call back into the program.
    if (!loaded || atomic_exchange(&loaded->is_busy, true)) {
        return PENDING;
    }
    if (loaded->launches_to_wait) {
        loaded->launches_to_wait--;
    } else if (!loaded->kernel && !loaded->is_broken && !loaded->is_building) {
        load(loaded, situation);
    }
    Handle ours = loaded->kernel;
    if (!ours || !kernel_copy_arguments(kernel, ours)) {
        loaded->is_busy = false;
        return ours || loaded->is_broken ? BROKEN : PENDING;
    }
    *standin =
        (Standin){*situation->launch, size_in_plan(variant.planned->global), variant.local, loaded->program, loaded};
    for (int axis = 0; variant.planned->is_padded && variant.local.axes[0] && axis < 3; axis++) {
        size_t *extent = &standin->global.axes[axis], step = variant.local.axes[axis];
        *extent += (step - *extent % step) % step;
    }
    standin->launch.kernel = ours;
    standin->launch.global = standin->global.axes;
    standin->launch.local = variant.local.axes[0] ? standin->local.axes : NULL;
    return READY;
}

void variant_end(const Standin *standin) {
    standin->loaded->is_busy = false;
}
