#include "key/builds.h"

#include <stdlib.h>

#include "common/files.h"

Build *build_new(void) {
    Build *build = calloc(1, sizeof *build);
    if (build) {
        atomic_init(&build->references, 1);
    }
    return build;
}

Build *build_finish(Build *build, bool whole) {
    if (!whole || build->options.reads_other_files || build->source.failed || build->files.failed ||
        build->options.words.failed || build->options.folders.failed) {
        build_release(build);
        return NULL;
    }
    build->code = digest_of(text_string(&build->source), build->source.length);
    build->options_digest = digest_of(text_string(&build->options.words), build->options.words.length);
    return build;
}

Build *build_retain(Build *build) {
    if (build) {
        atomic_fetch_add(&build->references, 1);
    }
    return build;
}

void build_release(Build *build) {
    if (build && atomic_fetch_sub(&build->references, 1) == 1) {
        text_free(&build->source);
        text_free(&build->files);
        options_free(&build->options);
        free(build);
    }
}

void source_path(Text *path, const char *folder, Digest code, const char *suffix) {
    text_format(path, "%s/sources/", folder);
    text_add_hex(path, &code, sizeof code);
    text_add(path, suffix);
}

static bool save(const Text *text, const char *folder, Digest code, const char *suffix) {
    Text path = {0};
    source_path(&path, folder, code, suffix);
    bool saved = !path.failed && (is_file(path.data) || write_file(path.data, text->data, text->length));
    text_free(&path);
    return saved;
}

// The files go first, as a source without them is taken for the whole program.
bool build_save_source(const Build *build, const char *folder) {
    return (!build->files.length || save(&build->files, folder, build->code, ".jsonl")) &&
           save(&build->source, folder, build->code, ".cl");
}
