// What the environment asks of the library, and the one lock over its tables.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const char *plan;     // LWSTUNE_PLAN
    const char *journal;  // LWSTUNE_JOURNAL: the folder where launches are counted, and perhaps recorded
    const char *learn;    // LWSTUNE_LEARN: the folder where what is learned is kept
    const char *answers;  // LWSTUNE_ANSWERS: the folder where `lwstune run` puts its verdicts
    int64_t allowance_ns; // LWSTUNE_ALLOWANCE_MS: what learning may cost besides its share of the wall time
    const char *cache;    // the folder where binaries are traced to their source
    uint64_t max_bytes;   // LWSTUNE_RECORD: the cap on recorded buffers
    bool recording;
    bool specialize;    // LWSTUNE_SPECIALIZE=1, under `lwstune run`: variants are learned too
    bool has_workshops; // `run` has processes that take orders for variants
    enum { REBUILD_KNOWN, REBUILD_ALL, REBUILD_NONE } rebuild;               // LWSTUNE_REBUILD: unset, 1 or 0
    bool keep_own_sizes;                                                     // LWSTUNE_KEEP_OWN_SIZES=1
    bool nearest;                                                            // unless LWSTUNE_NEAREST=0
    enum { VARIANTS_WHEN_BUILT, VARIANTS_AT_ONCE, VARIANTS_NEVER } variants; // LWSTUNE_VARIANTS: unset, now or 0
} Settings;

extern Settings settings;

void settings_read(void);
// Never call the driver while holding it: the driver's threads may call back into the program, and so into us.
void lock(void);
bool try_lock(void);
void unlock(void);
// Prints the first warning of the process, and no other.
void warn_once(const char *subject, const char *problem);
