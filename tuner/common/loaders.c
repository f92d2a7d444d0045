#include "common/loaders.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "common/files.h"

#if UINTPTR_MAX > UINT32_MAX
#define LIB "lib64"
#else
#define LIB "lib"
#endif

static const char *const NAMES[] = {"libOpenCL.so.1", "libOpenCL.so"};
static const char USUAL_FOLDERS[] = "/usr/" LIB ":/usr/lib:/usr/local/lib:/vendor/" LIB ":/system/vendor/" LIB;

const char *opencl_name(const char *path) {
    const char *slash = strrchr(path, '/');
    for (size_t i = 0; i < sizeof NAMES / sizeof *NAMES; i++) {
        if (strcmp(slash ? slash + 1 : path, NAMES[i]) == 0) {
            return NAMES[i];
        }
    }
    return NULL;
}

bool is_drop_in(void *library) {
    return dlsym(library, "lwstune_drop_in");
}

bool is_driver_loader(const void *function) {
    enum { MAX_LOADER_BYTES = 8 << 20 }; // anything larger is a driver
    static const char folder[] = "OpenCL/vendors";
    Dl_info place;
    Text file = {0};
    bool found = dladdr(function, &place) && read_file(place.dli_fname, MAX_LOADER_BYTES, &file) &&
                 memmem(file.data, file.length, folder, strlen(folder));
    text_free(&file);
    return found;
}

static void *open_unless_ours(const char *path) {
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (library && (is_drop_in(library) || !dlsym(library, "clGetPlatformIDs"))) {
        dlclose(library);
        return NULL;
    }
    return library;
}

static void *open_in_folders(const char *name, const char *folders) {
    void *library = NULL;
    for (const char *at = folders ? folders : ""; *at && !library; at += strspn(at, ":")) {
        int length = (int)strcspn(at, ":");
        Text path = {0};
        text_format(&path, "%.*s/%s", length, at, name);
        library = length && !path.failed && is_file(path.data) ? open_unless_ours(path.data) : NULL;
        text_free(&path);
        at += length;
    }
    return library;
}

#ifdef __GLIBC__
// The linker's built-in folders end its list. One that stands there twice was named by somebody as well.
static bool is_built_in(const Dl_serpath *paths, unsigned at, unsigned count) {
    static const char *const patterns[] = {"/lib", "/lib[36][24]", "/lib/*-linux-*"};
    const char *folder = paths[at].dls_name;
    for (unsigned i = at + 1; i < count; i++) {
        if (strcmp(paths[i].dls_name, folder) == 0) {
            return false;
        }
    }
    folder += starts_with(folder, "/usr/") ? strlen("/usr") : 0;
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++) {
        if (fnmatch(patterns[i], folder, FNM_PATHNAME) == 0) {
            return true;
        }
    }
    return false;
}

// The asker's search path has its run path, and LD_LIBRARY_PATH as it was when the process started.
static void list_search_path(const void *asker, Text *before_cache, Text *after_cache) {
    Dl_info place;
    void *object = NULL;
    if (!asker || !dladdr1(asker, &place, &object, RTLD_DL_LINKMAP)) {
        object = dlopen(NULL, RTLD_LAZY);
    }
    Dl_serinfo sizes;
    Dl_serinfo *search = object && dlinfo(object, RTLD_DI_SERINFOSIZE, &sizes) == 0 ? malloc(sizes.dls_size) : NULL;
    if (search && dlinfo(object, RTLD_DI_SERINFOSIZE, search) == 0 && dlinfo(object, RTLD_DI_SERINFO, search) == 0) {
        const Dl_serpath *paths = search->dls_serpath;
        unsigned named = search->dls_cnt;
        while (named && is_built_in(paths, named - 1, search->dls_cnt)) {
            named--;
        }
        for (unsigned i = 0; i < search->dls_cnt; i++) {
            text_format(i < named ? before_cache : after_cache, "%s:", paths[i].dls_name);
        }
    }
    free(search);
}
#else
static void list_search_path(const void *asker, Text *before_cache, Text *after_cache) {
    (void)asker, (void)after_cache;
    const char *folders = getenv("LD_LIBRARY_PATH");
    text_add(before_cache, folders ? folders : "");
}
#endif

// The linker's cache has a header of 48 bytes, and then 24 for each library, with offsets to its name and path.
static void *open_from_cache(const char *name) {
    enum { COUNT_AT = 20, HEADER_BYTES = 48, ENTRY_BYTES = 24, MAX_CACHE_BYTES = 64 << 20 };
    static const char magic[] = "glibc-ld.so.cache1.1";
    Text cache = {0};
    read_file("/etc/ld.so.cache", MAX_CACHE_BYTES, &cache);
    const char *start = cache.length ? memmem(cache.data, cache.length, magic, strlen(magic)) : NULL;
    size_t length = start ? cache.length - (size_t)(start - cache.data) : 0;
    uint32_t count = 0;
    if (length >= HEADER_BYTES) {
        memcpy(&count, start + COUNT_AT, sizeof count);
    }
    void *library = NULL;
    for (size_t i = 0; !library && i < count && HEADER_BYTES + (i + 1) * ENTRY_BYTES <= length; i++) {
        struct {
            uint32_t flags, name, path;
        } entry;
        memcpy(&entry, start + HEADER_BYTES + i * ENTRY_BYTES, sizeof entry);
        if (entry.name < length && entry.path < length && strcmp(start + entry.name, name) == 0) {
            library = open_unless_ours(start + entry.path);
        }
    }
    text_free(&cache);
    return library;
}

void *open_real_opencl_for(const char *name, const void *asker) {
    const char *named = getenv("LWSTUNE_OPENCL");
    if (named && *named) {
        return open_unless_ours(named);
    }
    Text before_cache = {0}, after_cache = {0};
    list_search_path(asker, &before_cache, &after_cache);
    text_add(&after_cache, USUAL_FOLDERS);
    // A program that is refused one name tries the other, and the drop-in has kept it from being refused.
    const char *names[] = {name, NAMES[strcmp(name, NAMES[0]) == 0]};
    void *library = NULL;
    for (size_t i = 0; !library && i < sizeof names / sizeof *names; i++) {
        library = open_in_folders(names[i], before_cache.data);
        library = library ? library : open_from_cache(names[i]);
        library = library ? library : open_in_folders(names[i], after_cache.data);
    }
    text_free(&before_cache);
    text_free(&after_cache);
    return library;
}

void *open_real_opencl(void) {
    return open_real_opencl_for(NAMES[0], NULL);
}
