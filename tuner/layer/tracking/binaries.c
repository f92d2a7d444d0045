#include "tracking/binaries.h"

#include <string.h>

#include "common/files.h"
#include "key/includes.h"
#include "tracking/settings.h"

enum { BYTES_PER_LINE = 64, MAX_FILES_BYTES = 8 * MAX_SOURCE_BYTES };

static bool note_path(Text *path, const char *kind, Digest digest) {
    if (!settings.cache) {
        return false;
    }
    text_format(path, "%s/%s/", settings.cache, kind);
    text_add_hex(path, &digest, sizeof digest);
    return !path->failed;
}

// A note holds the code's 16 bytes, + or - for whether the Build has files, and then the options.
void binary_note(Digest binary, const Build *build) {
    Text path = {0}, note = {0};
    text_append(&note, &build->code, sizeof build->code);
    text_add(&note, build->files.length ? "+" : "-");
    text_add(&note, text_string(&build->options.words));
    if (!note.failed && note_path(&path, "binaries", binary) && build_save_source(build, settings.cache)) {
        write_file(path.data, note.data, note.length);
    }
    text_free(&path);
    text_free(&note);
}

static bool read_saved(Digest code, const char *suffix, Text *text) {
    Text path = {0};
    source_path(&path, settings.cache, code, suffix);
    bool found = !path.failed && read_file(path.data, MAX_FILES_BYTES, text);
    text_free(&path);
    return found;
}

static Build *build_from_note(const Text *note) {
    Digest code;
    memcpy(&code, note->data, sizeof code);
    char sign = note->data[sizeof code];
    Build *build = sign == '+' || sign == '-' ? build_new() : NULL;
    if (!build) {
        return NULL;
    }
    text_add(&build->options.words, note->data + sizeof code + 1);
    build = build_finish(build, read_saved(code, ".cl", &build->source) &&
                                    (sign == '-' || read_saved(code, ".jsonl", &build->files)));
    if (build && memcmp(&build->code, &code, sizeof code) != 0) {
        build_release(build);
        return NULL;
    }
    return build;
}

Build *binary_recall(Digest binary) {
    Text path = {0}, note = {0};
    bool noted = note_path(&path, "binaries", binary) && read_file(path.data, MAX_SOURCE_BYTES, &note);
    Build *build = noted && note.length > sizeof(Digest) ? build_from_note(&note) : NULL;
    text_free(&path);
    text_free(&note);
    return build;
}

bool binary_mark_refused(Digest binary) {
    Text path = {0};
    bool is_first = note_path(&path, "refused", binary) && !is_file(path.data) && write_file(path.data, "", 0);
    text_free(&path);
    return is_first;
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
