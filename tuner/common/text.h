// A string that grows. Running out of memory sets `failed`, so that callers check once, at the end.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    char *data; // ends with a zero byte once anything was added
    size_t length;
    size_t capacity;
    bool failed;
} Text;

void text_append(Text *text, const void *bytes, size_t length);
void text_add(Text *text, const char *string);
__attribute__((format(printf, 2, 3))) void text_format(Text *text, const char *format, ...);
void text_add_hex(Text *text, const void *bytes, size_t length);
// A quoted string, escaped to ASCII exactly as Python's json module does.
void text_add_json(Text *text, const char *string, size_t length);
void text_cut(Text *text, size_t length);
const char *text_string(const Text *text);
void text_free(Text *text);

// These two ignore the program's locale.
bool is_space(char c);
bool is_word(char c);
bool starts_with(const char *string, const char *prefix);
