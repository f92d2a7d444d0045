#include "serve/codes.h"

#include <string.h>

#include "common/table.h"
#include "serve/answers.h"
#include "serve/premises.h"
#include "tracking/settings.h"

// Beyond these, only the plan's own are remembered, so that memory stays level whatever the program builds.
enum { MAX_CODES = 8192, NAME_WORDS = 8, KEY_WORDS = 7 + NAME_WORDS };

static Table codes;

// Some programs make a kernel object for each launch, so only a long name is hashed.
static void describe(const Kernel *kernel, Handle device, uint64_t *words) {
    size_t length = strlen(kernel->name);
    if (kernel->build) {
        memcpy(words, &kernel->build->code, sizeof(Digest));
        memcpy(words + 2, &kernel->build->options_digest, sizeof(Digest));
    }
    words[4] = (uintptr_t)device;
    words[5] = kernel->argument_count;
    words[6] = length;
    if (length <= NAME_WORDS * sizeof *words) {
        memcpy(words + 7, kernel->name, length);
    } else {
        Digest name = digest_of(kernel->name, length);
        memcpy(words + 7, &name, sizeof name);
    }
}

// Returns false if the driver will not say.
static bool examine(const Plan *plan, Handle handle, const Kernel *kernel, Code *code) {
    if (!limits_read(handle, code->device, &code->limits)) {
        return false;
    }
    if (code->planned) {
        code->kinds = plan->strings + code->planned->kinds;
        Asker asker = {handle, code->device};
        MeetsPremise ask =
            settings.answers ? NULL : compiler_meets_premise; // `run` asks without holding the program up
        code->verdict = verdict_on(plan, code->planned, code->limits.device, ask, &asker);
    }
    if (kernel->build && (settings.answers || settings.learn)) {
        Text json = {0};
        code_as_json(code, kernel, &json);
        code->name = digest_of(text_string(&json), json.length);
        text_free(&json);
    }
    if (kernel->build && settings.answers && !code->verdict.found) {
        answer_read(code, kernel);
    }
    // Under `lwstune run` the summary says this instead.
    if (!settings.journal && !settings.learn && plan->row_count && !plan_has_device(plan, code->limits.device)) {
        warn_once(settings.plan, "its sizes were tuned for another device, so none is used there; tune on this one");
    }
    return true;
}

Code *code_of_kernel(const Plan *plan, Handle handle, Kernel *kernel, Handle device) {
    if (kernel->code && kernel->code->device == device) {
        return kernel->code;
    }
    uint64_t words[KEY_WORDS] = {0};
    describe(kernel, device, words);
    Key key = {words, KEY_WORDS};
    Code *code = table_find(&codes, key);
    if (code) {
        return kernel->code = code;
    }
    Code found = {.device = device};
    found.planned = look_up_kernel(plan, kernel, &found.unplanned);
    if (!found.planned && codes.count >= MAX_CODES) {
        return NULL;
    }
    unlock();
    bool is_known = examine(plan, handle, kernel, &found);
    lock();
    code = table_find(&codes, key);
    if (is_known && !code && (code = table_add(&codes, key, sizeof *code))) {
        *code = found;
        code->counter = counter_named(kernel->name, "");
        counter_tell(code->counter, "code", kernel->build ? &kernel->build->code : NULL, code->limits.device);
    }
    return kernel->code = code;
}
