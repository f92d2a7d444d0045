#include "learn/comparer.h"

#include "common/queries.h"

enum { BYTES_FOR_ITEM = 16, GROUPS_OF = 1024 };

static const char *SOURCE =
    "__kernel void lwstune_compare(__global const uchar *made, __global uchar *kept, __global uint *found,\n"
    "                              uint start, uint count, uint keeps) {\n"
    "    uint first = get_global_id(0) * 16, other = 0;\n"
    "    for (uint i = first; i < min(first + 16, count); i++) {\n"
    "        other |= made[i] ^ (keeps ? made[i % 16] : kept[start + i]);\n"
    "        if (keeps) kept[start + i] = made[i];\n"
    "    }\n"
    "    if (other && !found[!keeps]) found[!keeps] = 1;\n"
    "}\n";

bool comparer_repays(const Device *device, size_t bytes) {
    return bytes >= (device->is_cpu ? 64U : 4U) << 20;
}

void comparer_begin(Comparer *comparer, const Detour *detour, size_t bytes) {
    Handle context = query_handle(driver.clGetCommandQueueInfo, detour->queue, CL_QUEUE_CONTEXT);
    Handle device = query_handle(driver.clGetCommandQueueInfo, detour->queue, CL_QUEUE_DEVICE);
    Handle *program = detour_program(detour);
    if (program && !*program && (*program = driver.clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL))) {
        driver.clBuildProgram(*program, 1, &device, "", NULL, NULL);
    }
    Handle kernel = program && *program ? driver.clCreateKernel(*program, "lwstune_compare", NULL) : NULL;
    *comparer = (Comparer){.kernel = kernel};
    if (kernel) {
        comparer->kept = driver.clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, NULL);
        comparer->flags =
            driver.clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof comparer->found, &comparer->found, NULL);
    }
    if (!comparer->kept || !comparer->flags) {
        comparer_free(comparer);
    }
}

cl_int comparer_add(const Comparer *comparer, const Detour *detour, Handle buffer, size_t start, size_t bytes,
                    bool keeps, Handle *done) {
    Handle memories[] = {buffer, comparer->kept, comparer->flags};
    cl_uint numbers[] = {(cl_uint)start, (cl_uint)bytes, keeps};
    for (cl_uint i = 0; i < 3; i++) {
        if (driver.clSetKernelArg(comparer->kernel, i, sizeof(Handle), &memories[i]) ||
            driver.clSetKernelArg(comparer->kernel, 3 + i, sizeof(cl_uint), &numbers[i])) {
            return CL_INVALID_KERNEL_ARGS;
        }
    }
    size_t items = (bytes / BYTES_FOR_ITEM / GROUPS_OF + 1) * GROUPS_OF;
    return driver.clEnqueueNDRangeKernel(detour->queue, comparer->kernel, 1, NULL, &items, NULL, 1, &detour->last,
                                         done);
}

cl_int comparer_read(Comparer *comparer, const Detour *detour, Handle *done) {
    return driver.clEnqueueReadBuffer(detour->queue, comparer->flags, CL_FALSE, 0, sizeof comparer->found,
                                      &comparer->found, 1, &detour->last, done);
}

void comparer_free(Comparer *comparer) {
    if (comparer->kernel) {
        driver.clReleaseKernel(comparer->kernel);
    }
    if (comparer->kept) {
        driver.clReleaseMemObject(comparer->kept);
    }
    if (comparer->flags) {
        driver.clReleaseMemObject(comparer->flags);
    }
    *comparer = (Comparer){0};
}
