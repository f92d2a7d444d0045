#include "serve/plan.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    char magic[8];
    uint32_t version;
    uint32_t checksum; // of all that follows it
    uint32_t length;
    uint32_t section_count;
} PlanHeader;

typedef struct {
    char tag[4];
    uint32_t offset;
    uint32_t length;
} Section;

static const char *const DAMAGED = "it is damaged, so no launch is changed; export it again";
static const char *const NEWER = "its format is newer than this library, so no launch is changed; upgrade lwstune";

static bool within(uint32_t first, uint32_t count, size_t total) {
    return first <= total && count <= total - first;
}

static const char *read_section(Plan *plan, const Section *section, const void *contents) {
#define READ(name, records, count)                                                                                     \
    if (memcmp(section->tag, name, sizeof section->tag) == 0) {                                                        \
        plan->records = contents;                                                                                      \
        plan->count = section->length / sizeof *plan->records;                                                         \
        return section->length % sizeof *plan->records ? DAMAGED : NULL;                                               \
    }
    READ("STRS", strings, string_bytes)
    READ("DEVS", devices, device_count)
    READ("KERN", kernels, kernel_count)
    READ("ROWS", rows, row_count)
    READ("CHEK", checks, check_count)
    READ("PINS", pins, pin_count)
    READ("WARR", verdicts, verdict_count)
    READ("BNDS", bounds, bound_count)
    READ("VARS", variants, variant_count)
#undef READ
    return section->tag[0] < 'a' || section->tag[0] > 'z' ? NEWER : NULL; // one in lower case may be passed over
}

static bool verdicts_are_consistent(const Plan *plan) {
    uint32_t strings = plan->string_bytes;
    bool sound = true;
    for (uint32_t i = 0; sound && i < plan->verdict_count; i++) {
        const PlanVerdict *verdict = &plan->verdicts[i];
        sound = verdict->reason < strings && verdict->access < strings && verdict->integers < strings &&
                verdict->noise < strings && verdict->premise < strings && verdict->options < strings &&
                (verdict->device < plan->device_count || verdict->device == PLAN_NONE) &&
                within(verdict->first_bound, verdict->bound_count, plan->bound_count);
    }
    for (uint32_t i = 0; sound && i < plan->bound_count; i++) {
        sound = plan->bounds[i].axis < 3;
    }
    for (uint32_t i = 0; sound && i < plan->check_count; i++) {
        sound = plan->checks[i].sharing < strings;
    }
    return sound;
}

static bool is_consistent(const Plan *plan) {
    uint32_t strings = plan->string_bytes;
    bool sound = plan->devices && plan->kernels && plan->rows && plan->pins && strings && !plan->strings[strings - 1];
    for (uint32_t i = 0; sound && i < plan->device_count; i++) {
        const PlanDevice *device = &plan->devices[i];
        sound = device->platform < strings && device->model < strings && device->driver < strings;
    }
    for (uint32_t i = 0; sound && i < plan->kernel_count; i++) {
        const PlanKernel *kernel = &plan->kernels[i];
        sound = kernel->name < strings && kernel->options < strings && kernel->kinds < strings &&
                within(kernel->first_row, kernel->row_count, plan->row_count);
    }
    for (uint32_t i = 0; sound && i < plan->row_count; i++) {
        const PlanRow *row = &plan->rows[i];
        sound = row->device < plan->device_count && within(row->first_pin, row->pin_count, plan->pin_count);
    }
    for (uint32_t i = 0; sound && i < plan->pin_count; i++) {
        sound = plan->pins[i].length <= sizeof plan->pins[i].bytes;
    }
    for (uint32_t i = 0; sound && i < plan->variant_count; i++) {
        const PlanVariant *variant = &plan->variants[i];
        sound = variant->source < strings && variant->options < strings && variant->disjoint < strings &&
                variant->about < strings;
    }
    return sound && verdicts_are_consistent(plan);
}

const char *plan_parse(Plan *plan, const void *data, size_t length) {
    const PlanHeader *header = data;
    const char *bytes = data;
    *plan = (Plan){0};
    if (length < sizeof *header || memcmp(header->magic, "LWSTPLAN", sizeof header->magic) != 0) {
        return "it is not a plan, so no launch is changed; make one with `lwstune export --format plan`";
    }
    if (header->version > PLAN_VERSION) {
        return NEWER;
    }
    size_t checked = offsetof(PlanHeader, length);
    if (header->version == 0 || header->length != length ||
        header->section_count > (length - sizeof *header) / sizeof(Section) ||
        header->checksum != checksum_of(bytes + checked, length - checked)) {
        return DAMAGED;
    }
    const Section *sections = (const Section *)(header + 1);
    for (uint32_t i = 0; i < header->section_count; i++) {
        if (sections[i].offset % 4 || !within(sections[i].offset, sections[i].length, length)) {
            return DAMAGED;
        }
        const char *problem = read_section(plan, &sections[i], bytes + sections[i].offset);
        if (problem) {
            return problem;
        }
    }
    // Format 1 has no verdicts. Its models were group-blind where they were tuned, which is as good as a declaration.
    bool is_first_format = header->version == 1;
    plan->declared = is_first_format ? ROW_IS_MODEL : ROW_DECLARED;
    return (is_first_format || plan->check_count == plan->row_count) && is_consistent(plan) ? NULL : DAMAGED;
}

const PlanKernel *plan_kernels_named(const Plan *plan, const char *name, uint32_t *count) {
    uint32_t low = 0, high = plan->kernel_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (strcmp(plan->strings + plan->kernels[middle].name, name) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    while (high < plan->kernel_count && strcmp(plan->strings + plan->kernels[high].name, name) == 0) {
        high++;
    }
    *count = high - low;
    return plan->kernels + low;
}

const PlanRow *plan_rows_keyed(const Plan *plan, const PlanKernel *kernel, Digest key, uint32_t *count) {
    const PlanRow *rows = plan->rows + kernel->first_row;
    uint32_t low = 0, high = kernel->row_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (memcmp(&rows[middle].key, &key, sizeof key) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    while (high < kernel->row_count && memcmp(&rows[high].key, &key, sizeof key) == 0) {
        high++;
    }
    *count = high - low;
    return rows + low;
}

const PlanVerdict *plan_verdicts_on(const Plan *plan, const PlanKernel *kernel, uint32_t *count) {
    uint32_t index = (uint32_t)(kernel - plan->kernels), low = 0, high = plan->verdict_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (plan->verdicts[middle].kernel < index) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    while (high < plan->verdict_count && plan->verdicts[high].kernel == index) {
        high++;
    }
    *count = high - low;
    return *count ? plan->verdicts + low : NULL;
}

PlanCheck plan_check_of(const Plan *plan, const PlanRow *row) {
    size_t index = (size_t)(row - plan->rows);
    return index < plan->check_count ? plan->checks[index] : (PlanCheck){.sharing = plan->string_bytes - 1};
}

static int compare_rows(const void *one, const void *other) {
    uint32_t first = ((const PlanVariant *)one)->row, second = ((const PlanVariant *)other)->row;
    return (first > second) - (first < second);
}

const PlanVariant *plan_variant_of(const Plan *plan, const PlanRow *row) {
    if (!(row->flags & ROW_HAS_VARIANT) || !plan->variant_count) {
        return NULL;
    }
    PlanVariant wanted = {.row = (uint32_t)(row - plan->rows)};
    return bsearch(&wanted, plan->variants, plan->variant_count, sizeof wanted, compare_rows);
}
