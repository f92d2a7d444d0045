#include "common/loaders.h"

#include <dlfcn.h>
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

static void *open_unless_ours(const char *path) {
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (library && (dlsym(library, "lwstune_drop_in") || !dlsym(library, "clGetPlatformIDs"))) {
        dlclose(library);
        return NULL;
    }
    return library;
}

static void *open_in_folders(const char *folders) {
    void *library = NULL;
    for (const char *at = folders ? folders : ""; *at && !library; at += strspn(at, ":")) {
        int length = (int)strcspn(at, ":");
        for (size_t i = 0; length && !library && i < sizeof NAMES / sizeof *NAMES; i++) {
            Text path = {0};
            text_format(&path, "%.*s/%s", length, at, NAMES[i]);
            library = !path.failed && is_file(path.data) ? open_unless_ours(path.data) : NULL;
            text_free(&path);
        }
        at += length;
    }
    return library;
}

// The program's search path, which has its run path too. The system's folders come after the linker's cache.
static void list_search_path(Text *own, Text *system) {
#ifdef __GLIBC__
    void *program = dlopen(NULL, RTLD_LAZY);
    Dl_serinfo sizes;
    Dl_serinfo *search = program && dlinfo(program, RTLD_DI_SERINFOSIZE, &sizes) == 0 ? malloc(sizes.dls_size) : NULL;
    if (search && dlinfo(program, RTLD_DI_SERINFOSIZE, search) == 0 && dlinfo(program, RTLD_DI_SERINFO, search) == 0) {
        const Dl_serpath *paths = search->dls_serpath;
        for (unsigned i = 0; i < search->dls_cnt; i++) {
            bool is_system = starts_with(paths[i].dls_name, "/lib") || starts_with(paths[i].dls_name, "/usr/lib");
            text_format(is_system ? system : own, "%s:", paths[i].dls_name);
        }
    }
    free(search);
#else
    (void)own;
#endif
    text_add(system, USUAL_FOLDERS);
}

// The linker's cache has a header of 48 bytes, and then 24 for each library, with offsets to its name and path.
static void *open_from_cache(void) {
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
        if (entry.name < length && entry.path < length && starts_with(start + entry.name, "libOpenCL.so")) {
            library = open_unless_ours(start + entry.path);
        }
    }
    text_free(&cache);
    return library;
}

void *open_real_opencl(void) {
    const char *named = getenv("LWSTUNE_OPENCL");
    if (named && *named) {
        return open_unless_ours(named);
    }
    Text own = {0}, system = {0};
    list_search_path(&own, &system);
    void *library = open_in_folders(getenv("LD_LIBRARY_PATH"));
    library = library ? library : open_in_folders(own.data);
    library = library ? library : open_from_cache();
    library = library ? library : open_in_folders(system.data);
    text_free(&own);
    text_free(&system);
    return library;
}
