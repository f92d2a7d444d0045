// Tracing a binary to the source that it was built from, through notes in the user's cache folder.
#pragma once

#include "key/builds.h"

typedef struct {
    const uint8_t *bytes;
    size_t length;
} Binary;

// The program took this binary, perhaps to load it on a later run.
void binary_note(Digest binary, const Build *build);
// The Build that was noted for it, or NULL.
Build *binary_recall(Digest binary);
// Returns false if it was marked before, or cannot be.
bool binary_mark_refused(Digest binary);
// A binary as source text, in the form of lwstune/source/binary.py.
void binary_as_text(Binary binary, Text *text);
