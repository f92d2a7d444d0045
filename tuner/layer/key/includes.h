// Source in the form that is hashed, with its includes inlined. It mirrors lwstune/source/flat_code.py.
#pragma once

#include "common/text.h"

enum { MAX_SOURCE_BYTES = 16 << 20 };

// A header that the program gave to clCompileProgram.
typedef struct {
    const char *name;
    const Text *text;
} Header;

typedef struct {
    const Text *folders; // each followed by a zero byte
    const Header *headers;
    size_t header_count;
} IncludePath;

// `flat` knows nothing of guards and conditionals, so it is only for hashing. If there is any #include, `files` gets
// what the compiler reads, as lwstune/capture/sources.py describes it.
// Returns false if an include cannot be followed, or the result is too long.
bool inline_includes(const Text *source, IncludePath path, Text *flat, Text *files);
// Adds to `files` the line for one file. A main text's path is empty.
void describe_file(Text *files, const char *path, const Text *text);
