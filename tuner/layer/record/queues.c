#include "record/queues.h"

#include <string.h>

#include "common/queries.h"
#include "common/table.h"
#include "tracking/settings.h"

enum { MAX_PROPERTIES = 32 };

typedef struct {
    size_t length; // with the closing 0; none for a queue made without a list
    cl_ulong items[MAX_PROPERTIES];
} Properties;

// What the program asked for, by the queues that we changed. An event may outlive its queue, so an entry stays
// until its handle is reused.
static Table changed;

static Handle note(Handle queue, const Properties *asked) {
    lock();
    table_remove(&changed, HANDLE_KEY(queue));
    Properties *entry = queue && asked ? table_add(&changed, HANDLE_KEY(queue), sizeof *entry) : NULL;
    if (entry) {
        *entry = *asked;
    }
    unlock();
    return queue;
}

static bool was_changed(Handle queue, Properties *asked) {
    lock();
    const Properties *entry = table_find(&changed, HANDLE_KEY(queue));
    if (entry) {
        *asked = *entry;
    }
    unlock();
    return entry;
}

static Handle create_queue(Handle context, Handle device, cl_ulong flags, Pointer error) {
    if (!(flags & CL_QUEUE_PROFILING_ENABLE)) {
        Handle queue = driver.clCreateCommandQueue(context, device, flags | CL_QUEUE_PROFILING_ENABLE, error);
        if (queue) {
            return note(queue, &(Properties){0});
        }
    }
    return note(driver.clCreateCommandQueue(context, device, flags, error), NULL);
}

// Returns false if the list is too long, already profiles, or is for a queue on the device.
static bool add_profiling(const cl_ulong *given, Properties *asked, Properties *profiled) {
    size_t end = 0;
    while (given && given[end]) {
        end += 2;
    }
    if (end + 3 > MAX_PROPERTIES) {
        return false;
    }
    if (given) {
        asked->length = end + 1;
        memcpy(asked->items, given, end * sizeof *given);
    }
    *profiled = *asked;
    size_t at = 0;
    while (at < end && profiled->items[at] != CL_QUEUE_PROPERTIES) {
        at += 2;
    }
    cl_ulong flags = profiled->items[at + 1];
    profiled->items[at] = CL_QUEUE_PROPERTIES;
    profiled->items[at + 1] = flags | CL_QUEUE_PROFILING_ENABLE;
    return !(flags & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE));
}

static Handle create_queue_with(Handle context, Handle device, Input properties, Pointer error) {
    Properties asked = {0}, profiled;
    if (add_profiling(properties, &asked, &profiled)) {
        Handle queue = driver.clCreateCommandQueueWithProperties(context, device, profiled.items, error);
        if (queue) {
            return note(queue, &asked);
        }
    }
    return note(driver.clCreateCommandQueueWithProperties(context, device, properties, error), NULL);
}

static cl_int give_properties(const Properties *asked, size_t size, Pointer value, size_t *size_out) {
    size_t needed = asked->length * sizeof *asked->items;
    if (value && size < needed) {
        return CL_INVALID_VALUE;
    }
    if (value) {
        memcpy(value, asked->items, needed);
    }
    if (size_out) {
        *size_out = needed;
    }
    return CL_SUCCESS;
}

static cl_int get_queue_info(Handle queue, cl_uint name, size_t size, Pointer value, Pointer size_out) {
    Properties asked;
    if (name == CL_QUEUE_PROPERTIES_ARRAY && was_changed(queue, &asked) &&
        driver.clGetCommandQueueInfo(queue, name, 0, NULL, &(size_t){0}) == CL_SUCCESS) {
        return give_properties(&asked, size, value, size_out);
    }
    cl_int status = driver.clGetCommandQueueInfo(queue, name, size, value, size_out);
    if (status == CL_SUCCESS && name == CL_QUEUE_PROPERTIES && value && was_changed(queue, &asked)) {
        *(cl_ulong *)value &= ~(cl_ulong)CL_QUEUE_PROFILING_ENABLE;
    }
    return status;
}

static cl_int get_profiling_info(Handle event, cl_uint name, size_t size, Pointer value, Pointer size_out) {
    Properties asked;
    if (was_changed(query_handle(driver.clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE), &asked)) {
        return CL_PROFILING_INFO_NOT_AVAILABLE;
    }
    return driver.clGetEventProfilingInfo(event, name, size, value, size_out);
}

void queues_intercept(Dispatch *table) {
    INTERCEPT(table, clCreateCommandQueue, create_queue);
    INTERCEPT(table, clCreateCommandQueueWithProperties, create_queue_with);
    INTERCEPT(table, clGetCommandQueueInfo, get_queue_info);
    INTERCEPT(table, clGetEventProfilingInfo, get_profiling_info);
}
