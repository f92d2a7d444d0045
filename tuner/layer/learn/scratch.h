// Scratch memory for a check: copies of what a launch writes, and of the inputs that get noise.
#pragma once

#include "serve/choices.h"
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

typedef struct {
    const char *noise;
    size_t bytes, written; // of all groups, and of those that a run can change
    bool has_image;
    size_t count;
    Copy copies[];
} Scratch;

// Works out what must be copied, with the lock held. NULL if that is impossible. Call the rest without it.
Scratch *scratch_plan(const Situation *situation, bool with_noise);
// Afterwards `written` is exact for images too.
bool scratch_make(Scratch *scratch, Handle context);
// A kernel object of our own, since other threads may be launching the program's. `variant` is its program, or NULL.
Handle scratch_kernel(const Scratch *scratch, const Kernel *kernel, Handle variant);
void scratch_free(Scratch *scratch);

static inline bool is_image(const Copy *copy) {
    return copy->object.signature.kind == IMAGE;
}

static inline void region_of(const Copy *image, size_t region[3]) {
    for (int axis = 0; axis < 3; axis++) {
        region[axis] = (size_t)greatest(image_extent(image->object.signature, axis), 1);
    }
}

static inline size_t offset_of(const Copy *copy) {
    return copy->object.span.start - copy->group->whole.start;
}
