#include "learn/check.h"

#include <stdlib.h>
#include <string.h>

#include "common/queries.h"
#include "learn/comparer.h"
#include "learn/noise.h"
#include "learn/scratch.h"

struct Check {
    Finding problem; // AGREE if there was none in sending it
    unsigned runs, rejected;
    Scratch *scratch;
    bool is_large; // and of buffers only, so that the device may compare
    Comparer comparer;
    uint8_t *outputs;          // or else those of one run after another
    Text commands;             // the events of all that was sent
    size_t launches[MAX_RUNS]; // how many there were after each run's launch, or 0
};

enum { MOST_BYTES_IN_PIXEL = 16 };

Check *check_new(const Situation *situation, bool with_noise) {
    Check *check = calloc(1, sizeof *check);
    Scratch *scratch = check ? scratch_plan(situation, with_noise) : NULL;
    if (!scratch) {
        free(check);
        return NULL;
    }
    check->scratch = scratch;
    check->is_large = !scratch->has_image && comparer_repays(situation->code->limits.device, scratch->written);
    return check;
}

int64_t check_bytes(const Check *check) {
    return (int64_t)check->scratch->bytes;
}

int64_t check_copying_ns(const Check *check) {
    return (int64_t)check->scratch->bytes / (check->is_large ? 30 : 3);
}

static size_t command_count(const Check *check) {
    return check->commands.length / sizeof(Handle);
}

static Handle command_at(const Check *check, size_t index) {
    return ((const Handle *)(const void *)check->commands.data)[index];
}

static bool step(Check *check, Detour *detour, cl_int status, const Handle *event) {
    if (!detour_step(detour, status, event)) {
        return false;
    }
    text_append(&check->commands, event, sizeof *event);
    return !check->commands.failed && driver.clRetainEvent(*event) == CL_SUCCESS;
}

static bool fill_image(Check *check, Detour *detour, const Copy *copy, const void *noise) {
    size_t whole[3];
    region_of(copy, whole);
    size_t rows = NOISE_BYTES / (whole[0] * copy->group->pixel_bytes);
    bool is_sent = rows;
    for (size_t z = 0; is_sent && z < whole[2]; z++) {
        for (size_t y = 0; is_sent && y < whole[1]; y += rows) {
            Handle done = NULL;
            size_t origin[3] = {0, y, z}, region[3] = {whole[0], (size_t)least(rows, whole[1] - y), 1};
            cl_int status = driver.clEnqueueWriteImage(detour->queue, copy->group->memory, CL_FALSE, origin, region, 0,
                                                       0, noise, 1, &detour->last, &done);
            is_sent = step(check, detour, status, &done);
        }
    }
    return is_sent;
}

static bool fill_with_noise(Check *check, Detour *detour, const Copy *copy) {
    const void *noise = noise_of(copy->noise, copy->position);
    if (!noise || is_image(copy)) {
        return noise && fill_image(check, detour, copy, noise);
    }
    bool is_sent = true;
    for (size_t at = 0, length = copy->object.span.length; is_sent && at < length; at += NOISE_BYTES) {
        Handle done = NULL;
        size_t bytes = (size_t)least(NOISE_BYTES, length - at);
        cl_int status = driver.clEnqueueWriteBuffer(detour->queue, copy->group->memory, CL_FALSE, offset_of(copy) + at,
                                                    bytes, noise, 1, &detour->last, &done);
        is_sent = step(check, detour, status, &done);
    }
    return is_sent;
}

static bool copy_in(Check *check, Detour *detour, bool is_first) {
    bool is_sent = true;
    for (const Copy *copy = check->scratch->copies; is_sent && copy < check->scratch->copies + check->scratch->count;
         copy++) {
        if (copy->noise || (copy->group->is_input && !is_first)) {
            continue;
        }
        Handle queue = detour->queue, to = copy->group->memory, done = NULL;
        size_t origin[3] = {0}, region[3];
        region_of(copy, region);
        cl_int status = is_image(copy) ? driver.clEnqueueCopyImage(queue, copy->real, to, origin, origin, region, 1,
                                                                   &detour->last, &done)
                                       : driver.clEnqueueCopyBuffer(queue, copy->real, to, 0, offset_of(copy),
                                                                    copy->object.span.length, 1, &detour->last, &done);
        is_sent = step(check, detour, status, &done);
    }
    for (const Copy *copy = check->scratch->copies; is_sent && copy < check->scratch->copies + check->scratch->count;
         copy++) {
        is_sent = !copy->noise || (copy->group->is_input && !is_first) || fill_with_noise(check, detour, copy);
    }
    return is_sent;
}

static bool read_out(Check *check, Detour *detour, uint8_t *output) {
    bool is_sent = true;
    for (const Copy *copy = check->scratch->copies; is_sent && copy < check->scratch->copies + check->scratch->count;
         output += copy++->bytes) {
        Handle queue = detour->queue, done = NULL;
        size_t origin[3] = {0}, region[3];
        region_of(copy, region);
        if (copy->bytes) {
            cl_int status = is_image(copy) ? driver.clEnqueueReadImage(queue, copy->memory, CL_FALSE, origin, region, 0,
                                                                       0, output, 1, &detour->last, &done)
                                           : driver.clEnqueueReadBuffer(queue, copy->memory, CL_FALSE, 0, copy->bytes,
                                                                        output, 1, &detour->last, &done);
            is_sent = step(check, detour, status, &done);
        }
    }
    return is_sent;
}

static bool compare_on_device(Check *check, Detour *detour, unsigned run) {
    bool is_sent = true;
    size_t start = 0;
    Handle done = NULL;
    for (const Copy *copy = check->scratch->copies; is_sent && copy < check->scratch->copies + check->scratch->count;
         start += copy++->bytes) {
        if (copy->bytes) {
            cl_int status = comparer_add(&check->comparer, detour, copy->memory, start, copy->bytes, run == 0, &done);
            is_sent = step(check, detour, status, &done);
        }
    }
    return is_sent &&
           (run + 1 < check->runs || step(check, detour, comparer_read(&check->comparer, detour, &done), &done));
}

// Each bit of `piece` chooses a half along one axis. False if that half is empty.
static bool find_piece(const Launch *launch, Run run, unsigned piece, size_t *offset, size_t *global) {
    for (cl_uint axis = 0; axis < launch->dimensions; axis++) {
        size_t extent = run.program ? run.global.axes[axis] : launch->global[axis], step = run.variant.local.axes[axis];
        size_t half = run.is_reversed && step ? extent / step / 2 * step : 0;
        bool is_upper = piece >> axis & 1;
        offset[axis] = (launch->offset ? launch->offset[axis] : 0) + (is_upper ? half : 0);
        global[axis] = is_upper ? extent - half : half;
        if (!global[axis]) {
            return false;
        }
    }
    return true;
}

static bool launch_run(Check *check, Detour *detour, Handle kernel, Run run) {
    cl_uint dimensions = detour->launch->dimensions;
    bool is_sent = true;
    for (unsigned piece = 1U << dimensions; is_sent && piece--;) {
        size_t offset[3], global[3];
        Handle done = NULL;
        const size_t *local = run.variant.local.axes[0] ? run.variant.local.axes : NULL;
        Launch launch = {detour->queue, kernel, dimensions, offset, global, local, 1, &detour->last, &done, NULL};
        if (find_piece(detour->launch, run, piece, offset, global)) {
            is_sent = step(check, detour, launch_enqueue(&launch), &done);
        }
    }
    return is_sent;
}

static Finding send_runs(Check *check, Detour *detour, const Kernel *kernel, const Run *runs) {
    Handle begun = NULL;
    if (!step(check, detour, driver.clEnqueueMarkerWithWaitList(detour->queue, 1, &detour->last, &begun), &begun)) {
        return FAILED;
    }
    for (unsigned i = 0; i < check->runs; i++) {
        Handle ours = copy_in(check, detour, i == 0) ? scratch_kernel(check->scratch, kernel, runs[i].program) : NULL;
        if (!ours) {
            return NO_COPIES;
        }
        bool is_launched = launch_run(check, detour, ours, runs[i]);
        driver.clReleaseKernel(ours);
        if (!is_launched) {
            check->rejected = i;
            return RUN_REJECTED;
        }
        check->launches[i] = runs[i].is_reversed ? 0 : command_count(check);
        if (check->outputs ? !read_out(check, detour, check->outputs + i * check->scratch->written)
                           : !compare_on_device(check, detour, i)) {
            return NO_COPIES;
        }
    }
    return AGREE;
}

void check_send(Check *check, Detour *detour, const Kernel *kernel, const Run *runs, unsigned count) {
    check->runs = count;
    Handle context = query_handle(driver.clGetCommandQueueInfo, detour->queue, CL_QUEUE_CONTEXT);
    if (check->is_large) {
        comparer_begin(&check->comparer, detour, check->scratch->written);
    }
    bool has_room = scratch_make(check->scratch, context) &&
                    (check->comparer.kernel || (check->outputs = malloc(count * check->scratch->written + 1)));
    check->problem = has_room ? send_runs(check, detour, kernel, runs) : NO_COPIES;
}

static Finding compare(const Check *check) {
    if (!check->outputs) {
        return check->comparer.found.differs ? DISAGREE : check->comparer.found.is_varied ? AGREE : AGREE_ON_BLANK;
    }
    for (unsigned i = 1; i < check->runs; i++) {
        if (memcmp(check->outputs, check->outputs + i * check->scratch->written, check->scratch->written) != 0) {
            return DISAGREE;
        }
    }
    const uint8_t *output = check->outputs;
    for (const Copy *copy = check->scratch->copies; copy < check->scratch->copies + check->scratch->count;
         output += copy++->bytes) {
        size_t period = copy->bytes > MOST_BYTES_IN_PIXEL ? MOST_BYTES_IN_PIXEL : 1;
        if (copy->bytes && memcmp(output, output + period, copy->bytes - period) != 0) {
            return AGREE;
        }
    }
    return check->scratch->written ? AGREE_ON_BLANK : AGREE;
}

CheckResult check_result(const Check *check, bool has_failed) {
    CheckResult result = {.finding = has_failed ? FAILED : check->problem, .rejected = check->rejected};
    if (result.finding != AGREE) {
        return result;
    }
    result.finding = compare(check);
    cl_ulong start = 0, end = 0, began = 0;
    event_times(command_at(check, 0), &start, &began);
    for (size_t index = 1; index < command_count(check); index++) {
        event_times(command_at(check, index), &start, &end);
        result.busy_ns += (int64_t)(end - start);
        for (unsigned run = 0; run < check->runs; run++) {
            result.run_ns[run] = check->launches[run] == index + 1 ? (float)(end - start) : result.run_ns[run];
        }
    }
    result.idle_ns = began && end > began + (cl_ulong)result.busy_ns ? (int64_t)(end - began) - result.busy_ns : 0;
    return result;
}

void check_free(Check *check) {
    for (size_t index = 0; index < command_count(check); index++) {
        driver.clReleaseEvent(command_at(check, index));
    }
    text_free(&check->commands);
    scratch_free(check->scratch);
    comparer_free(&check->comparer);
    free(check->outputs);
    free(check);
}
