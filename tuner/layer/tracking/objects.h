// Following buffers, images and samplers, since clSetKernelArg gives only the bytes of a handle.
#pragma once

#include "key/signatures.h"

void objects_intercept(Dispatch *table);
// NULL for a value that is no live object. Call it with the lock held.
const Signature *object_signature(Handle handle);
