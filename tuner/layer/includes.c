#include "includes.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "files.h"

enum { MAX_DEPTH = 200, MAX_INCLUDES = 20000 };

typedef struct OpenFile {
    const char *path;
    const struct OpenFile *includer;
    int depth;
} OpenFile;

typedef struct {
    IncludePath path;
    Text only_once; // paths, each between two newlines
    size_t includes;
    Text *result;
} Expansion;

static bool expand(Expansion *expansion, const Text *text, const OpenFile *file);

static const char *skip_blanks(const char *at) {
    return at + strspn(at, " \t");
}

static const char *after_word(const char *at, const char *word) {
    return at && starts_with(at, word) && !is_word(at[strlen(word)]) ? skip_blanks(at + strlen(word)) : NULL;
}

// What follows `#name` on a line that starts with it, or NULL.
static const char *after_directive(const char *line, const char *name) {
    line = skip_blanks(line);
    return *line == '#' ? after_word(skip_blanks(line + 1), name) : NULL;
}

static const char *next_line(const char *at) {
    at += strcspn(at, "\n");
    return *at ? at + 1 : at;
}

// Passes one character, or a whole comment or string.
static const char *skip_token(const char *at) {
    if (at[0] == '/' && at[1] == '/') {
        return at + strcspn(at, "\n");
    }
    if (at[0] == '/' && at[1] == '*') {
        const char *end = strstr(at + 2, "*/");
        return end ? end + 2 : at + 1;
    }
    if (at[0] == '"') {
        const char *end = at + 1;
        while (*end && *end != '"' && *end != '\n') {
            end += *end == '\\' && end[1] ? 2 : 1;
        }
        return *end == '"' ? end + 1 : at + 1;
    }
    return at + 1;
}

// The length of the UTF-8 character that starts here, or 0 if none does.
static size_t character_length(const unsigned char *at) {
    if (at[0] < 0xC2 || at[0] > 0xF4) {
        return at[0] < 0x80;
    }
    bool is_overlong = (at[0] == 0xE0 && at[1] < 0xA0) || (at[0] == 0xF0 && at[1] < 0x90);
    bool is_no_character = (at[0] == 0xED && at[1] > 0x9F) || (at[0] == 0xF4 && at[1] > 0x8F);
    size_t length = (size_t)2 + (at[0] >= 0xE0) + (at[0] >= 0xF0);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80) {
            return 0;
        }
    }
    return is_overlong || is_no_character ? 0 : length;
}

// Drops a byte order mark, escapes bytes that are not UTF-8, and makes CRLF a newline. In a header a lone CR is one
// too.
static void normalize(const Text *given, bool header, Text *text) {
    const char *at = text_string(given);
    at += starts_with(at, "\xEF\xBB\xBF") ? 3 : 0;
    const char *copied = at;
    while (*at) {
        size_t length = character_length((const unsigned char *)at);
        if (length && *at != '\r') {
            at += length;
            continue;
        }
        text_append(text, copied, (size_t)(at - copied));
        if (!length) {
            text_format(text, "\\x%02x", (unsigned char)*at);
        } else if (at[1] != '\n') {
            text_add(text, header ? "\n" : "\r");
        }
        copied = ++at;
    }
    text_add(text, copied);
}

static bool remove_pragma_once(const Text *text, Text *body) {
    bool found = false;
    for (const char *line = text_string(text), *end; *line; line = end) {
        end = next_line(line);
        const char *pragma = after_directive(line, "pragma");
        if (after_word(pragma, "once")) {
            line = pragma + strlen("once");
            found = true;
        }
        text_append(body, line, (size_t)(end - line));
    }
    return found;
}

static bool include(Expansion *expansion, const char *path, const Text *contents, const OpenFile *includer) {
    for (const OpenFile *open = includer; open; open = open->includer) {
        if (strcmp(open->path, path) == 0) {
            return true;
        }
    }
    OpenFile file = {path, includer, includer ? includer->depth + 1 : 1};
    Text entry = {0}, text = {0}, body = {0};
    text_format(&entry, "\n%s\n", path);
    bool done = file.depth <= MAX_DEPTH && ++expansion->includes <= MAX_INCLUDES && !entry.failed;
    if (done && !strstr(text_string(&expansion->only_once), entry.data)) {
        normalize(contents, true, &text);
        if (remove_pragma_once(&text, &body)) {
            text_add(&expansion->only_once, entry.data);
        }
        done = !text.failed && !body.failed && expand(expansion, &body, &file);
    }
    text_free(&entry);
    text_free(&text);
    text_free(&body);
    return done;
}

static char *find_in(const char *folder, size_t folder_length, const char *name) {
    Text place = {0};
    if (name[0] != '/' && folder_length) {
        text_append(&place, folder, folder_length);
        text_add(&place, "/");
    }
    text_add(&place, name);
    char *path = !place.failed && is_file(place.data) ? realpath(place.data, NULL) : NULL;
    text_free(&place);
    return path;
}

// Looks beside the including file, in the current folder, and then in those of -I. The caller frees the path.
static char *find_file(const Text *folders, const char *name, const OpenFile *includer) {
    const char *slash = includer ? strrchr(includer->path, '/') : NULL;
    char *path = slash ? find_in(includer->path, (size_t)(slash - includer->path) + 1, name) : NULL;
    path = path ? path : find_in(".", 1, name);
    for (size_t at = 0; !path && at < folders->length; at += strlen(folders->data + at) + 1) {
        path = find_in(folders->data + at, strlen(folders->data + at), name);
    }
    return path;
}

// An include that is not found stays, as `directive`: it may be the driver's own.
static bool replace(Expansion *expansion, const Text *directive, const char *name, const OpenFile *includer) {
    for (size_t i = 0; i < expansion->path.header_count; i++) {
        const Header *header = &expansion->path.headers[i];
        if (strcmp(header->name, name) == 0) {
            return include(expansion, name, header->text, includer);
        }
    }
    char *path = find_file(expansion->path.folders, name, includer);
    if (!path) {
        text_append(expansion->result, directive->data, directive->length);
        return true;
    }
    Text contents = {0};
    bool done = read_file(path, MAX_SOURCE_BYTES, &contents) && include(expansion, path, &contents, includer);
    text_free(&contents);
    free(path);
    return done;
}

static bool expand(Expansion *expansion, const Text *text, const OpenFile *file) {
    const char *start = text_string(text), *copied = start, *at = start;
    while (*at) {
        const char *name = at == start || at[-1] == '\n' ? after_directive(at, "include") : NULL;
        if (name && is_word(*name)) {
            return false;
        }
        size_t length = name && (*name == '"' || *name == '<') ? strcspn(++name, "\">\n") : 0;
        if (!length || (name[length] != '"' && name[length] != '>')) {
            at = skip_token(at);
            continue;
        }
        text_append(expansion->result, copied, (size_t)(at - copied));
        copied = name + length + 1;
        Text directive = {0}, wanted = {0};
        text_append(&directive, at, (size_t)(copied - at));
        text_append(&wanted, name, length);
        bool done = !directive.failed && !wanted.failed && replace(expansion, &directive, wanted.data, file);
        text_free(&directive);
        text_free(&wanted);
        if (!done || expansion->result->length > MAX_SOURCE_BYTES) {
            return false;
        }
        at = copied;
    }
    text_add(expansion->result, copied);
    return expansion->result->length <= MAX_SOURCE_BYTES && !expansion->result->failed;
}

bool inline_includes(const Text *source, IncludePath path, Text *result) {
    Expansion expansion = {.path = path, .result = result};
    Text text = {0};
    normalize(source, false, &text);
    bool done = !source->failed && !text.failed && expand(&expansion, &text, NULL) && !expansion.only_once.failed;
    text_free(&text);
    text_free(&expansion.only_once);
    return done;
}

void append_unit(Text *linked, const Text *unit) {
    text_append(linked, unit->data, unit->length);
    text_add(linked, "\n");
    for (const char *line = text_string(unit); *line; line = next_line(line)) {
        const char *name = after_directive(line, "define");
        int length = 0;
        while (name && is_word(name[length])) {
            length++;
        }
        if (length) {
            text_format(linked, "#undef %.*s\n", length, name);
        }
    }
}
