// A C program that knows nothing of lwstune, with local sizes that were chosen for some other device.
//
//   cc examples/plain_app.c -o plain_app -lOpenCL
//   lwstune run -- ./plain_app 4000
//
// It blurs an image that many times, or 40 times if no number is given.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 1024, STEPS_IN_FRAME = 10 };

static const char *SOURCE = "kernel void blur(global const float *in, global float *out, int n) {\n"
                            "    int x = get_global_id(0), y = get_global_id(1);\n"
                            "    float sides = in[y * n + max(x - 1, 0)] + in[y * n + min(x + 1, n - 1)];\n"
                            "    float ends = in[max(y - 1, 0) * n + x] + in[min(y + 1, n - 1) * n + x];\n"
                            "    out[y * n + x] = (sides + ends) / 4;\n"
                            "}\n"
                            // This one is right only with 16 work-items in a group, so lwstune must leave it alone.
                            "kernel void reverse_blocks(global float *values) {\n"
                            "    local float block[16];\n"
                            "    block[15 - get_local_id(0)] = values[get_global_id(0)];\n"
                            "    barrier(CLK_LOCAL_MEM_FENCE);\n"
                            "    values[get_global_id(0)] = block[get_local_id(0)];\n"
                            "}\n";

static void check(cl_int status, const char *what) {
    if (status != CL_SUCCESS) {
        fprintf(stderr, "%s failed with status %d\n", what, status);
        exit(1);
    }
}

int main(int count, char **words) {
    int steps = count > 1 ? atoi(words[1]) : 40;
    static float values[N * N];
    for (unsigned i = 0; i < N * N; i++) {
        values[i] = (float)(i * 2654435761U >> 22);
    }

    cl_platform_id platform;
    cl_device_id device;
    cl_int status;
    check(clGetPlatformIDs(1, &platform, NULL), "finding a platform");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "finding a device");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "making a context");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL);
    check(clBuildProgram(program, 0, NULL, NULL, NULL, NULL), "the build");
    cl_kernel blur = clCreateKernel(program, "blur", NULL);
    cl_kernel reverse = clCreateKernel(program, "reverse_blocks", NULL);
    cl_mem images[2] = {clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL),
                        clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof values, NULL, NULL)};

    clSetKernelArg(blur, 2, sizeof(cl_int), &(cl_int){N});
    for (int step = 0; step < steps; step++) {
        clSetKernelArg(blur, 0, sizeof(cl_mem), &images[step % 2]);
        clSetKernelArg(blur, 1, sizeof(cl_mem), &images[1 - step % 2]);
        check(clEnqueueNDRangeKernel(queue, blur, 2, NULL, (size_t[]){N, N}, (size_t[]){1, 16}, 0, NULL, NULL), "blur");
        if ((step + 1) % STEPS_IN_FRAME == 0) {
            check(clFinish(queue), "waiting for a frame");
        }
    }
    clSetKernelArg(reverse, 0, sizeof(cl_mem), &images[0]);
    check(clEnqueueNDRangeKernel(queue, reverse, 1, NULL, &(size_t){N * N}, &(size_t){16}, 0, NULL, NULL), "reverse");
    check(clEnqueueReadBuffer(queue, images[0], CL_TRUE, 0, sizeof values, values, 0, NULL, NULL), "the read");

    unsigned hash = 0;
    for (size_t i = 0; i < sizeof values; i++) {
        hash = hash * 31 + ((unsigned char *)values)[i];
    }
    printf("hash %08x\n", hash);
    return 0;
}
