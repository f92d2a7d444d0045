// The library's parts as functions from strings to a string, for tests/test_layer_parity.py.
#include "key/includes.h"
#include "tracking/devices.h"
#include "tracking/launches.h"

#include <string.h>

Dispatch driver;
static Text answer;

static const char *as_hex(Digest digest) {
    text_free(&answer);
    text_add_hex(&answer, &digest, sizeof digest);
    return answer.data;
}

const char *hex_digest(const char *text) {
    return as_hex(digest_of(text, strlen(text)));
}

const char *options_of(const char *given, const char *source) {
    Options options = {.source = source};
    options_parse(&options, given);
    text_free(&answer);
    text_format(&answer, "[%s]", text_string(&options.words));
    return answer.data;
}

const char *code_of(const char *source, const char *options) {
    Build *build = build_new();
    Text text = {0};
    text_add(&text, source);
    options_parse(&build->options, options);
    build = build_finish(build,
                         inline_includes(&text, (IncludePath){&build->options.folders}, &build->source, &build->files));
    return build ? as_hex(build->code) : "";
}

const char *model_of(const char *name) {
    text_free(&answer);
    device_model(name, &answer);
    return answer.data;
}

// `options` ends with NULL.
const char *key_of(char *name, const char **options, cl_uint dimensions, const size_t *global, const size_t *local,
                   const size_t *offset, cl_uint count, const Signature *signatures) {
    Kernel kernel = {.name = name, .build = build_new(), .argument_count = count};
    Text *words = &kernel.build->options.words;
    for (; *options; options++) {
        text_add(words, words->length ? "," : "");
        text_add_json(words, *options, strlen(*options));
    }
    Launch launch = {.dimensions = dimensions, .global = global, .local = local, .offset = offset};
    Digest key;
    return launch_key(&launch, &kernel, signatures, &key) ? as_hex(key) : "";
}
