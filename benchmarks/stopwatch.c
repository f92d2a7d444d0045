// A loader layer for programs.py that shares no code with lwstune's. It appends each launch's device time to the file
// STOPWATCH. It waits for every launch, so it suits no program whose launches wait for a user event.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdio.h>
#include <stdlib.h>

static cl_icd_dispatch beneath, table;
static FILE *times;

static cl_command_queue create_queue(cl_context context, cl_device_id device, cl_command_queue_properties flags,
                                     cl_int *error) {
    return beneath.clCreateCommandQueue(context, device, flags | CL_QUEUE_PROFILING_ENABLE, error);
}

static cl_command_queue create_queue_with(cl_context context, cl_device_id device, const cl_queue_properties *list,
                                          cl_int *error) {
    cl_command_queue_properties flags = 0;
    for (; list && *list; list += 2) {
        flags |= list[0] == CL_QUEUE_PROPERTIES ? list[1] : 0;
    }
    return create_queue(context, device, flags, error);
}

static cl_kernel create_kernel(cl_program program, const char *name, cl_int *error) {
    cl_kernel kernel = beneath.clCreateKernel(program, name, error);
    fprintf(times, "kernel %p\n", (void *)kernel);
    return kernel;
}

static cl_int enqueue(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                      const size_t *global, const size_t *local, cl_uint count, const cl_event *waits, cl_event *out) {
    cl_event event;
    cl_int status =
        beneath.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, count, waits, &event);
    if (status != CL_SUCCESS) {
        return status;
    }
    char name[256] = "?";
    cl_ulong start = 0, end = 0;
    beneath.clWaitForEvents(1, &event);
    beneath.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    beneath.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
    beneath.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
    fprintf(times, "launch %p %s %llu\n", (void *)kernel, name, (unsigned long long)(end - start));
    fflush(times);
    if (out) {
        *out = event;
    } else {
        beneath.clReleaseEvent(event);
    }
    return status;
}

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *size_out) {
    if (name != CL_LAYER_API_VERSION || !value || size < sizeof(cl_layer_api_version)) {
        return CL_INVALID_VALUE;
    }
    *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *given, cl_uint *count_out, const cl_icd_dispatch **table_out) {
    times = fopen(getenv("STOPWATCH"), "a");
    beneath = *given;
    table.clCreateCommandQueue = create_queue;
    table.clCreateCommandQueueWithProperties = create_queue_with;
    table.clCreateKernel = create_kernel;
    table.clEnqueueNDRangeKernel = enqueue;
    *count_out = sizeof table / sizeof(void *);
    *table_out = &table;
    return times ? CL_SUCCESS : CL_INVALID_VALUE;
}

cl_int clInitLayerWithProperties(cl_uint count, const cl_icd_dispatch *given, cl_uint *count_out,
                                 const cl_icd_dispatch **table_out, const cl_ulong *properties) {
    return clInitLayer(count, given, count_out, table_out);
}

cl_int clDeinitLayer(void) {
    return CL_SUCCESS;
}
