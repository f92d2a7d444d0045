#include "common/text.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool reserve(Text *text, size_t extra) {
    if (text->failed || extra > SIZE_MAX / 4 - text->length) {
        text->failed = true;
        return false;
    }
    if (text->data && text->length + extra < text->capacity) {
        return true;
    }
    size_t capacity = 2 * text->length + extra + 256;
    char *data = realloc(text->data, capacity);
    if (!data) {
        text->failed = true;
        return false;
    }
    text->data = data;
    text->capacity = capacity;
    return true;
}

void text_append(Text *text, const void *bytes, size_t length) {
    if (reserve(text, length)) {
        if (length) {
            memcpy(text->data + text->length, bytes, length);
        }
        text->length += length;
        text->data[text->length] = 0;
    }
}

void text_add(Text *text, const char *string) {
    text_append(text, string, strlen(string));
}

void text_format(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length >= 0 && reserve(text, (size_t)length)) {
        va_start(arguments, format);
        text->length += (size_t)vsnprintf(text->data + text->length, (size_t)length + 1, format, arguments);
        va_end(arguments);
    }
}

void text_add_hex(Text *text, const void *bytes, size_t length) {
    static const char digits[] = "0123456789abcdef";
    if (!reserve(text, 2 * length)) {
        return;
    }
    for (const uint8_t *byte = bytes; length--; byte++) {
        text->data[text->length++] = digits[*byte >> 4];
        text->data[text->length++] = digits[*byte & 15];
    }
    text->data[text->length] = 0;
}

// Reads one UTF-8 character and moves `at` past it.
static uint32_t next_character(const char **at, const char *end) {
    uint32_t character = (uint8_t) * (*at)++;
    int following = (character >= 0xC0) + (character >= 0xE0) + (character >= 0xF0);
    if (following) {
        character &= 0x3FU >> following;
    }
    for (; following && *at < end; following--) {
        character = character << 6 | ((uint8_t) * (*at)++ & 0x3FU);
    }
    return character;
}

void text_add_json(Text *text, const char *string, size_t length) {
    static const char special[] = "\"\\\b\f\n\r\t";
    static const char letters[] = "\"\\bfnrt";
    text_add(text, "\"");
    for (const char *end = string + length; string < end;) {
        const char *escaped = *string ? strchr(special, *string) : NULL;
        uint32_t character = next_character(&string, end);
        if (escaped) {
            text_format(text, "\\%c", letters[escaped - special]);
        } else if (character >= ' ' && character <= '~') {
            text_append(text, &(char){(char)character}, 1);
        } else if (character < 0x10000) {
            text_format(text, "\\u%04x", character);
        } else {
            character -= 0x10000;
            text_format(text, "\\u%04x\\u%04x", 0xD800 + (character >> 10), 0xDC00 + (character & 0x3FF));
        }
    }
    text_add(text, "\"");
}

void text_cut(Text *text, size_t length) {
    if (length < text->length) {
        text->length = length;
        text->data[length] = 0;
    }
}

const char *text_string(const Text *text) {
    return text->data ? text->data : "";
}

void text_free(Text *text) {
    free(text->data);
    *text = (Text){0};
}

bool is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

bool is_word(char c) {
    return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

bool starts_with(const char *string, const char *prefix) {
    return strncmp(string, prefix, strlen(prefix)) == 0;
}
