// Whole files, in and out. No descriptor stays open, since a program may close or reuse any.
#pragma once

#include "common/text.h"

bool is_file(const char *path);
// Fills an empty Text from a regular file of at most `limit` bytes. On failure, errno says why.
bool read_file(const char *path, size_t limit, Text *contents);
// The file appears whole or not at all. Missing folders are made.
bool write_file(const char *path, const void *data, size_t length);
// Those that a file of this path would lie in. The path is the same afterwards.
bool make_folders_for(char *path);
// Gives an empty file this size, and maps it. NULL if the disk has no room, where a later write would kill the program.
void *map_reserved(int file, size_t size);
bool append_to_file(const char *path, const Text *text);
