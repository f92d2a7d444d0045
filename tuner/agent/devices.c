#include "agent/devices.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "common/loaders.h"

#if UINTPTR_MAX > UINT32_MAX
#define LIB "lib64"
#else
#define LIB "lib"
#endif

enum { MOST_PLATFORMS = 32, MOST_DEVICES = 256 };

// Where there is no libOpenCL, a vendor's driver may have the functions itself.
static const char *const VENDORS_LIBRARIES[] = {
    "/system/" LIB "/libOpenCL.so",
    "/vendor/" LIB "/egl/libGLES_mali.so",
    "/system/vendor/" LIB "/egl/libGLES_mali.so",
    "/vendor/" LIB "/libPVROCL.so",
    "libmali.so",
    "/System/Library/Frameworks/OpenCL.framework/OpenCL",
};

Dispatch driver;
Device opened;
static Device listed[MOST_DEVICES];
static size_t listed_count;

static void *open_opencl(const char *preferred) {
    void *library = dlopen(NULL, RTLD_LAZY); // a simulator such as Oclgrind is preloaded
    if (library && dlsym(library, "clGetPlatformIDs")) {
        return library;
    }
    library = *preferred ? dlopen(preferred, RTLD_LAZY) : NULL;
    library = library ? library : open_real_opencl();
    for (size_t i = 0; !library && i < sizeof VENDORS_LIBRARIES / sizeof *VENDORS_LIBRARIES; i++) {
        library = dlopen(VENDORS_LIBRARIES[i], RTLD_LAZY);
    }
    return library;
}

void load_opencl(const char *preferred) {
    void *library = driver.clGetPlatformIDs ? NULL : open_opencl(preferred);
    if (library) {
#define FUNCTION(returns, name, ...) *(void **)&driver.name = dlsym(library, #name);
#define WINDOWS_ONLY(name)
#include "common/functions.def"
    }
}

const Device *listed_device(size_t index) {
    return index < listed_count ? &listed[index] : NULL;
}

// The answer is the platform's index for each device.
cl_int list_devices(const Command *command, Text *answer) {
    if (!string_of(command)) {
        return MALFORMED;
    }
    load_opencl(command->bytes);
    Handle platforms[MOST_PLATFORMS], devices[MOST_DEVICES];
    cl_uint platform_count = 0, count = 0;
    listed_count = 0;
    if (!driver.clGetPlatformIDs || driver.clGetPlatformIDs(MOST_PLATFORMS, platforms, &platform_count)) {
        return CL_SUCCESS; // how "no platform" is reported
    }
    for (uint8_t p = 0; p < MOST_PLATFORMS && p < (size_t)platform_count; p++) {
        if (driver.clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MOST_DEVICES, devices, &count)) {
            continue;
        }
        for (size_t d = 0; d < count && listed_count < MOST_DEVICES; d++) {
            listed[listed_count++] = (Device){.platform = platforms[p], .device = devices[d]};
            text_append(answer, &p, 1);
        }
    }
    return CL_SUCCESS;
}

cl_int open_device(const Command *command, Text *answer) {
    (void)answer;
    size_t platform = command->words[0], index = command->words[1];
    bool only_builds = command->words[2];
    Handle platforms[MOST_PLATFORMS] = {0};
    if (opened.context || !listed_count || platform >= MOST_PLATFORMS) {
        return CL_INVALID_DEVICE;
    }
    driver.clGetPlatformIDs(MOST_PLATFORMS, platforms, NULL);
    Device found = {0};
    for (size_t i = 0; i < listed_count && !found.device; i++) {
        found = listed[i].platform == platforms[platform] && index-- == 0 ? listed[i] : found;
    }
    if (!found.device) {
        return CL_INVALID_DEVICE;
    }
    // Releases before 1.2 lack some of what the other commands call.
    if (!(driver.clEnqueueFillBuffer && driver.clCreateImage && driver.clGetKernelArgInfo)) {
        return CL_INVALID_OPERATION;
    }
    cl_int status = CL_SUCCESS;
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)found.platform, 0};
    found.context = driver.clCreateContext(properties, 1, &found.device, NULL, NULL, &status);
    if (!status && !only_builds) {
        found.queue = driver.clCreateCommandQueue(found.context, found.device, CL_QUEUE_PROFILING_ENABLE, &status);
    }
    opened = status ? opened : found;
    return status;
}
