// What the host has made, under numbers that it chose itself, so that it need not wait to use them.
#pragma once

#include "agent/command.h"

typedef enum { ANY, PROGRAM, KERNEL, BUFFER, IMAGE, SAMPLER, BYTES } Kind;

typedef struct {
    Kind kind;
    Handle handle;
    size_t extents[3]; // an image's; of bytes, the first is their number
    void (*release)(Handle handle, size_t size);
} Object;

// NULL if there is none of that kind.
Object *find_object(size_t number, Kind kind);
Handle find_handle(size_t number, Kind kind);
// Takes over what the driver has just made with this status.
cl_int add_object(size_t number, Object object, cl_int status);
Action release_object;
