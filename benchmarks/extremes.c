// Two programs for learning.py, at the ends of what learning can gain. They report their pace on standard error.
//   extremes empty LAUNCHES    an empty kernel, with one wait at the end
//   extremes tiny LAUNCHES     a stencil in groups of 1x1, with a wait after each launch
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { N = 1024, PARTS = 10 };

static const char *SOURCE = "kernel void empty(global const float *in, global float *out, int n) {}\n"
                            "kernel void tiny(global const float *in, global float *out, int n) {\n"
                            "    int x = get_global_id(0), y = get_global_id(1), i = y * n + x;\n"
                            "    out[i] = 0.5f * in[i] + 0.25f * (in[i + 1] + in[i + n]);\n"
                            "}\n";

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    static float values[N * N + N];
    for (unsigned i = 0; i < N * N + N; i++) {
        values[i] = (float)(i * 2654435761U >> 22);
    }
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL);
    clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, argv[1], NULL);
    cl_mem buffers[2] = {clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL),
                         clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL)};
    int is_tiny = strcmp(argv[1], "tiny") == 0, in_part = atoi(argv[2]) / PARTS;
    size_t global[2] = {is_tiny ? N : 64, is_tiny ? N : 1}, local[2] = {is_tiny ? 1 : 64, 1};
    char name[256];
    clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL);
    fprintf(stderr, "us for each launch on %s:", name);
    for (int part = 0, turn = 0; part < PARTS; part++) {
        double start = seconds();
        for (int i = 0; i < in_part; i++, turn = !turn) {
            clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffers[turn]);
            clSetKernelArg(kernel, 1, sizeof(cl_mem), &buffers[!turn]);
            clSetKernelArg(kernel, 2, sizeof(cl_int), &(cl_int){N});
            if (clEnqueueNDRangeKernel(queue, kernel, 2, NULL, global, local, 0, NULL, NULL) ||
                (is_tiny && clFinish(queue))) {
                return 1;
            }
        }
        fprintf(stderr, " %.1f", (seconds() - start) / in_part * 1e6);
    }
    clEnqueueReadBuffer(queue, buffers[0], CL_TRUE, 0, sizeof values, values, 0, NULL, NULL);
    unsigned hash = 0;
    for (size_t i = 0; i < sizeof values; i++) {
        hash = hash * 31 + ((unsigned char *)values)[i];
    }
    fprintf(stderr, "\n");
    printf("hash %08x\n", hash);
    return 0;
}
