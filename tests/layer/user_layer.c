// Somebody else's layer: it prints the local size of each launch that passes through it.
#include <stdio.h>
#include <string.h>

#include "common/opencl.h"

static Dispatch beneath, table;

static cl_int enqueue(Handle queue, Handle kernel, cl_uint dimensions, Input offset, Input global, Input local,
                      cl_uint wait_count, Input waits, Pointer event) {
    fprintf(stderr, "user layer saw %zu\n", local ? *(const size_t *)local : 0);
    return beneath.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, wait_count, waits, event);
}

cl_int clGetLayerInfo(cl_uint name, size_t size, cl_uint *value, size_t *size_out) {
    if (name != CL_LAYER_API_VERSION) {
        return CL_INVALID_VALUE;
    }
    *value = 100;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint count, const Dispatch *given, cl_uint *count_out, const Dispatch **table_out) {
    memcpy(&beneath, given, count * sizeof(void *) < sizeof beneath ? count * sizeof(void *) : sizeof beneath);
    table.clEnqueueNDRangeKernel = enqueue;
    *count_out = sizeof table / sizeof(void *);
    *table_out = &table;
    return CL_SUCCESS;
}
