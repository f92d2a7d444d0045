#include "agent/machine.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <sched.h>
#endif

#include "agent/devices.h"
#include "common/clock.h"
#include "common/files.h"

#ifdef __ANDROID__
#define TEMPORARY "/data/local/tmp"
#else
#define TEMPORARY "/tmp"
#endif

enum { SETTING, CORES, MEMORY, BOOT, TEMPERATURES, LOADER, FREE_CORE, FULL_FOLDER, HAS_LAYERS, CLOCK };
enum { LEAST_FREE_BYTES = 1 << 20, MOST_THERMAL_ZONES = 128, SPIN_NS = 50000000, MOST_LOADER_BYTES = 8 << 20 };

static const char *setting(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

void name_full_folder(Text *name) {
    const char *cache = setting("POCL_CACHE_DIR", setting("XDG_CACHE_HOME", setting("HOME", TEMPORARY)));
    const char *folders[] = {cache, setting("TMPDIR", TEMPORARY)};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        struct statvfs disk;
        if (access(folders[i], W_OK) == 0 && statvfs(folders[i], &disk) == 0 && disk.f_blocks &&
            (uint64_t)(geteuid() ? disk.f_bavail : disk.f_bfree) * disk.f_frsize < LEAST_FREE_BYTES) {
            text_add(name, folders[i]);
            return;
        }
    }
}

// The kernel's files claim a size that they do not have.
static void add_first_line(Text *text, const char *path) {
    char line[80];
    FILE *file = fopen(path, "re");
    if (file && fgets(line, sizeof line, file)) {
        text_add(text, line);
    }
    if (file) {
        (void)fclose(file);
    }
}

static long usable_cores(void) {
#ifdef __linux__
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0) {
        return CPU_COUNT(&cores);
    }
#endif
    return sysconf(_SC_NPROCESSORS_ONLN);
}

// How much of a core this thread gets when it asks for all of one, in percent.
static int free_share_of_a_core(void) {
    clock_t used = clock();
    int64_t start = now_ns(), elapsed = 0;
    while (elapsed < SPIN_NS) {
        elapsed = now_ns() - start;
    }
    return (int)(1e11 * (double)(clock() - used) / CLOCKS_PER_SEC / (double)elapsed);
}

static const char *loader_path(void) {
    Dl_info place;
    load_opencl("");
    return dladdr((void *)driver.clGetPlatformIDs, &place) && place.dli_fname ? place.dli_fname : "";
}

static bool loader_has_layers(void) {
    static const char word[] = "OPENCL_LAYERS";
    Text file = {0};
    bool has = read_file(loader_path(), MOST_LOADER_BYTES, &file) && memmem(file.data, file.length, word, strlen(word));
    text_free(&file);
    return has;
}

cl_int tell_of_machine(const Command *command, Text *answer) {
    switch (command->words[0]) {
    case SETTING:
        text_add(answer, string_of(command) ? setting(command->bytes, "") : "");
        break;
    case CORES:
        text_format(answer, "%ld", usable_cores());
        break;
    case MEMORY:
        text_format(answer, "%lld", (long long)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
        break;
    case BOOT:
        add_first_line(answer, "/proc/sys/kernel/random/boot_id");
        break;
    case TEMPERATURES:
        for (int zone = 0; zone < MOST_THERMAL_ZONES; zone++) {
            char path[64];
            (void)snprintf(path, sizeof path, "/sys/class/thermal/thermal_zone%d/temp", zone);
            add_first_line(answer, path);
        }
        break;
    case LOADER:
        text_add(answer, loader_path());
        break;
    case HAS_LAYERS:
        text_add(answer, loader_has_layers() ? "yes" : "");
        break;
    case CLOCK:
        text_format(answer, "%lld", (long long)now_ns());
        break;
    case FREE_CORE:
        text_format(answer, "%d", free_share_of_a_core());
        break;
    case FULL_FOLDER:
        name_full_folder(answer);
        break;
    default:
        return MALFORMED;
    }
    return CL_SUCCESS;
}

// The bytes are a name, a zero, a value and a zero.
cl_int change_setting(const Command *command, Text *answer) {
    (void)answer;
    const char *name = string_of(command);
    bool has_value = name && strlen(name) + 1 < command->length;
    return has_value && setenv(name, name + strlen(name) + 1, 1) == 0 ? CL_SUCCESS : MALFORMED;
}

// Among all users of the machine. It lasts as long as this process. The answer is the folder, or nothing if it is held.
cl_int lock_device(const Command *command, Text *answer) {
    const char *name = string_of(command);
    if (!name || strspn(name, "0123456789abcdef") != strlen(name)) {
        return MALFORMED;
    }
    text_format(answer, "%s/lwstune-locks", setting("TMPDIR", TEMPORARY));
    if (setting("LWSTUNE_LOCK_DIR", NULL)) {
        text_cut(answer, 0);
        text_add(answer, setting("LWSTUNE_LOCK_DIR", ""));
    }
    Text path = {0};
    text_format(&path, "%s/%s.lock", text_string(answer), name);
    mode_t mask = umask(0);
    for (char *slash = path.failed ? NULL : strchr(path.data + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        mkdir(path.data, strchr(slash + 1, '/') ? 0777 & ~mask : 0777);
        *slash = '/';
    }
    int file = open(text_string(&path), O_RDONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0666);
    int error = file < 0 || flock(file, LOCK_EX | LOCK_NB) != 0 ? errno : 0;
    umask(mask);
    text_free(&path);
    if (error && file >= 0) {
        close(file);
    }
    text_cut(answer, error == EWOULDBLOCK ? 0 : answer->length);
    return error == EWOULDBLOCK ? CL_SUCCESS : error;
}
