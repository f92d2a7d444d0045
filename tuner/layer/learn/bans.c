#include "learn/bans.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/files.h"
#include "common/table.h"
#include "tracking/settings.h"

enum { MARKS = 1024, MAX_BANNED_BYTES = 4 << 20 };

static uint64_t *marks; // 0 where there is none
static Text marks_path;
static pid_t owner;
static Table banned;

static uint64_t name_of(Digest site, Size size) {
    uint64_t words[5] = {size.axes[0], size.axes[1], size.axes[2]};
    memcpy(words + 3, &site, sizeof site);
    Digest digest = fingerprint_of(words, sizeof words);
    memcpy(words, &digest, sizeof digest);
    return words[0] | 1;
}

// Adds them to `names` too, if that is given.
static void read_names(const char *path, Text *names) {
    Text contents = {0};
    read_file(path, MAX_BANNED_BYTES, &contents);
    for (uint64_t *name = (uint64_t *)contents.data, left = contents.length / sizeof *name; left; name++, left--) {
        Key key = {name, 1};
        if (*name && !table_find(&banned, key) && table_add(&banned, key, 0) && names) {
            text_append(names, name, sizeof *name);
        }
    }
    text_free(&contents);
}

// A process holds the lock on its file for as long as it has it mapped.
static void collect_from_the_dead(const char *folder, const char *list) {
    DIR *entries = opendir(folder);
    for (struct dirent *entry; entries && (entry = readdir(entries));) {
        Text path = {0}, names = {0};
        text_format(&path, "%s/%s", folder, entry->d_name);
        int file = starts_with(entry->d_name, "trying-") && !path.failed
                       ? open(path.data, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                       : -1;
        if (file >= 0 && flock(file, LOCK_EX | LOCK_NB) == 0 && lseek(file, 0, SEEK_END) > 0) {
            read_names(path.data, &names);
            if (!names.length || append_to_file(list, &names)) {
                unlink(path.data);
            }
        }
        if (file >= 0) {
            close(file);
        }
        text_free(&path);
        text_free(&names);
    }
    if (entries) {
        closedir(entries);
    }
}

static void map_marks(const char *folder) {
    text_format(&marks_path, "%s/trying-XXXXXX", folder);
    int file = !marks_path.failed && make_folders_for(marks_path.data) ? mkostemp(marks_path.data, O_CLOEXEC) : -1;
    if (file >= 0) {
        flock(file, LOCK_EX);
        marks = map_reserved(file, MARKS * sizeof *marks);
        owner = getpid();
        close(file);
    }
}

static void start(void) {
    static bool is_started;
    Text folder = {0}, list = {0};
    if (is_started) {
        return;
    }
    is_started = true;
    text_format(&folder, "%s/crashes", settings.learn);
    text_format(&list, "%s/crashes/sizes", settings.learn);
    if (!folder.failed && !list.failed) {
        collect_from_the_dead(folder.data, list.data);
        read_names(list.data, NULL);
        map_marks(folder.data);
    }
    text_free(&folder);
    text_free(&list);
}

bool is_banned(Digest site, Size size) {
    start();
    return table_find(&banned, (Key){&(uint64_t){name_of(site, size)}, 1});
}

int ban_if_we_die(Digest site, Size size) {
    static int next;
    start();
    for (int tries = 0; marks && tries < MARKS; tries++) {
        next = (next + 1) % MARKS;
        if (!marks[next]) {
            marks[next] = name_of(site, size);
            return next;
        }
    }
    return NO_MARK;
}

void ban_lift(int mark) {
    if (mark != NO_MARK) {
        marks[mark] = 0;
    }
}

void bans_lift_all(void) {
    if (owner == getpid()) {
        unlink(marks_path.data);
    }
}
