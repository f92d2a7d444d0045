// A libFuzzer target: reads a plan, and serves a launch from each kernel of one that is accepted.
#include <stdlib.h>
#include <string.h>

#include "serve/choices.h"
#include "tracking/settings.h"

enum { CHECKSUM_AT = 12, LENGTH_AT = 16, HEADER_BYTES = 24, ARGUMENTS = 8, MAX_KERNELS = 4 };

// The device below has only the standard's non-uniform work-groups, so a row that asks for Arm's gets none.
static bool may_be_non_uniform(const Plan *plan, const Code *code) {
    uint32_t flags = code->verdict.found ? code->verdict.found->flags : 0;
    for (uint32_t i = 0; i < code->planned->row_count; i++) {
        flags |= plan->rows[code->planned->first_row + i].flags;
    }
    return flags & NON_UNIFORM_STANDARD;
}

static void choose(const Plan *plan, Situation *situation) {
    const Code *code = situation->code;
    Shape shape;
    find_races(situation);
    find_shape(plan, situation, &shape);
    // No mutation finds a key, so every row is offered as well.
    shape.rows = plan->rows + code->planned->first_row;
    shape.row_count = code->planned->row_count;
    shape.sharing = shape.row_count ? plan_check_of(plan, shape.rows).sharing : PLAN_NONE;
    Choice choice = choice_of(plan, situation, &shape, best_row(plan, situation, &shape));
    const size_t *local = choice.local.axes;
    if (choice.outcome == CHANGED && local[0]) {
        size_t items = local[0] * local[1] * local[2];
        bool divides = situation->launch->global[0] % local[0] == 0 && items == local[0];
        bool has_warrant = is_blind(code->verdict) || (choice.row && choice.row->flags & plan->declared);
        if (!items || items > 256 || !has_warrant || !(divides || may_be_non_uniform(plan, code))) {
            abort();
        }
    }
}

static void serve(const Plan *plan, const PlanKernel *planned, size_t global) {
    Device device = {.non_uniform_standard = true, .compute_units = 2, .max_extents = {256, 256, 64}};
    text_add(&device.platform, "Stand-in");
    text_add(&device.model, "Stand-in device");
    text_add(&device.driver, "1 | 1 | 1");
    Build build = {.code = planned->code};
    text_add(&build.options.words, plan->strings + planned->options);
    Kernel *kernel = calloc(1, sizeof(Kernel) + ARGUMENTS * sizeof(Argument));
    *kernel = (Kernel){.build = &build, .name = strdup(plan->strings + planned->name), .argument_count = ARGUMENTS};
    Signature signatures[ARGUMENTS];
    for (int i = 0; i < ARGUMENTS; i++) {
        kernel->arguments[i] = (Argument){.given = SCALAR, .size = 4};
        signatures[i] = (Signature){.kind = SCALAR, .size = 4};
    }
    Code code = {.limits = {.device = &device, .max_items = 256, .multiple = 4}};
    code.planned = look_up_kernel(plan, kernel, &code.unplanned);
    if (code.planned) {
        code.verdict = verdict_on(plan, code.planned, &device, NULL, NULL);
        Launch launch = {.dimensions = 1, .global = &global};
        Overlap overlap = {.second = 1};
        for (size_t shared = 0; shared < 2; shared++) {
            choose(plan, &(Situation){&launch, kernel, &code, signatures, {&overlap, shared}});
        }
    }
    free(kernel->name);
    free(kernel);
    text_free(&build.options.words);
    text_free(&device.platform);
    text_free(&device.model);
    text_free(&device.driver);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length) {
    settings.nearest = true;
    Plan plan;
    uint8_t *copy = memcpy(malloc(length), data, length);
    plan_parse(&plan, copy, length);
    if (length >= HEADER_BYTES) { // or else the checksum would stop nearly every mutation
        memcpy(copy + LENGTH_AT, &(uint32_t){(uint32_t)length}, sizeof(uint32_t));
        memcpy(copy + CHECKSUM_AT, &(uint32_t){checksum_of(copy + LENGTH_AT, length - LENGTH_AT)}, sizeof(uint32_t));
    }
    if (!plan_parse(&plan, copy, length)) {
        for (uint32_t i = 0; i < plan.kernel_count && i < MAX_KERNELS; i++) {
            serve(&plan, &plan.kernels[i], 960);
        }
    }
    free(copy);
    return 0;
}
