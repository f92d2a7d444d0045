#include "agent/launches.h"

#include <limits.h>

#include "agent/devices.h"
#include "agent/objects.h"
#include "agent/progress.h"

enum { LONGEST_BATCH = 256 };

typedef struct {
    Handle event;
    int trial;
    cl_int status;
} Timed;

int64_t message_start_ns;
static Timed batch[LONGEST_BATCH];
static size_t batch_length;
static int64_t batch_start_ns;

// With a trial, which may be SETTING_UP, the launch joins the batch, and a refusal is part of the batch's answer.
cl_int launch(const Command *command, Text *answer) {
    (void)answer;
    Handle kernel = find_handle(command->words[0], KERNEL);
    size_t trial_plus_2 = command->words[1], dimensions = command->words[2];
    const size_t *global = &command->words[3], *local = &command->words[6], *offset = &command->words[9];
    if (!kernel || dimensions < 1 || dimensions > 3 || trial_plus_2 > INT_MAX || batch_length == LONGEST_BATCH) {
        return MALFORMED;
    }
    Timed *timed = trial_plus_2 ? &batch[batch_length++] : NULL;
    if (timed) {
        *timed = (Timed){.trial = (int)trial_plus_2 - 2};
    }
    if (timed == batch) {
        mark(timed->trial);
        batch_start_ns = now_ns();
    }
    offset = offset[0] || offset[1] || offset[2] ? offset : NULL;
    cl_int status = driver.clEnqueueNDRangeKernel(opened.queue, kernel, (cl_uint)dimensions, offset, global,
                                                  local[0] ? local : NULL, 0, NULL, timed ? &timed->event : NULL);
    if (timed) {
        timed->status = status;
    }
    return timed ? CL_SUCCESS : status;
}

static cl_int wait_in_turn(void) {
    cl_int status = CL_SUCCESS;
    for (size_t i = 0; i < batch_length && !status; i++) {
        if (!batch[i].status) {
            mark(batch[i].trial);
            status = driver.clWaitForEvents(1, &batch[i].event);
        }
    }
    return status;
}

// The answer is the time that the launches took to enqueue and to end, and for each its status, start and end.
cl_int await_batch(const Command *command, Text *answer) {
    bool all_at_once = command->words[0];
    int64_t stop_after_ns = MICROSECONDS((uint32_t)command->words[1]), enqueued_ns = now_ns();
    cl_int status = all_at_once ? driver.clFinish(opened.queue) : wait_in_turn();
    int64_t ended_ns = now_ns(), walls[] = {enqueued_ns - batch_start_ns, ended_ns - batch_start_ns};
    text_append(answer, walls, sizeof walls);
    for (size_t i = 0; i < batch_length; i++) {
        int64_t times[3] = {batch[i].status};
        Handle event = batch[i].status ? NULL : batch[i].event;
        if (event && (driver.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, 8, &times[1], NULL) ||
                      driver.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, 8, &times[2], NULL))) {
            times[1] = times[2] = -1;
        }
        if (event) {
            driver.clReleaseEvent(event);
        }
        text_append(answer, times, sizeof times);
    }
    batch_length = 0;
    if (status) {
        return status; // the mark stays, as that trial is to blame
    }
    mark(SETTING_UP);
    return stop_after_ns && ended_ns - message_start_ns > stop_after_ns ? SKIP_THE_REST : CL_SUCCESS;
}

cl_int finish_queue(const Command *command, Text *answer) {
    (void)command, (void)answer;
    return driver.clFinish(opened.queue);
}
