#include "serve/answers.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/files.h"
#include "tracking/settings.h"

enum { MAX_ANSWER_BYTES = 4 << 20 };
static const int64_t POLL_NS = MILLISECONDS(5), PATIENCE_NS = MILLISECONDS(2000);

static const Code *asked_last;

void answer_read(Code *code, const Kernel *kernel) {
    Text path = {0}, bytes = {0};
    text_format(&path, "%s/", settings.answers);
    text_add_hex(&path, &code->name, sizeof code->name);
    Plan *plan = !path.failed && read_file(path.data, MAX_ANSWER_BYTES, &bytes) ? malloc(sizeof *plan) : NULL;
    const PlanKernel *judged =
        plan && !plan_parse(plan, bytes.data, bytes.length) ? look_up_kernel(plan, kernel, &(Outcome){0}) : NULL;
    Verdict verdict = judged ? verdict_on(plan, judged, code->limits.device, NULL, NULL) : (Verdict){0};
    if (verdict.found) {
        code->verdict = verdict;
        code->kinds = code->kinds || !is_blind(verdict) ? code->kinds : plan->strings + judged->kinds;
    } else {
        free(plan);
        text_free(&bytes);
    }
    text_free(&path);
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

bool answers_are_awaited(void) {
    return asked_last && !asked_last->verdict.found && now_ns() - asked_last->asked_at_ns < PATIENCE_NS;
}
