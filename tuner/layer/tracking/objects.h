// Following buffers, images and samplers, since clSetKernelArg gives only the bytes of a handle.
#pragma once

#include "key/signatures.h"

// Bytes of the object that owns them, or of the host's memory if `owner` is NULL.
typedef struct {
    Handle owner;
    size_t start, length;
} Span;

typedef struct {
    Signature signature;
    Span span; // of no length for a sampler
    long references;
} Object;

void objects_intercept(Dispatch *table);
// NULL for a value that is no live object. Call it with the lock held.
const Object *object_find(Handle handle);
