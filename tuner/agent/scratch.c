#include "agent/scratch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/files.h"

enum { OPEN_FOLDERS = 16, NEW_FOR_S = 60 };

static const char *scratch;
static int hold = -1;
static Text *listing;

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    (void)remove(path);
    return 0;
}

void remove_folder(const char *folder) {
    nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

// Those that a power cut has left beside it. One that is new may not be held yet.
static void remove_abandoned(const char *folder) {
    const char *slash = strrchr(folder, '/');
    Text path = {0};
    text_append(&path, folder, slash ? (size_t)(slash - folder) + 1 : 0);
    size_t length = path.length;
    DIR *entries = opendir(text_string(&path));
    for (const struct dirent *entry = NULL; entries && (entry = readdir(entries));) {
        struct stat status;
        text_cut(&path, length);
        text_add(&path, entry->d_name);
        if (starts_with(entry->d_name, "run-") && !path.failed && lstat(path.data, &status) == 0 &&
            llabs((long long)time(NULL) - status.st_mtime) > NEW_FOR_S && !is_held(path.data)) {
            remove_folder(path.data);
        }
    }
    if (entries) {
        closedir(entries);
    }
    text_free(&path);
}

bool make_scratch(const char *folder) {
    remove_abandoned(folder);
    scratch = mkdir(folder, 0700) == 0 ? folder : NULL;
    hold = scratch ? open(folder, O_RDONLY | O_CLOEXEC) : -1;
    return hold >= 0 && flock(hold, LOCK_EX) == 0;
}

void remove_scratch(void) {
    if (scratch) {
        flock(hold, LOCK_UN); // first, so that whoever writes there during the removal sees it, and clears up
        remove_folder(scratch);
    }
}

bool is_held(const char *folder) {
    int file = open(folder, O_RDONLY | O_CLOEXEC);
    bool held = file >= 0 && flock(file, LOCK_SH | LOCK_NB) != 0;
    if (file >= 0) {
        close(file);
    }
    return held;
}

static int list_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)place;
    if (type == FTW_F && S_ISREG(status->st_mode)) {
        text_format(listing, "%lld %llu %s%c", (long long)status->st_size, (unsigned long long)status->st_ino,
                    path + strlen(scratch) + 1, 0);
    }
    return 0;
}

// The bytes start with a name and a zero.
static bool path_of(const Command *command, Text *path) {
    if (!scratch || !memchr(command->bytes, 0, command->length) || strstr(command->bytes, "..")) {
        return false;
    }
    text_format(path, "%s/%s", scratch, command->bytes);
    return !path->failed;
}

// For each file under the named folder its size, its inode and its name, and a zero.
cl_int list_files(const Command *command, Text *answer) {
    Text path = {0};
    listing = path_of(command, &path) ? answer : NULL;
    cl_int status = listing ? CL_SUCCESS : MALFORMED;
    if (listing) {
        nftw(path.data, list_entry, OPEN_FOLDERS, FTW_PHYS);
    }
    listing = NULL;
    text_free(&path);
    return status;
}

cl_int get_file(const Command *command, Text *answer) {
    Text path = {0};
    size_t size = command->words[1];
    void *bytes = path_of(command, &path) ? answer_of_size(answer, size) : NULL;
    int file = bytes ? open(path.data, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    ssize_t got = file < 0 ? -1 : pread(file, bytes, size, (off_t)command->words[0]);
    cl_int status = !bytes ? MALFORMED : got < 0 ? errno : CL_SUCCESS;
    if (file >= 0) {
        close(file);
    }
    text_cut(answer, got < 0 ? 0 : (size_t)got);
    text_free(&path);
    return status;
}

// The file appears whole, with its folders.
cl_int put_file(const Command *command, Text *answer) {
    (void)answer;
    Text path = {0};
    cl_int status = MALFORMED;
    if (path_of(command, &path)) {
        size_t start = strlen(command->bytes) + 1;
        status = write_file(path.data, command->bytes + start, command->length - start) ? CL_SUCCESS : ENOSPC;
    }
    text_free(&path);
    return status;
}
