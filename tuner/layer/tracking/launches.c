#include "tracking/launches.h"

#include <inttypes.h>
#include <string.h>

#include "tracking/objects.h"

cl_int launch_enqueue(const Launch *launch) {
    return driver.clEnqueueNDRangeKernel(launch->queue, launch->kernel, launch->dimensions, launch->offset,
                                         launch->global, launch->local, launch->wait_count, launch->wait_list,
                                         launch->event);
}

bool launch_is_regular(const Launch *launch) {
    bool regular = launch->global && launch->dimensions >= 1 && launch->dimensions <= 3;
    for (cl_uint axis = 0; regular && axis < launch->dimensions; axis++) {
        regular = launch->global[axis] && (!launch->local || launch->local[axis]);
    }
    return regular;
}

Handle argument_handle(const Argument *argument) {
    Handle handle = NULL;
    if (argument->given == SCALAR && argument->size == sizeof handle) {
        memcpy(&handle, argument->small, sizeof handle);
    }
    return handle;
}

// Only the parameter's kind tells a null pointer from a zero, or from a pointer's worth of local memory.
static Signature signature_of_value(const Argument *argument, char kind) {
    if (kind == KIND_OBJECT && (argument->given == SCALAR || argument->given == LOCAL)) {
        return (Signature){.kind = argument_handle(argument) ? UNSUPPORTED : NULL_POINTER};
    }
    return (Signature){.kind = argument->given, .size = argument->size};
}

typedef struct {
    const Span *span;
    uint32_t position;
} Memory;

static bool find_overlaps(const Memory *memories, size_t count, Sharing *sharing) {
    sharing->count = 0;
    for (const Memory *first = memories; first < memories + count; first++) {
        for (const Memory *second = first + 1; second < memories + count; second++) {
            const Span *one = first->span, *other = second->span;
            if (one->owner != other->owner || one->start >= other->start + other->length ||
                other->start >= one->start + one->length) {
                continue;
            }
            if (sharing->count == MAX_OVERLAPS) {
                return false;
            }
            int64_t distance = (int64_t)other->start - (int64_t)one->start;
            sharing->overlaps[sharing->count++] = (Overlap){first->position, second->position, distance};
        }
    }
    return true;
}

bool launch_signatures(const Kernel *kernel, const char *kinds, Signature *signatures, Sharing *sharing) {
    Memory memories[MAX_ARGUMENTS];
    size_t count = 0, starts = 0;
    for (cl_uint i = 0; i < kernel->argument_count; i++) {
        char kind = (char)(kinds ? kinds[i] : 0);
        Handle handle = kind == KIND_SCALAR ? NULL : argument_handle(&kernel->arguments[i]);
        const Object *object = handle ? object_find(handle) : NULL;
        signatures[i] = object ? object->signature : signature_of_value(&kernel->arguments[i], kind);
        if (signatures[i].kind == UNSET || signatures[i].kind == UNSUPPORTED) {
            return false;
        }
        if (object && object->span.length) {
            memories[count++] = (Memory){&object->span, i};
            starts |= object->span.start;
        }
    }
    if (sharing) {
        sharing->is_misaligned = starts % 16;
    }
    return !sharing || find_overlaps(memories, count, sharing);
}

void sharing_as_text(Sharing sharing, Text *text) {
    for (size_t i = 0; i < sharing.count; i++) {
        const Overlap *each = &sharing.overlaps[i];
        text_format(text, "%s[%u,%u,%" PRId64 "]", i ? "," : "", each->first, each->second, each->distance);
    }
}

// Extents that are all 0, as an offset's may be, are the same as none.
static void add_extents(Text *json, const size_t *extents, cl_uint dimensions) {
    size_t any = 0;
    for (cl_uint axis = 0; extents && axis < dimensions; axis++) {
        any |= extents[axis];
    }
    for (cl_uint axis = 0; any && axis < dimensions; axis++) {
        text_format(json, "%c%zu", axis ? ',' : '[', extents[axis]);
    }
    text_add(json, any ? "]" : "null");
}

void launch_as_json(const Launch *launch, const Kernel *kernel, const Signature *signatures, Text *json) {
    text_add(json, "[");
    text_add_json(json, kernel->name, strlen(kernel->name));
    text_format(json, ",[%s],", text_string(&kernel->build->options.words));
    add_extents(json, launch->global, launch->dimensions);
    text_add(json, ",[");
    for (cl_uint i = 0; i < kernel->argument_count; i++) {
        text_add(json, i ? ",\"" : "\"");
        signature_as_text(signatures[i], json);
        text_add(json, "\"");
    }
    text_add(json, "],");
    add_extents(json, launch->local, launch->dimensions);
    text_add(json, ",");
    add_extents(json, launch->offset, launch->dimensions);
    text_add(json, "]");
}

bool launch_key(const Launch *launch, const Kernel *kernel, const Signature *signatures, Digest *key) {
    Text json = {0};
    launch_as_json(launch, kernel, signatures, &json);
    bool whole = !json.failed;
    *key = digest_of(text_string(&json), json.length);
    text_free(&json);
    return whole;
}
