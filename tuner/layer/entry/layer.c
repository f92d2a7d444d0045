#include "entry/layer.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "common/loaders.h"
#include "entry/calls.h"
#include "entry/layer_list.h"
#include "entry/linking.h"

enum { ENTRY_COUNT = sizeof(Dispatch) / sizeof(void *), MAX_LOADERS = 16 };

Dispatch driver;
static Dispatch intercepted;
static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
static const void *loaders[MAX_LOADERS]; // where each was loaded
static size_t loader_count;
static _Thread_local unsigned joins; // how often this thread has had a loader take the library as a layer

// Only the first caller's `beneath` is kept. Loaders can share it, as each ends up at the driver that made the
// object. A driver that is itself the libOpenCL knows only its own objects, so it shares with nobody.
static const Dispatch *library_start(const Dispatch *beneath, size_t entry_count, bool is_loader) {
    static bool first_is_loader;
    if (!lwstune_started && has_other_copy_started()) {
        return NULL;
    }
    pthread_mutex_lock(&starting);
    bool may_use = !lwstune_started || (first_is_loader && is_loader);
    if (!lwstune_started) {
        memcpy(&driver, beneath, (entry_count < ENTRY_COUNT ? entry_count : ENTRY_COUNT) * sizeof(void *));
        choose_calls(&intercepted);
        lwstune_started = true;
        first_is_loader = is_loader;
    }
    pthread_mutex_unlock(&starting);
    return may_use ? &intercepted : NULL;
}

// Whether the loader that holds this function has taken the library as a layer.
static bool is_layer_of(const void *function) {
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

const Dispatch *start_as_drop_in(const Dispatch *real) {
    // This makes a loader take its layers, be it `real` itself or one that `real` wraps.
    unsigned joins_before = joins;
    real->clGetPlatformIDs(0, NULL, &(cl_uint){0});
    if (joins != joins_before || is_layer_of(real->clGetPlatformIDs)) {
        return NULL;
    }
    return library_start(real, ENTRY_COUNT, is_driver_loader(real->clGetPlatformIDs));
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
    mend_layer_list();
    // Named twice to one loader, the library would see each launch twice.
    if (!beneath || !count_out || !table_out || !add_loader(loader)) {
        return CL_INVALID_VALUE;
    }
    joins++;
    static const Dispatch no_calls;
    const Dispatch *table = library_start(beneath, entry_count, true);
    *table_out = table ? table : &no_calls;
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
