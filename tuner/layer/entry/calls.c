#include "entry/calls.h"

#include "learn/gates.h"
#include "learn/learning.h"
#include "learn/repeats.h"
#include "record/pending.h"
#include "record/queues.h"
#include "record/recording.h"
#include "serve/serving.h"
#include "serve/variants.h"
#include "tracking/counts.h"
#include "tracking/objects.h"
#include "tracking/programs.h"
#include "tracking/settings.h"

static cl_int (*pass_on)(const Launch *); // to the driver, by way of a plan or of learning

static cl_int enqueue(Handle queue, Handle kernel, cl_uint dimensions, Input offset, Input global, Input local,
                      cl_uint wait_count, Input wait_list, Pointer event) {
    Launch launch = {queue, kernel, dimensions, offset, global, local, wait_count, wait_list, event, NULL};
    return settings.recording ? record_launch(&launch, pass_on) : pass_on(&launch);
}

static __typeof__(enqueue) *enqueue_in_gate;

HOT static cl_int enqueue_or_pass(Handle queue, Handle kernel, cl_uint dimensions, Input offset, Input global,
                                  Input local, cl_uint wait_count, Input wait_list, Pointer event) {
    return repeat_or(enqueue_in_gate, queue, kernel, dimensions, offset, global, local, wait_count, wait_list, event);
}

// A task has no local size to choose. It is only counted.
static cl_int enqueue_task(Handle queue, Handle handle, cl_uint wait_count, Input wait_list, Pointer event) {
    const Kernel *kernel = kernel_find(handle);
    cl_int status = driver.clEnqueueTask(queue, handle, wait_count, wait_list, event);
    if (kernel && status == CL_SUCCESS) {
        lock();
        counter_add(counter_named(kernel->name, "it is a task of one work-item, with no size to tune"), LAUNCHES, 1);
        unlock();
    }
    return status;
}

void choose_calls(Dispatch *table) {
    settings_read();
    bool counting = settings.journal && counts_open();
    bool serving = (settings.plan || settings.learn || settings.answers) && serving_start();
    if (settings.recording ? !counting : !serving) {
        return;
    }
    bool learning = serving && settings.learn && learning_start(table);
    pass_on = learning ? learn_launch : settings.recording ? launch_enqueue : serve_launch;
    programs_intercept(table, variants_forget);
    kernels_intercept(table, learning ? learn_of_kernel : NULL);
    objects_intercept(table);
    INTERCEPT(table, clEnqueueNDRangeKernel, enqueue);
    if (counting) {
        INTERCEPT(table, clEnqueueTask, enqueue_task);
    }
    if (settings.recording) {
        queues_intercept(table);
        pending_intercept(table);
    }
    if (learning) {
        gates_intercept(table);
        enqueue_in_gate = table->clEnqueueNDRangeKernel;
        INTERCEPT(table, clEnqueueNDRangeKernel, enqueue_or_pass);
    }
}
