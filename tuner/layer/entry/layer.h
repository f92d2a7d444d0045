// Starting the library, and its first door: a layer that a loader finds through OPENCL_LAYERS.
#pragma once

#include "common/opencl.h"

// The calls that the library wants to see; the others are NULL. Only the first caller's `beneath` is kept: a
// process may hold several loaders, but each ends up at the driver that made the object.
const Dispatch *library_start(const Dispatch *beneath, size_t entry_count);
// Whether the loader that holds this function has taken the library as a layer.
bool is_layer_of(const void *function);

EXPORTED cl_int clGetLayerInfo(cl_uint name, size_t size, void *value, size_t *size_out);
EXPORTED cl_int clInitLayer(cl_uint entry_count, const Dispatch *beneath, cl_uint *count_out,
                            const Dispatch **table_out);
// Newer loaders, such as the one in pyopencl's wheels, refuse a layer that lacks these.
EXPORTED cl_int clInitLayerWithProperties(cl_uint entry_count, const Dispatch *beneath, cl_uint *count_out,
                                          const Dispatch **table_out, Input properties);
EXPORTED cl_int clDeinitLayer(void);
