#include "entry/layer.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "entry/calls.h"

enum { ENTRY_COUNT = sizeof(Dispatch) / sizeof(void *), MAX_LOADERS = 16 };

Dispatch driver;
static Dispatch intercepted;
static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
static const void *loaders[MAX_LOADERS]; // where each was loaded
static size_t loader_count;

const Dispatch *library_start(const Dispatch *beneath, size_t entry_count) {
    static bool started;
    pthread_mutex_lock(&starting);
    if (!started) {
        memcpy(&driver, beneath, (entry_count < ENTRY_COUNT ? entry_count : ENTRY_COUNT) * sizeof(void *));
        choose_calls(&intercepted);
        started = true;
    }
    pthread_mutex_unlock(&starting);
    return &intercepted;
}

// Returns false if the loader was there already.
static bool add_loader(const void *function) {
    Dl_info place;
    if (!dladdr(function, &place)) {
        return true;
    }
    if (is_layer_of(function)) {
        return false;
    }
    dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD); // `driver` may point into it for good
    pthread_mutex_lock(&starting);
    if (loader_count < MAX_LOADERS) {
        loaders[loader_count++] = place.dli_fbase;
    }
    pthread_mutex_unlock(&starting);
    return true;
}

bool is_layer_of(const void *function) {
    Dl_info place;
    if (!dladdr(function, &place)) {
        return false;
    }
    bool found = false;
    pthread_mutex_lock(&starting);
    for (size_t i = 0; i < loader_count; i++) {
        found |= loaders[i] == place.dli_fbase;
    }
    pthread_mutex_unlock(&starting);
    return found;
}

cl_int clGetLayerInfo(cl_uint name, size_t size, void *value, size_t *size_out) {
    static const cl_uint version = 100;
    static const char title[] = "lwstune";
    size_t needed = name == CL_LAYER_NAME ? sizeof title : sizeof version;
    if ((name != CL_LAYER_NAME && name != CL_LAYER_API_VERSION) || (value && size < needed)) {
        return CL_INVALID_VALUE;
    }
    if (value) {
        memcpy(value, name == CL_LAYER_NAME ? (const void *)title : &version, needed);
    }
    if (size_out) {
        *size_out = needed;
    }
    return CL_SUCCESS;
}

static cl_int join(const void *loader, cl_uint entry_count, const Dispatch *beneath, cl_uint *count_out,
                   const Dispatch **table_out) {
    // Named twice to one loader, the library would see each launch twice.
    if (!beneath || !count_out || !table_out || !add_loader(loader)) {
        return CL_INVALID_VALUE;
    }
    *table_out = library_start(beneath, entry_count);
    *count_out = entry_count < ENTRY_COUNT ? entry_count : ENTRY_COUNT;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint entry_count, const Dispatch *beneath, cl_uint *count_out, const Dispatch **table_out) {
    return join(__builtin_return_address(0), entry_count, beneath, count_out, table_out);
}

cl_int clInitLayerWithProperties(cl_uint entry_count, const Dispatch *beneath, cl_uint *count_out,
                                 const Dispatch **table_out, Input properties) {
    (void)properties;
    return join(__builtin_return_address(0), entry_count, beneath, count_out, table_out);
}

// There is nothing to undo: the library and its loaders stay in memory until the process ends.
cl_int clDeinitLayer(void) {
    return CL_SUCCESS;
}
