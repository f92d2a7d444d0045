// Which device and driver a launch runs on. It mirrors lwstune/workload/device.py.
#pragma once

#include "common/opencl.h"
#include "common/text.h"

typedef struct {
    Text platform;
    Text model;
    Text driver;
    cl_uint compute_units;
    bool is_cpu;
    bool compiles_each_size;   // the first launch at a local size costs a compile
    bool non_uniform_standard; // it offers non-uniform work-groups to OpenCL C 2.0 and later
    bool non_uniform_arm;      // or by Arm's extension
    size_t max_extents[3];
    cl_ulong memory_bytes;
} Device;

// It lives as long as the process. NULL if the driver will not say. Call it without the lock.
const Device *device_find(Handle handle);
// As lwstune.workload.device.DeviceId.
void device_as_json(const Device *device, Text *json);
bool device_is_pocl(const Device *device);
// A device's name without the versions that Mesa puts in it.
void device_model(const char *name, Text *model);
