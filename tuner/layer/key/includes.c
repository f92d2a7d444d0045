#include "key/includes.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/files.h"

enum { MAX_DEPTH = 200, MAX_INCLUDES = 20000 };

typedef struct OpenFile {
    const char *path;
    const struct OpenFile *includer;
    int depth;
} OpenFile;

typedef struct {
    IncludePath path;
    Text only_once; // paths, each between two newlines
    Text described; // likewise
    size_t includes;
    Text *result;
    Text *files;
} Expansion;

typedef struct {
    const char *name;
    bool is_quoted; // or else it is in angle brackets
} Include;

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

void describe_file(Text *files, const char *path, const Text *text) {
    text_add(files, "{\"path\":");
    text_add_json(files, path, strlen(path));
    text_add(files, ",\"text\":");
    text_add_json(files, text_string(text), text->length);
    text_add(files, "}\n");
}

// `path` is NULL if no file was found.
static void describe_include(Text *files, const OpenFile *includer, const Include *wanted, const char *path) {
    const char *from = includer ? includer->path : "";
    text_add(files, "{\"includer\":");
    text_add_json(files, from, strlen(from));
    text_add(files, ",\"name\":");
    text_add_json(files, wanted->name, strlen(wanted->name));
    text_format(files, ",\"quoted\":%s,\"found\":", wanted->is_quoted ? "true" : "false");
    if (path) {
        text_add_json(files, path, strlen(path));
    } else {
        text_add(files, "null");
    }
    text_add(files, "}\n");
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
        if (!strstr(text_string(&expansion->described), entry.data)) {
            text_add(&expansion->described, entry.data);
            describe_file(expansion->files, path, &text);
        }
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

static char *find_beside(const OpenFile *includer, const char *name) {
    const char *slash = includer ? strrchr(includer->path, '/') : NULL;
    return slash ? find_in(includer->path, (size_t)(slash - includer->path) + 1, name) : NULL;
}

static bool same_contents(const char *path, const char *other_path) {
    Text one = {0}, other = {0};
    bool same = read_file(path, MAX_SOURCE_BYTES, &one) && read_file(other_path, MAX_SOURCE_BYTES, &other) &&
                strcmp(one.data, other.data) == 0;
    text_free(&one);
    text_free(&other);
    return same;
}

// The caller frees `*path`. Returns false if drivers differ on the file: some search the current folder before those
// of -I, and some do not.
static bool find_file(const Text *folders, const Include *wanted, const OpenFile *includer, char **path) {
    *path = wanted->is_quoted ? find_beside(includer, wanted->name) : NULL;
    if (*path) {
        return true;
    }
    for (size_t at = 0; !*path && at < folders->length; at += strlen(folders->data + at) + 1) {
        *path = find_in(folders->data + at, strlen(folders->data + at), wanted->name);
    }
    char *here = find_in(".", 1, wanted->name);
    if (!*path) {
        *path = here ? here : find_beside(includer, wanted->name);
        return true;
    }
    bool is_certain = !here || strcmp(here, *path) == 0 || same_contents(here, *path);
    free(here);
    return is_certain;
}

// An include that is not found stays, as `directive`: it may be the driver's own.
static bool replace(Expansion *expansion, const Text *directive, const Include *wanted, const OpenFile *includer) {
    for (size_t i = 0; i < expansion->path.header_count; i++) {
        const Header *header = &expansion->path.headers[i];
        if (strcmp(header->name, wanted->name) == 0) {
            describe_include(expansion->files, includer, wanted, header->name);
            return include(expansion, header->name, header->text, includer);
        }
    }
    char *path = NULL;
    if (!find_file(expansion->path.folders, wanted, includer, &path)) {
        free(path);
        return false;
    }
    describe_include(expansion->files, includer, wanted, path);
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
        bool done = !directive.failed && !wanted.failed &&
                    replace(expansion, &directive, &(Include){wanted.data, name[-1] == '"'}, file);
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

bool inline_includes(const Text *source, IncludePath path, Text *flat, Text *files) {
    Text text = {0}, headers = {0};
    Expansion expansion = {.path = path, .result = flat, .files = &headers};
    normalize(source, false, &text);
    bool done = !source->failed && !text.failed && expand(&expansion, &text, NULL) && !expansion.only_once.failed &&
                !expansion.described.failed && !headers.failed;
    if (done && headers.length) {
        describe_file(files, "", &text);
        text_add(files, headers.data);
    }
    text_free(&text);
    text_free(&headers);
    text_free(&expansion.only_once);
    text_free(&expansion.described);
    return done;
}
