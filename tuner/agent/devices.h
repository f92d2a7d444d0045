// Finding OpenCL and its devices, and taking one.
#pragma once

#include "agent/command.h"

typedef struct {
    Handle platform, device, context, queue;
} Device;

extern Device opened;

// Unless it is loaded. `preferred` may be empty.
void load_opencl(const char *preferred);
// NULL if there are not so many.
const Device *listed_device(size_t index);
Action list_devices, open_device;
