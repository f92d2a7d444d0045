#include "serve/overlaps.h"

#include "tracking/launches.h"

// Bytes of the object that owns them, or of the host's memory if `owner` is NULL.
typedef struct {
    Handle owner;
    size_t start, length;
} Span;

static bool ask(Handle memory, cl_uint name, size_t size, void *value) {
    return driver.clGetMemObjectInfo(memory, name, size, value, NULL) == CL_SUCCESS;
}

static bool find_span(Handle memory, Span *span) {
    Handle parent = NULL;
    cl_uint type = 0;
    if (!ask(memory, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof parent, &parent) ||
        !ask(memory, CL_MEM_TYPE, sizeof type, &type)) {
        return false;
    }
    if (parent && type != CL_MEM_OBJECT_BUFFER) {
        return find_span(parent, span); // an image may touch all that it was made from
    }
    *span = (Span){.owner = parent ? parent : memory};
    void *host = NULL;
    if (!ask(memory, CL_MEM_SIZE, sizeof span->length, &span->length) ||
        (parent && !ask(memory, CL_MEM_OFFSET, sizeof span->start, &span->start)) ||
        !ask(span->owner, CL_MEM_HOST_PTR, sizeof host, &host)) {
        return false;
    }
    if (host) {
        span->owner = NULL;
        span->start += (uintptr_t)host;
    }
    return true;
}

static bool overlap(const Span *one, const Span *other) {
    return one->owner == other->owner && one->start < other->start + other->length &&
           other->start < one->start + one->length;
}

bool arguments_are_disjoint(const Kernel *kernel, const char *marks) {
    Span spans[MAX_ARGUMENTS];
    size_t count = 0;
    for (cl_uint i = 0; i < kernel->argument_count && marks[i]; i++) {
        Handle memory = marks[i] == 'm' ? argument_handle(&kernel->arguments[i]) : NULL;
        if (!memory) {
            continue;
        }
        if (!find_span(memory, &spans[count])) {
            return false;
        }
        for (size_t earlier = 0; earlier < count; earlier++) {
            if (overlap(&spans[earlier], &spans[count])) {
                return false;
            }
        }
        count++;
    }
    return true;
}
