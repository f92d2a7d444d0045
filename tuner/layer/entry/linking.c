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

EXPORTED atomic_bool lwstune_started;
static const char STARTED[] = "lwstune_started";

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

static ElfW(Addr) dynamic_value(const struct dl_phdr_info *object, int tag) {
    for (const ElfW(Dyn) *entry = dynamic_section(object); entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == tag) {
            return entry->d_un.d_ptr;
        }
    }
    return 0;
}

static const char *string_table(const struct dl_phdr_info *object) {
    ElfW(Addr) table = dynamic_value(object, DT_STRTAB);
    return pointer(table < object->dlpi_addr ? table + object->dlpi_addr : table); // only some linkers have added it
}

// Objects come in the order of loading, so the first that is linked with libOpenCL decided which one.
static int find_linked(struct dl_phdr_info *object, size_t size, void *result) {
    (void)size;
    Request *request = result;
    const ElfW(Dyn) *entries = dynamic_section(object);
    const char *strings = string_table(object);
    for (const ElfW(Dyn) *entry = entries; entry && entry->d_tag != DT_NULL; entry++) {
        const char *needed = entry->d_tag == DT_NEEDED ? strings + entry->d_un.d_val : "";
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

// Opening every library in order to ask it could run its constructors out of turn.
static int list_copies(struct dl_phdr_info *object, size_t size, void *paths) {
    (void)size;
    enum { MAX_STRING_BYTES = 16384 }; // far more than ours
    size_t length = dynamic_value(object, DT_STRSZ);
    if (length && length <= MAX_STRING_BYTES && memmem(string_table(object), length, STARTED, sizeof STARTED)) {
        text_append(paths, object->dlpi_name, strlen(object->dlpi_name) + 1);
    }
    return 0;
}

bool has_other_copy_started(void) {
    Text paths = {0};
    dl_iterate_phdr(list_copies, &paths);
    bool found = false;
    for (size_t at = 0; !found && at < paths.length; at += strlen(paths.data + at) + 1) {
        void *copy = dlopen(paths.data + at, RTLD_LAZY | RTLD_NOLOAD); // a copy is never unloaded
        const atomic_bool *started = copy ? dlsym(copy, STARTED) : NULL;
        found = started && started != &lwstune_started && *started;
    }
    text_free(&paths);
    return found;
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
