// What the library asks of the dynamic linker: who loaded it, what else is loaded, and what it seems to export.
#pragma once

#include <stdatomic.h>

#include "common/opencl.h"

typedef struct {
    const char *name;  // "libOpenCL.so.1" or "libOpenCL.so"
    const void *asker; // an address in the library or program that wants it; NULL for the main program
    bool is_for_us;    // a drop-in was loaded under that name, as opposed to a layer or through LD_PRELOAD
} Request;

// Who asked for libOpenCL? A caller of dlopen can be found only while the library is being loaded.
Request find_request(void);
// A process may hold several copies of the library, such as a shipped one and that of `run`. Only one may work.
EXPORTED extern atomic_bool lwstune_started;
bool has_other_copy_started(void);
// After this, dlsym no longer finds the function. Where the system does not allow that, nothing happens.
void stop_exporting(const void *function);
