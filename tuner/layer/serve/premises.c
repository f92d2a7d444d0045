#include "serve/premises.h"

#include <stdio.h>
#include <string.h>

#include "common/queries.h"
#include "common/table.h"
#include "tracking/settings.h"

static Table answers; // the names of the kernels that a build left, as a Text

// A premise is known by where it stands among the plan's strings.
static void write_questions(const Plan *plan, uint32_t options, Text *source) {
    Table asked = {0};
    text_add(source, "__kernel void lwstune_answers(__global int *unused) {}\n");
    for (const PlanVerdict *each = plan->verdicts; each < plan->verdicts + plan->verdict_count; each++) {
        Key key = {&(uint64_t){each->premise}, 1};
        const char *premise = plan->strings + each->premise;
        if (each->options == options && *premise && !table_find(&asked, key) && table_add(&asked, key, 0)) {
            text_format(source, "#if %s\n__kernel void met_%u_(__global int *unused) {}\n#endif\n", premise,
                        each->premise);
        }
    }
    table_clear(&asked);
}

static Text ask(const Plan *plan, uint32_t options, const Asker *asker) {
    Text source = {0}, names = {0};
    write_questions(plan, options, &source);
    Handle context = query_handle(driver.clGetKernelInfo, asker->kernel, CL_KERNEL_CONTEXT);
    Handle program = source.failed ? NULL : driver.clCreateProgramWithSource(context, 1, &source.data, NULL, NULL);
    if (program) {
        if (driver.clBuildProgram(program, 1, &asker->device, plan->strings + options, NULL, NULL) == CL_SUCCESS) {
            query_text(driver.clGetProgramInfo, program, CL_PROGRAM_KERNEL_NAMES, &names);
        }
        driver.clReleaseProgram(program);
    }
    text_free(&source);
    return names;
}

bool compiler_meets_premise(const Plan *plan, const PlanVerdict *verdict, void *asker) {
    Key key = {(uint64_t[]){(uintptr_t)plan, (uintptr_t)((Asker *)asker)->device, verdict->options}, 3};
    lock();
    Text *names = table_find(&answers, key);
    unlock();
    if (!names) {
        Text found = ask(plan, verdict->options, asker);
        lock();
        names = table_find(&answers, key);
        if (!names && (names = table_add(&answers, key, sizeof *names))) {
            *names = found;
            found = (Text){0};
        }
        unlock();
        text_free(&found);
    }
    char wanted[32];
    (void)snprintf(wanted, sizeof wanted, "met_%u_", verdict->premise);
    return names && strstr(text_string(names), wanted);
}
