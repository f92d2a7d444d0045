// What the programs that run on the stand-in share.
#pragma once

#include <stdlib.h>

#include "common/opencl.h"

typedef struct {
    Handle queue, program, kernel, buffer;
    Handle others[3]; // the same buffer again, unless CLIENT_APART is set
} Client;

// tests/stand_in.py has the same source, and the kernel's eight arguments.
static inline Client client_open(void) {
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, UINT32_MAX, 1, &device, NULL);
    Handle context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    const char *source = getenv("CLIENT_SOURCE") ? getenv("CLIENT_SOURCE") : "kernel void k() {}";
    Client client = {.queue = clCreateCommandQueue(context, device, 0, NULL),
                     .program = clCreateProgramWithSource(context, 1, &source, NULL, NULL),
                     .buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 64, NULL, NULL)};
    for (int i = 0; i < 3; i++) {
        client.others[i] =
            getenv("CLIENT_APART") ? clCreateBuffer(context, CL_MEM_READ_WRITE, 64, NULL, NULL) : client.buffer;
    }
    const char *options = getenv("CLIENT_OPTIONS");
    clBuildProgram(client.program, 0, NULL, options ? options : "-D N=1", NULL, NULL);
    client.kernel = clCreateKernel(client.program, "k", NULL);
    return client;
}

static inline void client_new_kernel(Client *client) {
    clReleaseKernel(client->kernel);
    client->kernel = clCreateKernel(client->program, "k", NULL);
}

// A `local` of 0 passes none.
static inline cl_int client_launch(const Client *client, size_t global, size_t local, cl_int mode) {
    for (cl_uint i = 0; i < 4; i++) {
        clSetKernelArg(client->kernel, i, sizeof(Handle), i ? &client->others[i - 1] : &client->buffer);
    }
    for (cl_uint i = 4; i < 7; i++) {
        clSetKernelArg(client->kernel, i, sizeof mode, &mode);
    }
    clSetKernelArg(client->kernel, 7, 24, (cl_int[6]){-1, (cl_int)global, 3});
    return clEnqueueNDRangeKernel(client->queue, client->kernel, 1, NULL, &global, local ? &local : NULL, 0, NULL,
                                  NULL);
}

// The local size of the last launch.
static inline cl_uint client_width(const Client *client) {
    cl_uint width = 0;
    clEnqueueReadBuffer(client->queue, client->buffer, true, 0, sizeof width, &width, 0, NULL, NULL);
    return width;
}

static inline void client_close(const Client *client) {
    clReleaseProgram(client->program);
    clReleaseKernel(client->kernel);
    for (int i = 0; i < 3 && client->others[i] != client->buffer; i++) {
        clReleaseMemObject(client->others[i]);
    }
    clReleaseMemObject(client->buffer);
    clReleaseCommandQueue(client->queue);
}
