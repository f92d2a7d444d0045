#include "serve/answers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/files.h"
#include "tracking/settings.h"

enum { MAX_ANSWER_BYTES = 16 << 20 };
static const int64_t POLL_NS = MILLISECONDS(5), PATIENCE_NS = MILLISECONDS(2000);

static const Code *asked_last;

static Text path_of(Digest name) {
    Text path = {0};
    text_format(&path, "%s/", settings.answers);
    text_add_hex(&path, &name, sizeof name);
    return path;
}

Plan *answer_named(Digest name) {
    Text path = path_of(name), bytes = {0};
    bool is_read = !path.failed && read_file(path.data, MAX_ANSWER_BYTES, &bytes);
    Plan *plan = is_read ? malloc(sizeof *plan + bytes.length) : NULL;
    if (plan && plan_parse(plan, memcpy(plan + 1, bytes.data, bytes.length), bytes.length)) {
        free(plan);
        plan = NULL;
    }
    text_free(&bytes);
    text_free(&path);
    return plan;
}

void answer_read(Code *code, const Kernel *kernel) {
    Plan *plan = answer_named(code->name);
    const PlanKernel *judged = plan ? look_up_kernel(plan, kernel, &(Outcome){0}) : NULL;
    Verdict verdict = judged ? verdict_on(plan, judged, code->limits.device, NULL, NULL) : (Verdict){0};
    if (verdict.found) {
        code->verdict = (Verdict){plan, verdict.found}; // which keeps it for good
        code->kinds = code->kinds || !may_have_variants(verdict) ? code->kinds : plan->strings + judged->kinds;
    } else {
        free(plan);
    }
}

void order_place(Digest name, const Device *device, uint64_t launch_ns, Text *members) {
    Text path = {0}, json = {0};
    text_format(&path, "%s/orders/%02d", settings.journal, __builtin_clzll(launch_ns | 1));
    text_add_hex(&path, &name, sizeof name);
    text_format(&json, "{\"gpu_bytes\":%" PRIu64 ",%s}", device->is_cpu ? 0 : (uint64_t)device->memory_bytes,
                text_string(members));
    if (!path.failed && !json.failed && !members->failed) {
        write_file(path.data, json.data, json.length);
    }
    text_free(&path);
    text_free(&json);
    text_free(members);
}

void answer_ask(Code *code, const Kernel *kernel, bool recurs) {
    if (!settings.answers) {
        return;
    }
    code->is_asked = true;
    code->is_urgent = recurs;
    code->polled_at_ns = code->asked_at_ns = now_ns();
    asked_last = code;
    Text path = {0}, json = {0};
    text_format(&path, "%s/questions/%d", settings.journal, !recurs);
    text_add_hex(&path, &code->name, sizeof code->name);
    text_add(&json, "{");
    code_as_json(code, kernel, &json);
    text_format(&json, ",\"arguments\":%u}", kernel->argument_count);
    if (!path.failed && !json.failed && build_save_source(kernel->build, settings.journal)) {
        write_file(path.data, json.data, json.length);
    }
    text_free(&path);
    text_free(&json);
}

// Ever more seldom, since `run` may have gone.
void answer_poll(Code *code, const Kernel *kernel) {
    int64_t now = now_ns();
    if (now - code->polled_at_ns > POLL_NS + (now - code->asked_at_ns) / 64) {
        code->polled_at_ns = now;
        answer_read(code, kernel);
    }
}

// The kernel that was asked about may never be launched again, to read its answer.
bool answers_are_awaited(void) {
    static int64_t looked_at_ns;
    int64_t now = now_ns();
    if (!asked_last || asked_last->verdict.found || now - asked_last->asked_at_ns > PATIENCE_NS) {
        return false;
    }
    if (now - looked_at_ns > POLL_NS) {
        looked_at_ns = now;
        Text path = path_of(asked_last->name);
        asked_last = !path.failed && is_file(path.data) ? NULL : asked_last;
        text_free(&path);
    }
    return asked_last;
}
