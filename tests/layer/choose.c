// The library's choice for one launch, with no driver, to compare with Python's.
#include <stdlib.h>
#include <string.h>

#include "serve/choices.h"
#include "tracking/settings.h"

Dispatch driver;

typedef struct {
    const char *platform, *model, *driver;
    uint32_t compute_units, is_cpu, compiles_each_size, non_uniform_standard, non_uniform_arm;
    uint32_t meets_premises; // those of verdicts from another compiler
    uint64_t max_extents[3], max_items, multiple, required[3];
} GivenDevice;

typedef struct {
    char *kernel;
    const uint8_t *code;  // 16 bytes
    const char *options;  // JSON, without the outer brackets
    const size_t *global; // `local` and `offset` may be NULL
    const size_t *local, *offset;
    const Signature *signatures;
    const uint8_t *const *values; // of scalars; NULL for other arguments
    Overlap *overlaps;
    uint32_t dimensions, argument_count, overlap_count;
} GivenLaunch;

static bool answer(const Plan *plan, const PlanVerdict *verdict, void *given) {
    (void)plan, (void)verdict;
    return ((const GivenDevice *)given)->meets_premises;
}

static Text borrowed(const char *string) {
    return (Text){.data = (char *)string, .length = strlen(string)};
}

// NULL if the plan is refused. The bytes must outlive it.
const Plan *open_plan(const void *bytes, size_t length) {
    static Plan plan;
    return plan_parse(&plan, bytes, length) ? NULL : &plan;
}

// Returns an Outcome. If that is CHANGED, `local` is the size, whose x is 0 for the driver's choice.
int choose(const Plan *plan, GivenDevice *on, const GivenLaunch *given, size_t local[3]) {
    settings.nearest = true;
    Device device = {.platform = borrowed(on->platform),
                     .model = borrowed(on->model),
                     .driver = borrowed(on->driver),
                     .compute_units = on->compute_units,
                     .is_cpu = on->is_cpu,
                     .compiles_each_size = on->compiles_each_size,
                     .non_uniform_standard = on->non_uniform_standard,
                     .non_uniform_arm = on->non_uniform_arm,
                     .max_extents = {on->max_extents[0], on->max_extents[1], on->max_extents[2]}};
    Build build = {.options.words = borrowed(given->options)};
    memcpy(&build.code, given->code, sizeof build.code);
    Kernel *kernel = calloc(1, sizeof(Kernel) + given->argument_count * sizeof(Argument));
    *kernel = (Kernel){.build = &build, .name = given->kernel, .argument_count = given->argument_count};
    for (uint32_t i = 0; i < given->argument_count; i++) {
        Argument *argument = &kernel->arguments[i];
        if (given->values[i]) {
            *argument =
                (Argument){.given = SCALAR, .size = given->signatures[i].size, .large = (uint8_t *)given->values[i]};
            memcpy(argument->small, given->values[i], least(argument->size, sizeof argument->small));
        }
    }
    Code code = {
        .limits = {&device, on->max_items, on->multiple, {{on->required[0], on->required[1], on->required[2]}}}};
    Choice choice = {0};
    code.planned = look_up_kernel(plan, kernel, &choice.outcome);
    if (code.planned) {
        code.verdict = verdict_on(plan, code.planned, &device, answer, on);
        Launch launch = {
            .dimensions = given->dimensions, .offset = given->offset, .global = given->global, .local = given->local};
        Situation situation = {&launch, kernel, &code, given->signatures, {given->overlaps, given->overlap_count}};
        Shape shape;
        find_races(&situation);
        find_shape(plan, &situation, &shape);
        choice = choice_of(plan, &situation, &shape, best_row(plan, &situation, &shape));
    }
    memcpy(local, choice.local.axes, sizeof choice.local.axes);
    free(kernel);
    return (int)choice.outcome;
}
