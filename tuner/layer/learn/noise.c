#include "learn/noise.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "tracking/kernels.h"

enum { SHIFT_BYTES = 8 * 37, ALL_BYTES = NOISE_BYTES + MAX_ARGUMENTS * SHIFT_BYTES };

// Of either sign, from 1/8 to 2, with every bit of the fraction in use.
static uint8_t *make(size_t bytes, unsigned fraction_bits) {
    uint8_t *all = malloc(ALL_BYTES);
    unsigned sign = 8 * (unsigned)bytes - 1;
    uint64_t state = 1, one = 1, bias = (one << (sign - fraction_bits - 1)) - 1;
    for (size_t at = 0; all && at < ALL_BYTES; at += bytes) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        uint64_t bits = state >> (61 - fraction_bits);
        uint64_t value = bits >> 3 | (bias - (bits & 3)) << fraction_bits | (bits >> 2 & 1) << sign;
        memcpy(all + at, &value, bytes);
    }
    return all;
}

const void *noise_of(char mark, size_t position) {
    static const unsigned fraction_bits[] = {10, 23, 52};
    static _Atomic(uint8_t *) made[3];
    int kind = mark == 'h' ? 0 : mark == 'f' ? 1 : 2;
    if (!made[kind]) {
        uint8_t *all = make((size_t)2 << kind, fraction_bits[kind]), *none = NULL;
        if (!atomic_compare_exchange_strong(&made[kind], &none, all)) {
            free(all);
        }
    }
    return made[kind] ? made[kind] + position * SHIFT_BYTES : NULL;
}

const char *noise_marks(const Situation *situation) {
    Verdict verdict = situation->code->verdict;
    const char *marks = verdict.plan->strings + verdict.found->noise;
    bool is_safe = strlen(marks) == situation->kernel->argument_count && strpbrk(marks, "hfd");
    for (size_t i = 0; is_safe && i < situation->sharing.count; i++) {
        const Overlap *each = &situation->sharing.overlaps[i];
        is_safe = marks[each->first] != 'x' && marks[each->second] != 'x';
    }
    return is_safe ? marks : "";
}
