#include "binaries.h"

#include <string.h>

#include "files.h"
#include "includes.h"
#include "settings.h"

#ifdef __GLIBC__
#include <dlfcn.h>
#include <execinfo.h>
#endif

enum { BYTES_PER_LINE = 64 };

static bool note_path(Text *path, const char *kind, Binary binary) {
    if (!settings.cache) {
        return false;
    }
    Digest digest = digest_of(binary.bytes, binary.length);
    text_format(path, "%s/%s/", settings.cache, kind);
    text_add_hex(path, &digest, sizeof digest);
    return !path->failed;
}

// A note holds the code's 16 bytes, and then the options.
void binary_note(Binary binary, const Build *build) {
    Text path = {0}, note = {0};
    text_append(&note, &build->code, sizeof build->code);
    text_add(&note, text_string(&build->options.words));
    if (!note.failed && note_path(&path, "binaries", binary) && build_save_source(build, settings.cache)) {
        write_file(path.data, note.data, note.length);
    }
    text_free(&path);
    text_free(&note);
}

static Build *build_from_note(const Text *note) {
    Build *build = build_new();
    if (!build) {
        return NULL;
    }
    Digest code;
    memcpy(&code, note->data, sizeof code);
    text_add(&build->options.words, note->data + sizeof code);
    Text path = {0};
    source_path(&path, settings.cache, code);
    build = build_finish(build, !path.failed && read_file(path.data, MAX_SOURCE_BYTES, &build->source));
    text_free(&path);
    if (build && memcmp(&build->code, &code, sizeof code) != 0) {
        build_release(build);
        return NULL;
    }
    return build;
}

Build *binary_recall(Binary binary) {
    Text path = {0}, note = {0};
    bool noted = note_path(&path, "binaries", binary) && read_file(path.data, MAX_SOURCE_BYTES, &note);
    Build *build = noted && note.length >= sizeof(Digest) ? build_from_note(&note) : NULL;
    text_free(&path);
    text_free(&note);
    return build;
}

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

bool binary_should_refuse(Binary binary) {
    if (settings.rebuild) {
        return true;
    }
    if (!caller_rebuilds()) {
        return false;
    }
    // Only once, outside a recording: a program that cannot rewrite its cache must not compile on every run.
    Text path = {0};
    bool refuse = settings.recording ||
                  (note_path(&path, "refused", binary) && !is_file(path.data) && write_file(path.data, "", 0));
    text_free(&path);
    return refuse;
}

void binary_as_text(Binary binary, Text *text) {
    text_add(text, "// lwstune: program binary\n");
    for (size_t at = 0; at < binary.length; at += BYTES_PER_LINE) {
        size_t left = binary.length - at;
        text_add(text, "//");
        text_add_hex(text, binary.bytes + at, left < BYTES_PER_LINE ? left : BYTES_PER_LINE);
        text_add(text, "\n");
    }
}
