// units OPTIONS SOURCE...: builds one source, or compiles and links several, and launches k(out) with its own size.
// With AS_TASK in the environment, it launches by clEnqueueTask.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST = 16 };

static cl_device_id choose_device(void) {
    unsigned platform = 0, device = 0;
    sscanf(getenv("PYOPENCL_CTX"), "%u:%u", &platform, &device);
    cl_platform_id platforms[MOST];
    cl_device_id devices[MOST];
    clGetPlatformIDs(MOST, platforms, NULL);
    clGetDeviceIDs(platforms[platform], CL_DEVICE_TYPE_ALL, MOST, devices, NULL);
    return devices[device];
}

static cl_program build(cl_context context, const char *options, cl_uint count, const char **sources) {
    cl_program units[MOST];
    for (cl_uint i = 0; i < count; i++) {
        units[i] = clCreateProgramWithSource(context, 1, &sources[i], NULL, NULL);
        if (count == 1) {
            clBuildProgram(units[i], 0, NULL, options, NULL, NULL);
            return units[i];
        }
        clCompileProgram(units[i], 0, NULL, options, 0, NULL, NULL, NULL, NULL);
    }
    return clLinkProgram(context, 0, NULL, "", count, units, NULL, NULL, NULL);
}

int main(int count, const char **words) {
    cl_device_id device = choose_device();
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_kernel kernel = clCreateKernel(build(context, words[1], (cl_uint)count - 2, words + 2), "k", NULL);
    size_t global = 64, local = 1;
    cl_mem out = clCreateBuffer(context, CL_MEM_READ_WRITE, global * sizeof(int), NULL, NULL);
    clSetKernelArg(kernel, 0, sizeof out, &out);
    cl_int status = getenv("AS_TASK") ? clEnqueueTask(queue, kernel, 0, NULL, NULL)
                                      : clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL);
    return status != CL_SUCCESS || clFinish(queue) != CL_SUCCESS;
}
