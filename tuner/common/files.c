#include "common/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool is_file(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

// Returns an errno, or 0.
static int read_all(int file, size_t limit, Text *contents) {
    struct stat status;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode)) {
        return EINVAL;
    }
    if ((unsigned long long)status.st_size > limit) {
        return EFBIG;
    }
    size_t size = (size_t)status.st_size;
    char *data = malloc(size + 1);
    if (!data) {
        return ENOMEM;
    }
    size_t length = 0;
    while (length < size) {
        ssize_t got = read(file, data + length, size - length);
        if (got <= 0) {
            free(data);
            return EIO;
        }
        length += (size_t)got;
    }
    data[length] = 0;
    *contents = (Text){.data = data, .length = length, .capacity = length + 1};
    return 0;
}

bool read_file(const char *path, size_t limit, Text *contents) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) {
        return false;
    }
    int error = read_all(file, limit, contents);
    close(file);
    errno = error;
    return error == 0;
}

static bool write_and_close(int file, const char *data, size_t length) {
    if (file < 0) {
        return false;
    }
    while (length) {
        ssize_t written = write(file, data, length);
        if (written <= 0) {
            break;
        }
        data += written;
        length -= (size_t)written;
    }
    return close(file) == 0 && length == 0;
}

bool make_folders_for(char *path) {
    char *slash = strrchr(path, '/');
    if (!slash || slash == path) {
        return true;
    }
    *slash = 0;
    bool exists = !mkdir(path, 0700) || errno == EEXIST ||
                  (errno == ENOENT && make_folders_for(path) && (!mkdir(path, 0700) || errno == EEXIST));
    *slash = '/';
    return exists;
}

void *map_reserved(int file, size_t size) {
    bool reserved = posix_fallocate(file, 0, (off_t)size) == 0;
    void *mapped = reserved ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
    return mapped == MAP_FAILED ? NULL : mapped;
}

bool write_file(const char *path, const void *data, size_t length) {
    Text draft = {0};
    text_format(&draft, "%s.XXXXXX", path);
    if (draft.failed) {
        return false;
    }
    make_folders_for(draft.data);
    bool written = write_and_close(mkostemp(draft.data, O_CLOEXEC), data, length) && rename(draft.data, path) == 0;
    if (!written) {
        int error = errno;
        unlink(draft.data);
        errno = error;
    }
    text_free(&draft);
    return written;
}

bool append_to_file(const char *path, const Text *text) {
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC;
    return !text->failed && write_and_close(open(path, flags, 0600), text->data, text->length);
}
