#include "record/pending.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "tracking/settings.h"

enum { MIN_SWEEP = 256, EXIT_WAIT_MS = 500 };

typedef struct Entry {
    Pending launch;
    struct Entry *next;
} Entry;

static Entry *first;
static Entry **last = &first;
static size_t count;
static size_t next_sweep = MIN_SWEEP; // doubles, so that a long queue is not searched at every launch

static void append(Entry *entry) {
    lock();
    entry->next = NULL;
    *last = entry;
    last = &entry->next;
    count++;
    unlock();
}

static uint64_t duration_of(Handle event) {
    cl_ulong start = 0, end = 0;
    cl_int failed = driver.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
    failed |= driver.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
    return failed || end < start ? 0 : end - start;
}

// Returns false if the launch has to stay on the list.
static bool settle(const Pending *launch, bool may_wait) {
    cl_int status = CL_INVALID_VALUE;
    driver.clGetEventInfo(launch->event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
    if (status > CL_COMPLETE || (launch->sample && !may_wait)) {
        return false;
    }
    if (status == CL_COMPLETE) {
        uint64_t nanoseconds = duration_of(launch->event);
        counter_add(launch->counter, TIMED_LAUNCHES, nanoseconds && !launch->was_changed);
        counter_add(launch->counter, NANOSECONDS, launch->was_changed ? 0 : nanoseconds);
        if (launch->sample) {
            sample_save(launch->sample, launch->counter_number, nanoseconds);
        }
    }
    sample_free(launch->sample);
    driver.clReleaseEvent(launch->event);
    return true;
}

static void forget_all(void) {
    first = NULL;
    last = &first;
    count = 0;
}

// Returns how many are left.
static size_t sweep(bool may_wait) {
    lock();
    Entry *entry = first;
    forget_all();
    unlock();
    for (Entry *next; entry; entry = next) {
        next = entry->next;
        if (settle(&entry->launch, may_wait)) {
            free(entry);
        } else {
            append(entry);
        }
    }
    lock();
    size_t left = count;
    next_sweep = 2 * left + MIN_SWEEP;
    unlock();
    return left;
}

static void sweep_at_exit(void) {
    for (int waited = 0; sweep(true) && waited < EXIT_WAIT_MS; waited += 10) {
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    }
}

// Registered late, so that it runs before the driver's own exit handlers.
static void register_handlers(void) {
    (void)atexit(sweep_at_exit);
    pthread_atfork(NULL, NULL, forget_all); // a child must not touch its parent's events
}

void pending_add(Pending launch) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_handlers);
    Entry *entry = malloc(sizeof *entry);
    if (!entry) {
        sample_free(launch.sample);
        driver.clReleaseEvent(launch.event);
        return;
    }
    entry->launch = launch;
    append(entry);
    lock();
    bool due = count >= next_sweep;
    unlock();
    // A launch may come from one of the driver's callbacks, where waiting is not allowed; so only if need be.
    bool pressing = launch.sample && samples_are_pressing();
    if (due || pressing) {
        sweep(pressing);
    }
}

static cl_int after_waiting(cl_uint blocking, cl_int status) {
    if (blocking) {
        sweep(true);
    }
    return status;
}

static cl_int finish(Handle queue) {
    return after_waiting(true, driver.clFinish(queue));
}

static cl_int wait_for_events(cl_uint event_count, Input events) {
    return after_waiting(true, driver.clWaitForEvents(event_count, events));
}

static cl_int read_buffer(Handle queue, Handle buffer, cl_uint blocking, size_t offset, size_t size, Pointer host,
                          cl_uint wait_count, Input waits, Pointer event) {
    cl_int status = driver.clEnqueueReadBuffer(queue, buffer, blocking, offset, size, host, wait_count, waits, event);
    return after_waiting(blocking, status);
}

static cl_int read_rectangle(Handle queue, Handle buffer, cl_uint blocking, Input origin, Input host_origin,
                             Input region, size_t row_pitch, size_t slice_pitch, size_t host_row_pitch,
                             size_t host_slice_pitch, Pointer host, cl_uint wait_count, Input waits, Pointer event) {
    cl_int status =
        driver.clEnqueueReadBufferRect(queue, buffer, blocking, origin, host_origin, region, row_pitch, slice_pitch,
                                       host_row_pitch, host_slice_pitch, host, wait_count, waits, event);
    return after_waiting(blocking, status);
}

static cl_int read_image(Handle queue, Handle image, cl_uint blocking, Input origin, Input region, size_t row_pitch,
                         size_t slice_pitch, Pointer host, cl_uint wait_count, Input waits, Pointer event) {
    cl_int status = driver.clEnqueueReadImage(queue, image, blocking, origin, region, row_pitch, slice_pitch, host,
                                              wait_count, waits, event);
    return after_waiting(blocking, status);
}

static Pointer map_buffer(Handle queue, Handle buffer, cl_uint blocking, cl_ulong flags, size_t offset, size_t size,
                          cl_uint wait_count, Input waits, Pointer event, Pointer error) {
    Pointer host =
        driver.clEnqueueMapBuffer(queue, buffer, blocking, flags, offset, size, wait_count, waits, event, error);
    after_waiting(blocking, CL_SUCCESS);
    return host;
}

void pending_intercept(Dispatch *table) {
    INTERCEPT(table, clFinish, finish);
    INTERCEPT(table, clWaitForEvents, wait_for_events);
    INTERCEPT(table, clEnqueueReadBuffer, read_buffer);
    INTERCEPT(table, clEnqueueReadBufferRect, read_rectangle);
    INTERCEPT(table, clEnqueueReadImage, read_image);
    INTERCEPT(table, clEnqueueMapBuffer, map_buffer);
}
