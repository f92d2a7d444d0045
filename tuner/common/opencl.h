// Khronos's constants and types, and the table of functions through which the driver is called.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if !__has_include(<CL/cl.h>)
#error Install the OpenCL headers (Debian: opencl-c-headers), or name the folder that holds CL/ in OPENCL_HEADERS
#endif
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_ext.h>

#define EXPORTED __attribute__((visibility("default")))
// For what runs on every launch. The linker puts it all together, so that it takes few lines of the caches.
#define HOT __attribute__((hot))

typedef void *Handle;      // any OpenCL object
typedef void *Pointer;     // a parameter that is an object, a callback or a place for a result
typedef const void *Input; // a parameter that points to constant data

// Not every copy of the headers has cl_layer.h.
enum { CL_LAYER_API_VERSION = 0x4240, CL_LAYER_NAME };

#define TYPE_STATUS cl_int
#define TYPE_OBJECT Handle
#define TYPE_NOTHING void

typedef struct {
#define FUNCTION(returns, name, count, ...) TYPE_##returns (*name)(__VA_ARGS__);
#define WINDOWS_ONLY(name) void *name;
#include "common/functions.def"
#undef FUNCTION
#undef WINDOWS_ONLY
} Dispatch;

// What lies beneath the library: the next layer, or the real libOpenCL.
extern Dispatch driver;

// Puts `replacement` in the table, unless there is no such function beneath it.
#define INTERCEPT(table, name, replacement) ((table)->name = driver.name ? (replacement) : NULL)
