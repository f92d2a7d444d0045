// Starting the library, and its first door: a layer that a loader finds through OPENCL_LAYERS.
#pragma once

#include "common/opencl.h"

// The calls that the library wants to see, with NULL for the others. Returns NULL if the drop-in must only pass
// calls on, such as when the library is a layer beneath `real` as well.
const Dispatch *start_as_drop_in(const Dispatch *real);

EXPORTED cl_int clGetLayerInfo(cl_uint name, size_t size, void *value, size_t *size_out);
EXPORTED cl_int clInitLayer(cl_uint entry_count, const Dispatch *beneath, cl_uint *count_out,
                            const Dispatch **table_out);
// Newer loaders, such as the one in pyopencl's wheels, refuse a layer that lacks these.
EXPORTED cl_int clInitLayerWithProperties(cl_uint entry_count, const Dispatch *beneath, cl_uint *count_out,
                                          const Dispatch **table_out, Input properties);
EXPORTED cl_int clDeinitLayer(void);
