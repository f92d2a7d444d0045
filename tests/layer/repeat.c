// Usage: repeat SOURCE BEFORE AFTER. Launches the kernel `total` BEFORE times, waits until it has no more threads than
// at first, launches it AFTER times more, and prints the sum of its output. PYOPENCL_CTX names the device by numbers.
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

enum { N = 1031, MOST = 16 };

static int thread_count(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    while (readdir(tasks)) {
        count++;
    }
    closedir(tasks);
    return count;
}

int main(int count, char **words) {
    unsigned platform = 0, index = 0, values[N];
    if (count != 4 || sscanf(getenv("PYOPENCL_CTX"), "%u:%u", &platform, &index) != 2) {
        return 2;
    }
    cl_platform_id platforms[MOST];
    cl_device_id devices[MOST];
    clGetPlatformIDs(MOST, platforms, NULL);
    clGetDeviceIDs(platforms[platform], CL_DEVICE_TYPE_ALL, MOST, devices, NULL);
    cl_context context = clCreateContext(NULL, 1, &devices[index], NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, devices[index], 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, (const char **)&words[1], NULL, NULL);
    clBuildProgram(program, 0, NULL, "", NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "total", NULL);
    cl_mem buffers[2];
    for (unsigned i = 0; i < N; i++) {
        values[i] = i;
    }
    for (cl_uint i = 0; i < 2; i++) {
        buffers[i] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
        clSetKernelArg(kernel, i, sizeof(cl_mem), &buffers[i]);
    }
    clSetKernelArg(kernel, 2, sizeof(cl_int), &(cl_int){5});
    clSetKernelArg(kernel, 3, sizeof(cl_float), &(cl_float){2});
    int before = atoi(words[2]), all = before + atoi(words[3]), threads = thread_count();
    for (int i = 0; i < all; i++) {
        while (i == before && thread_count() > threads) {
            usleep(1000);
        }
        if (clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){N}, NULL, 0, NULL, NULL) || clFinish(queue)) {
            return 1;
        }
    }
    unsigned sum = 0;
    clEnqueueReadBuffer(queue, buffers[0], CL_TRUE, 0, sizeof values, values, 0, NULL, NULL);
    for (unsigned i = 0; i < N; i++) {
        sum = 31 * sum + values[i];
    }
    printf("%u\n", sum);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return 0;
}
