#include "tracking/settings.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"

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

void settings_read(void) {
    const char *cap = variable("LWSTUNE_RECORD");
    settings = (Settings){
        .plan = copy_of("LWSTUNE_PLAN"),
        .journal = copy_of("LWSTUNE_JOURNAL"),
        .cache = cache_folder(),
        .max_bytes = cap ? strtoull(cap, NULL, 10) : 0,
        .rebuild = is_set_to("LWSTUNE_REBUILD", "1") ? REBUILD_ALL : REBUILD_KNOWN,
        .keep_own_sizes = is_set_to("LWSTUNE_KEEP_OWN_SIZES", "1"),
        .nearest = !is_set_to("LWSTUNE_NEAREST", "0"),
    };
    if (is_set_to("LWSTUNE_REBUILD", "0")) {
        settings.rebuild = REBUILD_NONE;
    }
    // A variant that was checked with pyopencl's forced options would be built here without them.
    if (is_set_to("LWSTUNE_VARIANTS", "0") || variable("PYOPENCL_BUILD_OPTIONS")) {
        settings.variants = VARIANTS_NEVER;
    } else if (is_set_to("LWSTUNE_VARIANTS", "now")) {
        settings.variants = VARIANTS_AT_ONCE;
    }
    settings.recording = cap && settings.journal;
    pthread_atfork(lock, unlock, unlock);
}

void lock(void) {
    pthread_mutex_lock(&mutex);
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
