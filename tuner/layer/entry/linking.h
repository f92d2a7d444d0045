// What the drop-in asks of the dynamic linker, in order to look like the libOpenCL that it stands in for.
#pragma once

#include <stdbool.h>

typedef struct {
    const char *name;  // "libOpenCL.so.1" or "libOpenCL.so"
    const void *asker; // an address in the library or program that wants it; NULL for the main program
    bool is_for_us;    // a drop-in was loaded under that name, as opposed to a layer or through LD_PRELOAD
} Request;

// Who asked for libOpenCL? A caller of dlopen can be found only while the library is being loaded.
Request find_request(void);
// After this, dlsym no longer finds the function. Where the system does not allow that, nothing happens.
void stop_exporting(const void *function);
