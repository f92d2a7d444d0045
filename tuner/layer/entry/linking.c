#include "entry/linking.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/loaders.h"
#include "common/text.h"

#ifdef __GLIBC__
#include <execinfo.h>
#endif

// The linker's tables hold addresses as integers.
static void *pointer(ElfW(Addr) address) {
    return (void *)address; // NOLINT(performance-no-int-to-ptr)
}

static const ElfW(Dyn) * dynamic_section(const struct dl_phdr_info *object) {
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type == PT_DYNAMIC) {
            return pointer(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
        }
    }
    return NULL;
}

// Objects come in the order of loading, so the first that is linked with libOpenCL decided which one.
static int find_linked(struct dl_phdr_info *object, size_t size, void *result) {
    (void)size;
    Request *request = result;
    const ElfW(Dyn) *entries = dynamic_section(object);
    ElfW(Addr) strings = 0;
    for (const ElfW(Dyn) *entry = entries; entry && entry->d_tag != DT_NULL; entry++) {
        strings = entry->d_tag == DT_STRTAB ? entry->d_un.d_ptr : strings;
    }
    strings += strings < object->dlpi_addr ? object->dlpi_addr : 0; // only some linkers have added it
    for (const ElfW(Dyn) *entry = entries; entry && entry->d_tag != DT_NULL; entry++) {
        const char *needed = entry->d_tag == DT_NEEDED ? pointer(strings + entry->d_un.d_val) : "";
        const char *name = strchr(needed, '/') ? NULL : opencl_name(needed);
        if (name && (!request->is_for_us || name == request->name)) {
            *request = (Request){name, entries, request->is_for_us};
            return 1;
        }
    }
    return 0;
}

static int list_opencl(struct dl_phdr_info *object, size_t size, void *paths) {
    (void)size;
    if (object->dlpi_name && opencl_name(object->dlpi_name)) {
        text_append(paths, object->dlpi_name, strlen(object->dlpi_name) + 1);
    }
    return 0;
}

static const char *name_of_drop_in(void) {
    Text paths = {0};
    dl_iterate_phdr(list_opencl, &paths);
    const char *name = NULL;
    for (size_t at = 0; !name && at < paths.length; at += strlen(paths.data + at) + 1) {
        void *library = dlopen(paths.data + at, RTLD_LAZY | RTLD_NOLOAD);
        if (library) {
            name = is_drop_in(library) ? opencl_name(paths.data + at) : NULL;
            dlclose(library);
        }
    }
    text_free(&paths);
    return name;
}

static const void *caller_of_dlopen(void) {
#ifdef __GLIBC__
    static const char *const between[] = {"ld-", "libc.so", "libc-2", "libdl.so", "libdl-2"};
    void *frames[32];
    int count = backtrace(frames, sizeof frames / sizeof *frames);
    bool is_past_linker = false;
    for (int i = 0; i < count; i++) {
        Dl_info place;
        const char *slash = dladdr(frames[i], &place) && place.dli_fname ? strrchr(place.dli_fname, '/') : NULL;
        bool is_between = false;
        for (size_t known = 0; slash && known < sizeof between / sizeof *between; known++) {
            is_between |= starts_with(slash + 1, between[known]);
        }
        if (is_past_linker && !is_between) {
            return frames[i];
        }
        is_past_linker |= is_between;
    }
#endif
    return NULL;
}

Request find_request(void) {
    const char *name = name_of_drop_in();
    Request request = {name ? name : opencl_name("libOpenCL.so.1"), NULL, name};
    if (!dl_iterate_phdr(find_linked, &request) && name) {
        request.asker = caller_of_dlopen();
    }
    return request;
}

#ifdef __GLIBC__
// The linker passes over a symbol that has no address.
static int clear_symbol(struct dl_phdr_info *object, size_t size, void *entry) {
    (void)size;
    ElfW(Addr) address = (ElfW(Addr))entry, page = address & -(ElfW(Addr))getpagesize();
    size_t length = address + sizeof(ElfW(Sym)) - page;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
        if (part->p_type == PT_LOAD && address - (object->dlpi_addr + part->p_vaddr) < part->p_memsz) {
            int rights = PROT_READ | (part->p_flags & PF_W ? PROT_WRITE : 0) | (part->p_flags & PF_X ? PROT_EXEC : 0);
            if (mprotect(pointer(page), length, rights | PROT_WRITE) == 0) {
                ElfW(Sym) *symbol = entry;
                symbol->st_value = 0;
                symbol->st_shndx = SHN_UNDEF;
                mprotect(pointer(page), length, rights);
            }
            return 1;
        }
    }
    return 0;
}

void stop_exporting(const void *function) {
    Dl_info place;
    void *symbol = NULL;
    if (dladdr1(function, &place, &symbol, RTLD_DL_SYMENT) && symbol) {
        dl_iterate_phdr(clear_symbol, symbol);
    }
}
#else
void stop_exporting(const void *function) {
    (void)function;
}
#endif
