#include "learn/detours.h"

#include "common/queries.h"
#include "common/table.h"
#include "learn/events.h"
#include "learn/gates.h"
#include "tracking/settings.h"

// What we hold for one of the program's queues.
typedef struct {
    Handle queue, program;
} Ours;

// One of the program's.
typedef struct Queue {
    struct Queue *next;
    Handle handle;
    atomic_long references;
    Ours ours;
    bool is_in_use;
} Queue;

static Table by_handle;
static Queue *queues;
// Some programs retain their queue for each launch, so the first few are found without the lock.
enum { FIRST_FEW = 4 };
static struct {
    _Atomic(Handle) handle;
    Queue *queue;
} first_few[FIRST_FEW];

// FIRST_FEW if it is not there.
static unsigned place_of(Handle handle) {
    unsigned place = 0;
    while (place < FIRST_FEW && first_few[place].handle != handle) {
        place++;
    }
    return place;
}

static Handle add(Handle handle) {
    lock();
    Queue *queue = handle ? table_find(&by_handle, HANDLE_KEY(handle)) : NULL;
    if (handle && !queue && (queue = table_add(&by_handle, HANDLE_KEY(handle), sizeof *queue))) {
        *queue = (Queue){.next = queues, .handle = handle};
        queues = queue;
        unsigned place = place_of(NULL);
        if (place < FIRST_FEW) {
            first_few[place].queue = queue;
            first_few[place].handle = handle;
        }
    }
    if (queue) {
        queue->references = 1;
    }
    unlock();
    return handle;
}

// Returns whether there was anything.
static bool release(Ours ours) {
    if (ours.program) {
        driver.clReleaseProgram(ours.program);
    }
    if (ours.queue) {
        driver.clReleaseCommandQueue(ours.queue);
    }
    return ours.program || ours.queue;
}

static void forget(Queue *queue) {
    lock();
    Queue **link = &queues;
    while (*link != queue) {
        link = &(*link)->next;
    }
    *link = queue->next;
    unsigned place = place_of(queue->handle);
    if (place < FIRST_FEW) {
        first_few[place].handle = NULL;
    }
    Ours ours = queue->ours;
    table_remove(&by_handle, HANDLE_KEY(queue->handle));
    unlock();
    release(ours);
}

static Queue *find_with_lock(Handle handle) {
    lock();
    Queue *queue = table_find(&by_handle, HANDLE_KEY(handle));
    unlock();
    return queue;
}

// The caller's reference keeps the entry alive.
HOT void detours_note_queue(Handle handle, int references_added) {
    unsigned place = handle ? place_of(handle) : FIRST_FEW;
    Queue *queue = place < FIRST_FEW ? first_few[place].queue : find_with_lock(handle);
    if (queue && atomic_fetch_add(&queue->references, references_added) == -references_added) {
        forget(queue);
    }
}

static Ours take_idle(void) {
    Ours ours = {0};
    lock();
    for (Queue *queue = queues; queue && !ours.queue && !ours.program; queue = queue->next) {
        if (!queue->is_in_use) {
            ours = queue->ours;
            queue->ours = (Ours){0};
        }
    }
    unlock();
    return ours;
}

void detours_release_idle(void) {
    while (release(take_idle())) {
    }
}

static cl_ulong properties_of(Handle queue) {
    cl_ulong properties = 0;
    driver.clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
    return properties;
}

// The closed gate keeps other users of this entry away.
static void find_queue(Detour *detour, bool theirs_profiles) {
    Handle theirs = detour->launch->queue;
    lock();
    Queue *entry = detour->entry = table_find(&by_handle, HANDLE_KEY(theirs));
    if (entry) {
        entry->is_in_use = true;
    }
    unlock();
    if (theirs_profiles) {
        return;
    }
    if (entry && !entry->ours.queue) {
        Handle context = query_handle(driver.clGetCommandQueueInfo, theirs, CL_QUEUE_CONTEXT);
        Handle device = query_handle(driver.clGetCommandQueueInfo, theirs, CL_QUEUE_DEVICE);
        entry->ours.queue = driver.clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL);
    }
    detour->queue = entry ? entry->ours.queue : NULL;
}

bool detour_begin(Detour *detour, const Launch *launch) {
    *detour = (Detour){.launch = launch, .queue = launch->queue};
    if (!gate_close(launch->queue)) {
        return false;
    }
    cl_ulong properties = properties_of(launch->queue);
    // Out of order, a marker may wait for more than the launch would: perhaps for what the program does only after it.
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE && user_events_are_pending()) {
        detour->queue = NULL;
    } else {
        find_queue(detour, properties & CL_QUEUE_PROFILING_ENABLE);
    }
    if (detour->queue &&
        !driver.clEnqueueMarkerWithWaitList(launch->queue, launch->wait_count, launch->wait_list, &detour->last)) {
        return true;
    }
    detour->last = NULL;
    detour_end(detour);
    return false;
}

bool detour_step(Detour *detour, cl_int status, const Handle *event) {
    if (status == CL_SUCCESS) {
        driver.clReleaseEvent(detour->last);
        detour->last = *event;
    }
    return status == CL_SUCCESS;
}

Handle *detour_program(const Detour *detour) {
    return detour->entry ? &detour->entry->ours.program : NULL;
}

// A flush may call the program back, so it comes when all is in place.
void detour_end(Detour *detour) {
    gate_open(detour->launch->queue);
    if (detour->last) {
        driver.clFlush(detour->launch->queue);
        driver.clFlush(detour->queue);
    }
    if (detour->entry) {
        lock();
        detour->entry->is_in_use = false;
        unlock();
    }
}

static Sending launch_directly(const Launch *launch, Handle *timed) {
    Launch watched = *launch;
    watched.event = timed;
    if (launch_enqueue(&watched) != CL_SUCCESS) {
        return REJECTED;
    }
    if (launch->event) {
        driver.clRetainEvent(*timed);
        *launch->event = *timed;
    }
    driver.clFlush(launch->queue);
    return SENT;
}

Sending detour_launch(const Launch *launch, Handle *timed) {
    if (properties_of(launch->queue) & CL_QUEUE_PROFILING_ENABLE) {
        return launch_directly(launch, timed);
    }
    Detour detour;
    if (!detour_begin(&detour, launch)) {
        return UNAVAILABLE;
    }
    Launch moved = *launch;
    moved.queue = detour.queue;
    moved.wait_count = 1;
    moved.wait_list = &detour.last;
    moved.event = timed;
    bool is_sent = detour_step(&detour, launch_enqueue(&moved), timed);
    bool is_tied = is_sent && !driver.clEnqueueMarkerWithWaitList(launch->queue, 1, timed, launch->event);
    detour_end(&detour);
    if (!is_sent) {
        driver.clReleaseEvent(detour.last);
        return REJECTED;
    }
    if (!is_tied) { // the driver is out of resources, and the launch cannot be taken back
        driver.clWaitForEvents(1, timed);
    }
    if (launch->event && is_tied) {
        event_disguise(*launch->event);
    } else if (launch->event) {
        driver.clRetainEvent(*launch->event = *timed);
    }
    return SENT;
}

void event_times(Handle event, cl_ulong *start, cl_ulong *end) {
    if (driver.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof *start, start, NULL) ||
        driver.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof *end, end, NULL) || *end < *start) {
        *start = *end = 0;
    }
}

static Handle create_queue(Handle context, Handle device, cl_ulong flags, Pointer error) {
    return add(driver.clCreateCommandQueue(context, device, flags, error));
}

static Handle create_queue_with(Handle context, Handle device, Input properties, Pointer error) {
    return add(driver.clCreateCommandQueueWithProperties(context, device, properties, error));
}

HOT static cl_int retain_queue(Handle queue) {
    detours_note_queue(queue, 1);
    return driver.clRetainCommandQueue(queue);
}

void detours_intercept(Dispatch *table) {
    INTERCEPT(table, clCreateCommandQueue, create_queue);
    INTERCEPT(table, clCreateCommandQueueWithProperties, create_queue_with);
    INTERCEPT(table, clRetainCommandQueue, retain_queue);
}
