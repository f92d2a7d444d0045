// Source in the form that is hashed, with its includes inlined. It mirrors lwstune/source/includes.py.
#pragma once

#include "text.h"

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

// Returns false if an include cannot be followed, or the result is too long.
bool inline_includes(const Text *source, IncludePath path, Text *result);
// Appends one of several linked sources, and undefines its macros so that the next cannot see them.
void append_unit(Text *linked, const Text *unit);
