// A layer to put beneath the library. It gives any driver two traits of real ones: a compiler whose static objects are
// made during a build, and extensions that set arguments without passing through the loader.
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/opencl.h"

static Dispatch beneath, table;
static atomic_int builds;
static atomic_bool is_building;

static void destroy_compiler(void) {
    if (is_building) {
        abort();
    }
}

static cl_int build(Handle program, cl_uint count, Input devices, Input options, Pointer callback, Pointer data) {
    if (builds++) {
        atexit(destroy_compiler);
        is_building = true;
        fclose(fopen("building", "w"));
        usleep(300000);
    }
    cl_int status = beneath.clBuildProgram(program, count, devices, options, callback, data);
    is_building = false;
    return status;
}

static cl_int set_pointer(Handle kernel, cl_uint index, Input buffer) {
    return beneath.clSetKernelArg(kernel, index, sizeof buffer, &buffer);
}

static Handle find(Input name) {
    return strncmp(name, "clSetKernel", strlen("clSetKernel")) == 0 ? (Handle)set_pointer : NULL;
}

static Handle find_for(Handle platform, Input name) {
    return find(name) ? find(name) : beneath.clGetExtensionFunctionAddressForPlatform(platform, name);
}

cl_int clGetLayerInfo(cl_uint name, size_t size, cl_uint *value, size_t *size_out) {
    if (name != CL_LAYER_API_VERSION) {
        return CL_INVALID_VALUE;
    }
    *value = 100;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint count, const Dispatch *given, cl_uint *count_out, const Dispatch **table_out) {
    beneath = *given;
    table.clBuildProgram = build;
    table.clGetExtensionFunctionAddress = find;
    table.clGetExtensionFunctionAddressForPlatform = find_for;
    *count_out = sizeof table / sizeof(void *);
    *table_out = &table;
    return CL_SUCCESS;
}
