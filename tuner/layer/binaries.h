// Tracing a binary to the source that it was built from, through notes in the user's cache folder.
#pragma once

#include "builds.h"

typedef struct {
    const uint8_t *bytes;
    size_t length;
} Binary;

// The program took this binary, perhaps to load it on a later run.
void binary_note(Binary binary, const Build *build);
// The Build that was noted for it, or NULL.
Build *binary_recall(Binary binary);
// Whether to refuse a binary of unknown source, so that the program builds the source and caches that anew.
bool binary_should_refuse(Binary binary);
// A binary as source text, in the form of lwstune/source/binary.py.
void binary_as_text(Binary binary, Text *text);
