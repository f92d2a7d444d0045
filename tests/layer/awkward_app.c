// Launches the kernel `total` on the device that PYOPENCL_CTX names by numbers, above touchy_driver.c.
//   awkward_app SOURCE main|worker   ends during a build that a worker began; that thread is the first to use OpenCL
//   awkward_app SOURCE FUNCTION      changes the output buffer with that extension, and prints the sums of both
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

enum { N = 1031, MOST = 16 };

static const char *source;
static cl_platform_id platform;
static cl_command_queue queue;
static cl_kernel kernel;
static cl_mem buffers[3];
static _Atomic int has_launched;

static void set_up(void) {
    unsigned platform_index = 0, index = 0, values[N] = {1, 2, 3};
    cl_platform_id platforms[MOST];
    cl_device_id devices[MOST];
    sscanf(getenv("PYOPENCL_CTX"), "%u:%u", &platform_index, &index);
    clGetPlatformIDs(MOST, platforms, NULL);
    platform = platforms[platform_index];
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MOST, devices, NULL);
    cl_context context = clCreateContext(NULL, 1, &devices[index], NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, devices[index], 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 0, NULL, "", NULL, NULL);
    kernel = clCreateKernel(program, "total", NULL);
    for (int i = 0; i < 3; i++) {
        buffers[i] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
    }
    clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffers[0]);
    clSetKernelArg(kernel, 1, sizeof(cl_mem), &buffers[1]);
    clSetKernelArg(kernel, 2, sizeof(cl_int), &(cl_int){5});
    clSetKernelArg(kernel, 3, sizeof(cl_float), &(cl_float){2});
}

static void launch(void) {
    if (clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){N}, NULL, 0, NULL, NULL) || clFinish(queue)) {
        exit(1);
    }
}

static void print_sum(cl_mem buffer) {
    unsigned sum = 0, values[N];
    clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL);
    for (int i = 0; i < N; i++) {
        sum = 31 * sum + values[i];
    }
    printf("%u\n", sum);
}

static void *work_and_idle(void *unused) {
    if (!kernel) {
        set_up();
    }
    launch();
    launch();
    has_launched = 1;
    pause();
    return unused;
}

int main(int count, char **words) {
    source = words[1];
    if (strcmp(words[2], "worker") != 0) {
        set_up();
    }
    if (strncmp(words[2], "cl", 2) != 0) {
        pthread_t worker;
        pthread_create(&worker, NULL, work_and_idle, NULL);
        while (!has_launched || access("building", F_OK) != 0) {
            usleep(1000);
        }
        return 0;
    }
    cl_int (*set)(cl_kernel, cl_uint, void *) = clGetExtensionFunctionAddressForPlatform(platform, words[2]);
    launch();
    set(kernel, 0, buffers[2]);
    launch();
    clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffers[0]);
    launch();
    print_sum(buffers[0]);
    print_sum(buffers[2]);
    return 0;
}
