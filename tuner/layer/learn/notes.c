#include "learn/notes.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/files.h"
#include "tracking/settings.h"

enum { NOTE_FORMAT = 1, MAX_NOTE_BYTES = 1 << 20 };

// A note starts with this, in hexadecimal. Only the library reads it.
typedef struct {
    uint32_t format, checksum;
    Race race;
} State;

static const char STATE_PREFIX[] = "{\"state\":\"";

Lessons *lessons_of(Code *code, const Kernel *kernel) {
    if (code->lessons || !(code->lessons = calloc(1, sizeof(Lessons)))) {
        return code->lessons;
    }
    Lessons *lessons = code->lessons;
    const char *source = text_string(&kernel->build->source), *files = text_string(&kernel->build->files);
    lessons->stays_on_its_queue =
        strstr(source, "printf") || strstr(source, "enqueue_") || strstr(files, "printf") || strstr(files, "enqueue_");
    text_format(&lessons->folder, "%s/sites/", settings.learn);
    text_add_hex(&lessons->folder, &code->name, sizeof code->name);
    lessons->has_notes = !lessons->folder.failed && access(lessons->folder.data, F_OK) == 0;
    return lessons;
}

static Text path_of(const Code *code, Digest name, const char *suffix) {
    Text path = {.failed = code->lessons->folder.failed};
    text_format(&path, "%s/", text_string(&code->lessons->folder));
    text_add_hex(&path, &name, sizeof name);
    text_add(&path, suffix);
    return path;
}

static bool read_note(const Code *code, Digest name, const char *suffix, Text *contents) {
    Text path = path_of(code, name, suffix);
    bool is_read = code->lessons->has_notes && !path.failed && read_file(path.data, MAX_NOTE_BYTES, contents);
    text_free(&path);
    return is_read;
}

static bool write_note(const Code *code, Digest name, const char *suffix, const Text *contents) {
    Text path = path_of(code, name, suffix), problem = {0};
    bool is_written = !path.failed && !contents->failed && write_file(path.data, contents->data, contents->length);
    if (!is_written) {
        text_format(&problem, "%s, so what is learned lasts only for this run", strerror(errno));
        warn_once(settings.learn, text_string(&problem));
    }
    code->lessons->has_notes |= is_written;
    text_free(&path);
    text_free(&problem);
    return is_written;
}

static void describe_family(const Situation *situation, Text *json) {
    text_add(json, "\"identity\":");
    launch_as_json(situation->launch, situation->kernel, situation->signatures, json);
    text_add(json, ",\"sharing\":[");
    sharing_as_text(situation->sharing, json);
    text_format(json, "],\"may_race\":%s", situation->may_race ? "true" : "false");
}

static Digest family_name(const Situation *situation) {
    Text json = {0};
    describe_family(situation, &json);
    Digest name = digest_of(text_string(&json), json.length);
    text_free(&json);
    return name;
}

void note_varying(const Situation *situation, const Positions *varying) {
    Text bytes = {.data = (char *)varying->bits, .length = sizeof *varying};
    write_note(situation->code, family_name(situation), ".varying", &bytes);
}

void recall_varying(const Situation *situation, Positions *varying) {
    Text bytes = {0};
    if (situation->code->lessons->has_notes && read_note(situation->code, family_name(situation), ".varying", &bytes) &&
        bytes.length == sizeof *varying) {
        memcpy(varying, bytes.data, sizeof *varying);
    }
    text_free(&bytes);
}

static void describe_scalars(const Kernel *kernel, const Signature *signatures, const Positions *only, Text *json) {
    const char *separator = "";
    text_add(json, "{");
    for (cl_uint i = 0; i < kernel->argument_count; i++) {
        if (signatures[i].kind == SCALAR && has_position(only, i)) {
            text_format(json, "%s\"%u\":\"", separator, i);
            text_add_hex(json, argument_bytes(&kernel->arguments[i]), kernel->arguments[i].size);
            text_add(json, "\"");
            separator = ",";
        }
    }
    text_add(json, "}");
}

void note_begin(const Race *race, Text *text) {
    State state = {NOTE_FORMAT, checksum_of(race, sizeof *race), *race};
    text_add(text, STATE_PREFIX);
    text_add_hex(text, &state, sizeof state);
}

bool note_parse(const Text *text, Race *race) {
    static const char digits[] = "0123456789abcdef";
    State state;
    const char *hex = starts_with(text_string(text), STATE_PREFIX) ? text->data + strlen(STATE_PREFIX) : "";
    if (strspn(hex, digits) != 2 * sizeof state) {
        return false;
    }
    for (size_t i = 0; i < sizeof state; i++) {
        ((uint8_t *)&state)[i] =
            (uint8_t)((strchr(digits, hex[2 * i]) - digits) * 16 + (strchr(digits, hex[2 * i + 1]) - digits));
    }
    *race = state.race;
    for (int i = 0; i < MAX_ENTRANTS; i++) {
        race->entrants[i].flying = 0;
    }
    return state.format == NOTE_FORMAT && state.checksum == checksum_of(&state.race, sizeof state.race);
}

static void resume(Site *site) {
    Text contents = {0};
    Race race;
    if ((read_note(site->code, site->name, ".json", &contents) ||
         read_note(site->code, site->name, ".part", &contents)) &&
        note_parse(&contents, &race) && race_is_sound(&race, &site->field, race_size(&site->race, OWN))) {
        site->race = race;
    }
    text_free(&contents);
}

void note_open(Site *site, const Situation *situation, const Positions *pinned) {
    Text *about = &site->about;
    code_as_json(site->code, situation->kernel, about);
    text_add(about, ",");
    describe_family(situation, about);
    text_add(about, ",\"pinned\":");
    describe_scalars(situation->kernel, situation->signatures, pinned, about);
    site->name = digest_of(text_string(about), about->length);
    site->is_open = !about->failed;
    if (is_blind(site->code->verdict) && site->is_open) {
        resume(site);
    }
}

// A note vouches only for the very variants that were checked.
void note_open_for_variants(Site *site) {
    for (uint32_t i = 0; i < site->field.offer->variant_count; i++) {
        site->name = digest_of((Digest[]){site->name, site->field.offer->variants[i].binary}, 2 * sizeof(Digest));
    }
    resume(site);
}

void note_source(const Site *site, const Kernel *kernel) {
    Lessons *lessons = site->code->lessons;
    lessons->is_source_saved = lessons->is_source_saved || build_save_source(kernel->build, settings.learn);
}

// Whole numbers only, as the program's locale may have a decimal comma.
static void describe_result(const Site *site, Text *json) {
    const Race *race = &site->race;
    const char *stage = race->stage == DIFFERS ? "differs" : site->was_taken_back ? "taken back" : "settled";
    text_format(json, ",\"result\":\"%s\",\"at\":%" PRId64 ",\"winner\":%u,\"entrants\":[", stage, unix_time_ns(),
                race->leader);
    for (unsigned i = 0; i < race->count; i++) {
        const Entrant *entrant = &race->entrants[i];
        text_format(json, "%s{\"size\":[%u,%u,%u],\"variant\":%u,\"times\":[", i ? "," : "", entrant->size[0],
                    entrant->size[1], entrant->size[2], entrant->variant);
        for (unsigned k = 0; k < entrant->count; k++) {
            text_format(json, "%s%" PRId64, k ? "," : "", (int64_t)entrant->samples[k]);
        }
        text_add(json, "]}");
    }
    text_format(json, "],\"own_ns\":%" PRId64 ",\"winner_ns\":%" PRId64, race_unchanged_ns(race),
                (int64_t)race->leader_ns);
    if (race_has_variants(race)) {
        Variant winner = race_variant(race, &site->field, race->leader);
        text_format(json, ",\"plain_ns\":%" PRId64 ",\"variant\":%s", (int64_t)race->own_ns,
                    winner.planned ? winner.plan->strings + winner.planned->about : "null");
    }
}

void note_save(Site *site) {
    const Race *race = &site->race;
    Text json = {0};
    note_begin(race, &json);
    text_format(&json, "\",\"format\":%d,%s", NOTE_FORMAT, text_string(&site->about));
    bool has_result = race->stage == SETTLED || race->stage == DIFFERS;
    if (has_result) {
        describe_result(site, &json);
    }
    text_add(&json, "}\n");
    if (write_note(site->code, site->name, has_result ? ".json" : ".part", &json) && has_result) {
        Text unfinished = path_of(site->code, site->name, ".part");
        unlink(text_string(&unfinished));
        text_free(&unfinished);
    }
    text_free(&json);
    site->is_unsaved = false;
    site->saved_at_ns = now_ns();
}
