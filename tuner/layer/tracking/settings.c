#include "tracking/settings.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/text.h"

enum { ALLOWANCE_MS = 500, MAX_ALLOWANCE_MS = 1 << 30 };

Settings settings;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

// The program may change its environment later.
static const char *copy_of(const char *name) {
    const char *value = variable(name);
    return value ? strdup(value) : NULL;
}

// It may change its working folder too.
static const char *absolute_copy_of(const char *name) {
    const char *value = variable(name);
    char folder[PATH_MAX];
    Text path = {0};
    if (!value || *value == '/' || !getcwd(folder, sizeof folder)) {
        return copy_of(name);
    }
    text_format(&path, "%s/%s", folder, value);
    return path.data;
}

static int64_t allowance_ns(void) {
    const char *value = variable("LWSTUNE_ALLOWANCE_MS");
    char *end = NULL;
    long ms = value ? strtol(value, &end, 10) : ALLOWANCE_MS;
    if ((value && *end) || ms < 0 || ms > MAX_ALLOWANCE_MS) {
        warn_once("LWSTUNE_ALLOWANCE_MS", "it is no whole number of milliseconds up to 2^30, so 500 is used");
        ms = ALLOWANCE_MS;
    }
    return MILLISECONDS(ms);
}

static bool is_set_to(const char *name, const char *wanted) {
    const char *value = variable(name);
    return value && strcmp(value, wanted) == 0;
}

static const char *cache_folder(void) {
    Text folder = {0};
    if (variable("XDG_CACHE_HOME")) {
        text_format(&folder, "%s/lwstune", variable("XDG_CACHE_HOME"));
    } else if (variable("HOME")) {
        text_format(&folder, "%s/.cache/lwstune", variable("HOME"));
    }
    return folder.data;
}

// With one of these, a variant's binary and the program's kernel may be built with different options.
static bool has_forced_options(void) {
    return variable("PYOPENCL_BUILD_OPTIONS") || variable("POCL_EXTRA_BUILD_FLAGS") ||
           variable("AMD_OCL_BUILD_OPTIONS") || variable("AMD_OCL_BUILD_OPTIONS_APPEND") ||
           variable("CLOVER_EXTRA_BUILD_OPTIONS") || variable("CLVK_CLSPV_OPTIONS");
}

static bool has_tray_for_orders(void) {
    Text path = {0};
    text_format(&path, "%s/orders", settings.journal ? settings.journal : "");
    bool has = settings.answers && !path.failed && access(path.data, W_OK) == 0;
    text_free(&path);
    return has;
}

void settings_read(void) {
    const char *cap = variable("LWSTUNE_RECORD");
    settings = (Settings){
        .plan = copy_of("LWSTUNE_PLAN"),
        .journal = copy_of("LWSTUNE_JOURNAL"),
        .learn = absolute_copy_of("LWSTUNE_LEARN"),
        .answers = variable("LWSTUNE_JOURNAL") ? copy_of("LWSTUNE_ANSWERS") : NULL,
        .allowance_ns = allowance_ns(),
        .cache = cache_folder(),
        .max_bytes = cap ? strtoull(cap, NULL, 10) : 0,
        .rebuild = is_set_to("LWSTUNE_REBUILD", "1") ? REBUILD_ALL : REBUILD_KNOWN,
        .keep_own_sizes = is_set_to("LWSTUNE_KEEP_OWN_SIZES", "1"),
        .nearest = !is_set_to("LWSTUNE_NEAREST", "0"),
    };
    if (is_set_to("LWSTUNE_REBUILD", "0")) {
        settings.rebuild = REBUILD_NONE;
    }
    if (is_set_to("LWSTUNE_VARIANTS", "0") || has_forced_options()) {
        settings.variants = VARIANTS_NEVER;
    } else if (is_set_to("LWSTUNE_VARIANTS", "now")) {
        settings.variants = VARIANTS_AT_ONCE;
    }
    settings.has_workshops = has_tray_for_orders();
    settings.specialize =
        is_set_to("LWSTUNE_SPECIALIZE", "1") && settings.has_workshops && settings.variants != VARIANTS_NEVER;
    settings.allowance_ns *= settings.specialize ? 2 : 1;
    settings.recording = cap && settings.journal;
    pthread_atfork(lock, unlock, unlock);
}

void lock(void) {
    pthread_mutex_lock(&mutex);
}

bool try_lock(void) {
    return pthread_mutex_trylock(&mutex) == 0;
}

void unlock(void) {
    pthread_mutex_unlock(&mutex);
}

void warn_once(const char *subject, const char *problem) {
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&warned)) {
        (void)fprintf(stderr, "lwstune: %s: %s\n", subject, problem);
    }
}
