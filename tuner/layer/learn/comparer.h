// Comparing buffers on the device. It costs a build, which only large ones repay: reading 33 MB three times into new
// host memory took 160 ms on an H200's host. Call these without the lock.
#pragma once

#include "learn/detours.h"
#include "tracking/devices.h"

typedef struct {
    Handle kernel; // NULL if the host compares
    Handle kept, flags;
    struct {
        cl_uint is_varied, differs;
    } found;
} Comparer;

bool comparer_repays(const Device *device, size_t bytes);
// For runs that write so many bytes each. It leaves `kernel` NULL if that cannot be done here.
void comparer_begin(Comparer *comparer, const Detour *detour, size_t bytes);
// Enqueues the keeping of the first run's buffer, or the comparing of a later run's. It is at `start` among the bytes.
cl_int comparer_add(const Comparer *comparer, const Detour *detour, Handle buffer, size_t start, size_t bytes,
                    bool keeps, Handle *done);
// Enqueues the reading of `found`.
cl_int comparer_read(Comparer *comparer, const Detour *detour, Handle *done);
void comparer_free(Comparer *comparer);
