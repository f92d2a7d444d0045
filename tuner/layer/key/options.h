// Build options in the form that is hashed. It mirrors lwstune/source/options.py.
#pragma once

#include "common/text.h"

typedef struct {
    Text words;             // JSON strings with commas between them
    Text folders;           // those of -I, each followed by a zero byte
    bool reads_other_files; // by -include or the like, which the code does not cover
    const char *source;     // if set, a forced option counts only if it can affect this text
} Options;

// Each of these adds to `options`.
void options_parse(Options *options, const char *given);
// Leaves out macros and the like, which come too late to have any effect.
void options_parse_linkers(Options *options, const char *given);
// For options that something else adds to the program's. Only those that can change what the source means count.
void options_parse_forced(Options *options, const char *given);
void options_free(Options *options);
