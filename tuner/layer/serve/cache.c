#include "serve/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/files.h"
#include "tracking/settings.h"

enum { MOST_BYTES = 256 << 20, MAX_DEVICES = 64 };

typedef struct {
    Digest name;
    uint32_t checksum; // of the binary, which follows
} Head;

static Text path_of(const Digest *name) {
    Text path = {.failed = !settings.cache};
    text_format(&path, "%s/variants/", settings.cache ? settings.cache : "");
    text_add_hex(&path, name, name ? sizeof *name : 0);
    return path;
}

static Handle load_from(Text path, Digest name, Handle context, Handle device, const char *options) {
    Text file = {0};
    Handle program = NULL;
    if (!path.failed && read_file(path.data, MOST_BYTES, &file) && file.length > sizeof(Head)) {
        const char *binary = file.data + sizeof(Head);
        size_t length = file.length - sizeof(Head);
        if (memcmp(file.data, &(Head){name, checksum_of(binary, length)}, sizeof(Head)) == 0) {
            program = driver.clCreateProgramWithBinary(context, 1, &device, &length, &binary, NULL, NULL);
        }
        if (program && driver.clBuildProgram(program, 1, &device, options, NULL, NULL) != CL_SUCCESS) {
            driver.clReleaseProgram(program);
            program = NULL;
        }
        (void)(program ? utimensat(AT_FDCWD, path.data, NULL, 0) : unlink(path.data));
    }
    text_free(&path);
    text_free(&file);
    return program;
}

// Where the user's cache cannot be written, `run` keeps what it builds in the journal.
Handle cache_load(Digest name, Handle context, Handle device, const char *options) {
    Handle program = load_from(path_of(&name), name, context, device, options);
    if (program || !settings.has_workshops) {
        return program;
    }
    Text path = {0};
    text_format(&path, "%s/lwstune/variants/", settings.journal);
    text_add_hex(&path, &name, sizeof name);
    return load_from(path, name, context, device, options);
}

// Returns whether the files were too many, and one was removed.
static bool remove_oldest_if_full(DIR *folder) {
    struct dirent oldest = {0};
    struct stat status;
    time_t used_at = 0;
    int64_t total = 0;
    rewinddir(folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 && S_ISREG(status.st_mode)) {
            total += status.st_size;
            if (!oldest.d_name[0] || status.st_mtime < used_at) {
                used_at = status.st_mtime;
                memcpy(oldest.d_name, entry->d_name, strlen(entry->d_name) + 1);
            }
        }
    }
    return total > MOST_BYTES && unlinkat(dirfd(folder), oldest.d_name, 0) == 0;
}

static void prune(void) {
    Text path = path_of(NULL);
    DIR *folder = path.failed ? NULL : opendir(path.data);
    if (folder) {
        while (remove_oldest_if_full(folder)) {
        }
        closedir(folder);
    }
    text_free(&path);
}

void cache_save(Digest name, Handle program) {
    size_t sizes[MAX_DEVICES] = {0}, bytes = 0, built = 0, count = 0;
    driver.clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof sizes, sizes, &bytes);
    for (size_t i = 0; i < MAX_DEVICES; i++) {
        built = sizes[i] ? i : built;
        count += sizes[i] != 0;
    }
    Text path = path_of(&name);
    char *file = count == 1 && !path.failed ? malloc(sizeof(Head) + sizes[built]) : NULL, *places[MAX_DEVICES] = {0};
    places[built] = file ? file + sizeof(Head) : NULL;
    if (file && driver.clGetProgramInfo(program, CL_PROGRAM_BINARIES, bytes, places, NULL) == CL_SUCCESS) {
        memcpy(file, &(Head){name, checksum_of(places[built], sizes[built])}, sizeof(Head));
        write_file(path.data, file, sizeof(Head) + sizes[built]);
        prune();
    }
    free(file);
    text_free(&path);
}
