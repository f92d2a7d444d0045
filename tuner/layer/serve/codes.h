// Remembering what is known of each kernel's code, however often the program makes the kernel again.
#pragma once

#include "serve/choices.h"

// It lives as long as the process. NULL if the driver will not describe the kernel, or there are too many.
// Call it with the lock held, which it gives up while it asks the driver.
Code *code_of_kernel(const Plan *plan, Handle handle, Kernel *kernel, Handle device);
