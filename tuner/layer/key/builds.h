// A Build says what a built program is: its code and options. Kernels share it, and it never changes.
#pragma once

#include <stdatomic.h>

#include "common/digest.h"
#include "key/options.h"

typedef struct {
    atomic_int references;
    Text source; // what is hashed: with includes inlined; for a binary of unknown source, the binary as comments
    Text files;  // what is compiled, if there are includes or several units; see lwstune/capture/sources.py
    Options options;
    Digest code, options_digest;
    bool is_binary;
} Build;

Build *build_new(void);
// Hashes the source. If the Build is not `whole`, or memory ran out, it is released and NULL returned.
Build *build_finish(Build *build, bool whole);
// Both accept NULL.
Build *build_retain(Build *build);
void build_release(Build *build);
// Writes FOLDER/sources/CODE.cl and, if the Build has `files`, CODE.jsonl, unless they exist.
bool build_save_source(const Build *build, const char *folder);
void source_path(Text *path, const char *folder, Digest code, const char *suffix);
