#include "key/options.h"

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

static bool changes_meaning(const char *word) {
    bool is_pyopencls = strcmp(word, "-DPYOPENCL_USING_OCLGRIND") == 0; // a replay gets it in the same way
    return !is_pyopencls && (starts_with(word, "-D") || starts_with(word, "-U") || starts_with(word, "-cl-std=") ||
                             starts_with(word, "-i"));
}

static bool is_compilers(const char *word) {
    return strcmp(word, "-create-library") != 0 && strcmp(word, "-enable-link-options") != 0;
}

static bool is_linkers(const char *word) {
    return is_compilers(word) && !changes_meaning(word);
}

static bool can_affect_source(const Options *options, const char *word) {
    const char *source = options->source;
    if (!source || starts_with(word, "-i")) {
        return true;
    }
    if (starts_with(word, "-cl-std=")) {
        return strstr(source, "_VERSION") || strstr(source, "__opencl_c");
    }
    size_t length = 0;
    while (is_word(word[2 + length])) {
        length++;
    }
    return memmem(source, strlen(source), word + 2, length) ||
           memmem(text_string(&options->words), options->words.length, word + 2, length);
}

// Returns where the options that follow pyopencl's last folder start, or NULL. It stops before `end`, if given.
static const char *add_options(Options *options, const char *given, const char *end, bool (*counts)(const char *)) {
    const char *after_pyopencl = NULL;
    Text word = {0};
    for (const char *at = skip_spaces(given ? given : ""); *at && (!end || at < end); at = skip_spaces(at)) {
        text_cut(&word, 0);
        at = read_option(at, &word);
        if (word.failed) {
            options->words.failed = true;
        } else if (starts_with(word.data, "-I")) {
            after_pyopencl = add_folder(options, word.data + 2) ? at : after_pyopencl;
        } else if (counts(word.data) && (counts != changes_meaning || can_affect_source(options, word.data))) {
            options->reads_other_files |= starts_with(word.data, "-i");
            text_add(&options->words, options->words.length ? "," : "");
            text_add_json(&options->words, word.data, word.length);
        }
    }
    text_free(&word);
    return after_pyopencl;
}

static const char *after_pyopencls_folder(const char *given) {
    Options all = {0};
    const char *after = add_options(&all, given, NULL, is_compilers);
    options_free(&all);
    return after;
}

void options_parse(Options *options, const char *given) {
    const char *forced = after_pyopencls_folder(given);
    add_options(options, given, forced, is_compilers);
    options_parse_forced(options, forced);
}

void options_parse_linkers(Options *options, const char *given) {
    add_options(options, given, after_pyopencls_folder(given), is_linkers);
}

void options_parse_forced(Options *options, const char *given) {
    add_options(options, given, NULL, changes_meaning);
}

void options_free(Options *options) {
    text_free(&options->words);
    text_free(&options->folders);
}
