// Finding the libOpenCL that a program would have loaded, had the drop-in not come first.
#pragma once

#include <stdbool.h>

// A handle from dlopen, or NULL. LWSTUNE_OPENCL names the file outright.
void *open_real_opencl(void);
// The same for one of the two names, on behalf of the library or program in which `asker` is an address.
void *open_real_opencl_for(const char *name, const void *asker);
// "libOpenCL.so.1" or "libOpenCL.so" if that is the file's name, and otherwise NULL.
const char *opencl_name(const char *path);
// Whether this handle leads to lwstune's library.
bool is_drop_in(void *library);
// Whether the library that holds this function sends each call on to the driver that made its object.
bool is_driver_loader(const void *function);
