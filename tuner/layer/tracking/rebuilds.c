#include "tracking/rebuilds.h"

#include <string.h>

#include "common/files.h"
#include "common/queries.h"
#include "tracking/binaries.h"
#include "tracking/settings.h"

#ifdef __GLIBC__
#include <dlfcn.h>
#include <execinfo.h>
#endif

// What a known library builds next is the source of the binary that it was refused. OpenCV never replaces a binary
// in its cache, so this is the only way to learn that.
static _Thread_local struct {
    bool is_waiting;
    Digest binary;
    Digest kernel_names;
} refused;

// These libraries hold their kernels' source, and fall back on it. Any other caller may have only the binary.
static bool caller_rebuilds(void) {
#ifdef __GLIBC__
    static const char *const libraries[] = {"libopencv_core.", "libopencv_world.", "cv2.", "_pyclesperanto.",
                                            "libCLIc."};
    void *frames[8];
    int count = backtrace(frames, sizeof frames / sizeof *frames);
    for (int i = 0; i < count; i++) {
        Dl_info place;
        const char *slash = dladdr(frames[i], &place) && place.dli_fname ? strrchr(place.dli_fname, '/') : NULL;
        for (size_t known = 0; slash && known < sizeof libraries / sizeof *libraries; known++) {
            if (starts_with(slash + 1, libraries[known])) {
                return true;
            }
        }
    }
#endif
    return false;
}

static bool digest_kernel_names(Handle program, Digest *digest) {
    Text names = {0};
    bool known = query_text(driver.clGetProgramInfo, program, CL_PROGRAM_KERNEL_NAMES, &names) && names.length;
    *digest = digest_of(text_string(&names), names.length);
    text_free(&names);
    return known;
}

bool rebuild_should_refuse(Handle program, Digest binary) {
    refused.is_waiting = false;
    if (settings.rebuild == REBUILD_NONE || !caller_rebuilds()) {
        return settings.rebuild == REBUILD_ALL;
    }
    // Only once, outside a recording: a program must not be made to compile on every run.
    if (!settings.recording && !binary_mark_refused(binary)) {
        return false;
    }
    warn_once("cached binaries",
              "refused this once, to see their source; the program's warnings about it are harmless");
    refused.binary = binary;
    refused.is_waiting = driver.clBuildProgram(program, 0, NULL, NULL, NULL, NULL) == CL_SUCCESS &&
                         digest_kernel_names(program, &refused.kernel_names);
    return true;
}

void rebuild_report_refusal(void) {
    if (!settings.journal) {
        return;
    }
    Text path = {0};
    text_format(&path, "%s/refused", settings.journal);
    if (!path.failed) {
        write_file(path.data, "", 0);
    }
    text_free(&path);
}

void rebuild_finished(Handle program, const Build *build) {
    Digest names;
    if (refused.is_waiting && build && !build->is_binary && digest_kernel_names(program, &names) &&
        memcmp(&names, &refused.kernel_names, sizeof names) == 0) {
        binary_note(refused.binary, build);
    }
    refused.is_waiting = false;
}
