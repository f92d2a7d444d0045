// A libFuzzer target: reads a site's note, and runs the race of one that is accepted to its end.
#include <stdlib.h>
#include <string.h>

#include "learn/notes.h"

enum { MOST_TRIALS = MAX_ENTRANTS * 2 * MAX_SAMPLES };

static void run(Race *race, const Field *field, const uint8_t *times, size_t count) {
    if (race->stage == TIMED) {
        race_open(race, field, NULL, 0);
    }
    unsigned trials = 0;
    for (unsigned next = race_next(race, field); next != NOBODY; next = race_next(race, field)) {
        if (next >= race->count || ++trials > MOST_TRIALS ||
            !size_is_legal(race_size(race, next), field->global, &field->limits)) {
            abort();
        }
        race_add_sample(race, next, 1000.0F + (float)times[trials % count]);
    }
    if (!size_is_legal(race_size(race, race->leader), field->global, &field->limits)) {
        abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length) {
    Device device = {.compute_units = 2, .max_extents = {256, 256, 64}};
    Field field = {{{96, 4, 1}}, {.device = &device, .max_items = 256, .multiple = 4}};
    Race race, changes = {0};
    Text text = {0};
    text_append(&text, data, length);
    note_parse(&text, &race);
    // No mutation finds a checksum, so the bytes also serve as changes to a sound race.
    race_start(&race, (Size){{4, 1, 1}});
    race_open(&race, &field, NULL, 0);
    memcpy(&changes, data, length < sizeof changes ? length : sizeof changes);
    for (size_t i = 0; i < sizeof race; i++) {
        ((uint8_t *)&race)[i] ^= ((uint8_t *)&changes)[i];
    }
    text_cut(&text, 0);
    note_begin(&race, &text);
    if (!note_parse(&text, &race)) {
        abort();
    }
    if (length && race_is_sound(&race, &field, (Size){{4, 1, 1}})) {
        run(&race, &field, data, length);
    }
    text_free(&text);
    return 0;
}
