#include "learn/check.h"

#include <stdlib.h>
#include <string.h>

#include "common/queries.h"
#include "learn/comparer.h"
#include "learn/noise.h"
#include "tracking/objects.h"

// An argument that is given scratch memory. Those that overlap form a group, and overlap there in the same way.
typedef struct Copy {
    cl_uint position;
    Handle real, scratch;
    Object object;
    struct Copy *group; // its first member
    Span whole;         // in the first member: what the group covers,
    Handle memory;      // its scratch memory,
    size_t bytes;       // and how much that is when it is read
    size_t pixel_bytes;
    char noise;    // its mark, or 0
    bool is_input; // it is never written, and has scratch memory only for its noise
} Copy;

struct Check {
    Finding problem; // AGREE if there was none in sending it
    unsigned runs, rejected;
    const char *noise;
    size_t bytes, written;
    bool is_large; // and of buffers only, so that the device may compare
    Comparer comparer;
    uint8_t *outputs;          // or else those of one run after another
    Text commands;             // the events of all that was sent
    size_t launches[MAX_RUNS]; // how many there were after each run's launch, or 0
    size_t count;
    Copy copies[];
};

enum { MOST_BYTES_IN_PIXEL = 16 };

static bool is_image(const Copy *copy) {
    return copy->object.signature.kind == IMAGE;
}

static void region_of(const Copy *image, size_t region[3]) {
    for (int axis = 0; axis < 3; axis++) {
        region[axis] = (size_t)greatest(image_extent(image->object.signature, axis), 1);
    }
}

static bool absorb(Span *whole, Span span) {
    if (whole->owner != span.owner || whole->start >= span.start + span.length ||
        span.start >= whole->start + whole->length) {
        return false;
    }
    size_t end = (size_t)greatest(whole->start + whole->length, span.start + span.length);
    whole->start = (size_t)least(whole->start, span.start);
    whole->length = end - whole->start;
    return true;
}

// Moves a written argument, and all that it overlaps with, from `waiting` to the check. False if it cannot be copied.
static bool add_group(Check *check, Copy *waiting, size_t count, Copy *written) {
    Copy *first = &check->copies[check->count++];
    *first = *written;
    first->group = first;
    first->whole = first->object.span;
    written->real = NULL;
    for (size_t before = 0; before != check->count;) {
        before = check->count;
        for (Copy *other = waiting; other < waiting + count; other++) {
            if (other->real && absorb(&first->whole, other->object.span)) {
                if ((is_image(first) || is_image(other)) && other->real != first->real) {
                    return false;
                }
                other->group = first;
                check->copies[check->count++] = *other;
                other->real = NULL;
            }
        }
    }
    check->bytes += first->whole.length;
    return true;
}

static char noise_for(const Check *check, cl_uint position) {
    return (char)(position < strlen(check->noise) && strchr("hfd", check->noise[position]) ? check->noise[position]
                                                                                           : 0);
}

Check *check_new(const Situation *situation, bool with_noise) {
    const Kernel *kernel = situation->kernel;
    Verdict verdict = situation->code->verdict;
    const char *access = verdict.plan->strings + verdict.found->access;
    size_t room = kernel->argument_count, count = 0;
    Check *check = strlen(access) == room ? calloc(1, sizeof *check + 2 * room * sizeof(Copy)) : NULL;
    if (!check) {
        return NULL;
    }
    Copy *waiting = check->copies + room;
    check->noise = with_noise ? noise_marks(situation) : "";
    for (cl_uint i = 0; i < room; i++) {
        Kind kind = situation->signatures[i].kind;
        Handle handle = argument_handle(&kernel->arguments[i]);
        if ((kind == BUFFER || kind == IMAGE) && access[i] != '-') {
            waiting[count++] = (Copy){.position = i,
                                      .real = handle,
                                      .object = *object_find(handle),
                                      .noise = noise_for(check, i),
                                      .is_input = !access_writes(access[i])};
        }
    }
    for (size_t turn = 0; turn < 2 * count; turn++) { // first those that are written, as a group is like its first
        Copy *each = &waiting[turn % count];
        if (each->real && (turn < count ? !each->is_input : each->noise) && !add_group(check, waiting, count, each)) {
            free(check);
            return NULL;
        }
    }
    bool has_image = false;
    for (const Copy *each = check->copies; each < check->copies + check->count; each++) {
        has_image |= is_image(each);
        check->written += each->group == each && !each->is_input ? each->whole.length : 0;
    }
    check->is_large = !has_image && comparer_repays(situation->code->limits.device, check->written);
    return check;
}

int64_t check_bytes(const Check *check) {
    return (int64_t)check->bytes;
}

int64_t check_copying_ns(const Check *check) {
    return (int64_t)check->bytes / (check->is_large ? 30 : 3);
}

static Handle image_like(Handle context, Copy *copy) {
    cl_image_format format = {0};
    cl_ulong flags = 0;
    size_t region[3];
    region_of(copy, region);
    driver.clGetImageInfo(copy->real, CL_IMAGE_FORMAT, sizeof format, &format, NULL);
    driver.clGetImageInfo(copy->real, CL_IMAGE_ELEMENT_SIZE, sizeof copy->pixel_bytes, &copy->pixel_bytes, NULL);
    driver.clGetMemObjectInfo(copy->real, CL_MEM_FLAGS, sizeof flags, &flags, NULL);
    if (copy->noise && format.image_channel_data_type == CL_HALF_FLOAT) {
        copy->noise = 'h';
    }
    copy->bytes = copy->pixel_bytes * region[0] * region[1] * region[2];
    cl_uint type = image_extent(copy->object.signature, 2) ? CL_MEM_OBJECT_IMAGE3D : CL_MEM_OBJECT_IMAGE2D;
    cl_image_desc shape = {
        .image_type = type, .image_width = region[0], .image_height = region[1], .image_depth = region[2]};
    flags &= CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;
    return copy->bytes ? driver.clCreateImage(context, flags, &format, &shape, NULL, NULL) : NULL;
}

static size_t offset_of(const Copy *copy) {
    return copy->object.span.start - copy->group->whole.start;
}

static bool make_scratch(Check *check, Handle context) {
    check->bytes = 0;
    for (Copy *copy = check->copies; copy < check->copies + check->count; copy++) {
        if (copy->group == copy) {
            copy->bytes = copy->whole.length;
            copy->memory = is_image(copy) ? image_like(context, copy)
                                          : driver.clCreateBuffer(context, CL_MEM_READ_WRITE, copy->bytes, NULL, NULL);
            copy->bytes = copy->is_input ? 0 : copy->bytes;
            check->bytes += copy->bytes;
        }
        Handle memory = copy->group->memory;
        cl_buffer_region region = {offset_of(copy), copy->object.span.length};
        copy->scratch = memory && region.origin
                            ? driver.clCreateSubBuffer(memory, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL)
                            : memory;
        if (!copy->scratch) {
            return false;
        }
    }
    return check->comparer.kernel || (check->outputs = malloc(check->runs * check->bytes + 1));
}

// A kernel object of our own, since other threads may be launching the program's.
static Handle kernel_on_scratch(const Check *check, const Kernel *kernel, const Run *run) {
    Handle ours = run->program ? driver.clCreateKernel(run->program, VARIANT_KERNEL, NULL)
                               : driver.clCreateKernel(kernel->program, kernel->name, NULL);
    bool is_set = ours && kernel_copy_arguments(kernel, ours);
    const char *kinds = kernel->code->kinds;
    for (cl_uint i = 0; is_set && kinds && i < kernel->argument_count; i++) {
        if (noise_for(check, i) && kinds[i] == KIND_SCALAR) {
            const void *value = noise_of(noise_for(check, i), i);
            is_set = value && driver.clSetKernelArg(ours, i, kernel->arguments[i].size, value) == CL_SUCCESS;
        }
    }
    for (const Copy *copy = check->copies; is_set && copy < check->copies + check->count; copy++) {
        is_set = driver.clSetKernelArg(ours, copy->position, sizeof(Handle), &copy->scratch) == CL_SUCCESS;
    }
    if (ours && !is_set) {
        driver.clReleaseKernel(ours);
    }
    return is_set ? ours : NULL;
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
    for (const Copy *copy = check->copies; is_sent && copy < check->copies + check->count; copy++) {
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
    for (const Copy *copy = check->copies; is_sent && copy < check->copies + check->count; copy++) {
        is_sent = !copy->noise || (copy->group->is_input && !is_first) || fill_with_noise(check, detour, copy);
    }
    return is_sent;
}

static bool read_out(Check *check, Detour *detour, uint8_t *output) {
    bool is_sent = true;
    for (const Copy *copy = check->copies; is_sent && copy < check->copies + check->count; output += copy++->bytes) {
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
    for (const Copy *copy = check->copies; is_sent && copy < check->copies + check->count; start += copy++->bytes) {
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
        Handle ours = copy_in(check, detour, i == 0) ? kernel_on_scratch(check, kernel, &runs[i]) : NULL;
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
        if (check->outputs ? !read_out(check, detour, check->outputs + i * check->bytes)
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
        comparer_begin(&check->comparer, detour, check->written);
    }
    check->problem = make_scratch(check, context) ? send_runs(check, detour, kernel, runs) : NO_COPIES;
}

static Finding compare(const Check *check) {
    if (!check->outputs) {
        return check->comparer.found.differs ? DISAGREE : check->comparer.found.is_varied ? AGREE : AGREE_ON_BLANK;
    }
    for (unsigned i = 1; i < check->runs; i++) {
        if (memcmp(check->outputs, check->outputs + i * check->bytes, check->bytes) != 0) {
            return DISAGREE;
        }
    }
    const uint8_t *output = check->outputs;
    for (const Copy *copy = check->copies; copy < check->copies + check->count; output += copy++->bytes) {
        size_t period = copy->bytes > MOST_BYTES_IN_PIXEL ? MOST_BYTES_IN_PIXEL : 1;
        if (copy->bytes && memcmp(output, output + period, copy->bytes - period) != 0) {
            return AGREE;
        }
    }
    return check->bytes ? AGREE_ON_BLANK : AGREE;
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
    for (const Copy *copy = check->copies + check->count; copy-- > check->copies;) {
        if (copy->scratch && copy->scratch != copy->group->memory) {
            driver.clReleaseMemObject(copy->scratch);
        }
        if (copy->memory) {
            driver.clReleaseMemObject(copy->memory);
        }
    }
    comparer_free(&check->comparer);
    free(check->outputs);
    free(check);
}
