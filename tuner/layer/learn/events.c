#include "learn/events.h"

#include <stdatomic.h>

#include "common/table.h"
#include "tracking/settings.h"

static Table disguised; // the program's references to each
static atomic_size_t count;
static atomic_long pending;

void event_disguise(Handle marker) {
    lock();
    long *references = table_add(&disguised, HANDLE_KEY(marker), sizeof *references);
    if (references) {
        *references = 1;
    }
    count = disguised.count;
    unlock();
}

static bool count_reference(Handle event, int change) {
    if (!count) {
        return false;
    }
    lock();
    long *references = table_find(&disguised, HANDLE_KEY(event));
    bool is_disguised = references;
    if (references && (*references += change) == 0) {
        table_remove(&disguised, HANDLE_KEY(event));
        count = disguised.count;
    }
    unlock();
    return is_disguised;
}

void event_correct_answer(Handle event, cl_uint name, Pointer value) {
    if (name == CL_EVENT_COMMAND_TYPE && value && count_reference(event, 0)) {
        *(cl_uint *)value = CL_COMMAND_NDRANGE_KERNEL;
    }
}

static cl_int retain_event(Handle event) {
    count_reference(event, 1);
    return driver.clRetainEvent(event);
}

static cl_int release_event(Handle event) {
    count_reference(event, -1);
    return driver.clReleaseEvent(event);
}

static Handle create_user_event(Handle context, Pointer error) {
    Handle event = driver.clCreateUserEvent(context, error);
    pending += event != NULL;
    return event;
}

static cl_int set_user_event(Handle event, cl_int to) {
    cl_int status = driver.clSetUserEventStatus(event, to);
    pending -= status == CL_SUCCESS;
    return status;
}

bool user_events_are_pending(void) {
    return pending > 0;
}

void events_intercept(Dispatch *table) {
    INTERCEPT(table, clCreateUserEvent, create_user_event);
    INTERCEPT(table, clSetUserEventStatus, set_user_event);
    INTERCEPT(table, clRetainEvent, retain_event);
    INTERCEPT(table, clReleaseEvent, release_event);
}
