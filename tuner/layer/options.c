#include "options.h"

#include <string.h>

static const char *skip_spaces(const char *at) {
    while (is_space(*at)) {
        at++;
    }
    return at;
}

// Reads one option, joining "-D NAME" and keeping quoted spaces. Returns where it ended.
static const char *read_option(const char *at, Text *word) {
    if (at[0] == '-' && at[1] && strchr("DUI", at[1]) && is_space(at[2]) && *skip_spaces(at + 2)) {
        text_append(word, at, 2);
        at = skip_spaces(at + 2);
    }
    const char *end = at;
    while (*end && !is_space(*end)) {
        const char *closing = *end == '"' ? strchr(end + 1, '"') : NULL;
        end = (closing ? closing : end) + 1;
    }
    text_append(word, at, (size_t)(end - at));
    return end;
}

// Returns whether this is the folder that pyopencl adds.
static bool add_folder(Options *options, const char *name) {
    static const char pyopencl[] = "/pyopencl/cl";
    name += strspn(name, "\"");
    size_t length = strlen(name);
    while (length && name[length - 1] == '"') {
        length--;
    }
    text_append(&options->folders, name, length);
    text_append(&options->folders, "", 1);
    return length >= strlen(pyopencl) && starts_with(name + length - strlen(pyopencl), pyopencl);
}

void options_parse(Options *options, const char *given) {
    // What follows pyopencl's last folder is pyopencl's too, and a replay gets it in the same way.
    size_t programs_own = (size_t)-1;
    Text word = {0};
    for (const char *at = skip_spaces(given ? given : ""); *at; at = skip_spaces(at)) {
        text_cut(&word, 0);
        at = read_option(at, &word);
        if (word.failed) {
            options->words.failed = true;
        } else if (starts_with(word.data, "-I")) {
            programs_own = add_folder(options, word.data + 2) ? options->words.length : programs_own;
        } else if (strcmp(word.data, "-create-library") != 0 && strcmp(word.data, "-enable-link-options") != 0) {
            text_add(&options->words, options->words.length ? "," : "");
            text_add_json(&options->words, word.data, word.length);
        }
    }
    text_cut(&options->words, programs_own);
    text_free(&word);
}

void options_free(Options *options) {
    text_free(&options->words);
    text_free(&options->folders);
}
