// Finding the libOpenCL that the program would have loaded, had the drop-in not come first.
#pragma once

// A handle from dlopen, or NULL. LWSTUNE_OPENCL names the file outright.
void *open_real_opencl(void);
