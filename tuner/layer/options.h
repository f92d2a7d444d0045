// Build options in the form that is hashed. It mirrors lwstune/source/options.py.
#pragma once

#include "text.h"

typedef struct {
    Text words;   // JSON strings with commas between them
    Text folders; // those of -I, each followed by a zero byte
} Options;

// Adds to `options`, so that a linker's can follow a compiler's.
void options_parse(Options *options, const char *given);
void options_free(Options *options);
