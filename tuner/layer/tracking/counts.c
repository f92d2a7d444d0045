#include "tracking/counts.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/files.h"
#include "common/table.h"
#include "tracking/settings.h"

// The first counter holds how many others are in use. The last few are kept for launches that are only counted.
enum { COUNTERS = 16384, RESERVED = 4096 };

static Counter *counters;
static Text journal_path;
static Table named;

bool counts_open(void) {
    static const char suffix[] = ".counts";
    text_format(&journal_path, "%s/XXXXXX%s", settings.journal, suffix);
    int file = journal_path.failed ? -1 : mkostemps(journal_path.data, (int)strlen(suffix), O_CLOEXEC);
    if (file < 0) {
        return false;
    }
    Counter *mapped = map_reserved(file, COUNTERS * sizeof(Counter));
    close(file);
    text_cut(&journal_path, journal_path.length - strlen(suffix));
    text_add(&journal_path, ".jsonl");
    counters = journal_path.failed ? NULL : mapped;
    return counters;
}

static Counter *allocate(unsigned *number, unsigned count, unsigned limit) {
    if (!counters || atomic_load(&counters->values[0]) + count >= limit) {
        return NULL;
    }
    *number = (unsigned)atomic_fetch_add(&counters->values[0], count) + 1;
    return *number + count <= COUNTERS ? &counters[*number] : NULL;
}

Counter *counter_new(unsigned *number) {
    return allocate(number, 1, COUNTERS - RESERVED);
}

Counter *counter_named(const char *kernel, const char *reason) {
    if (!counters) {
        return NULL;
    }
    Digest digests[2] = {digest_of(kernel, strlen(kernel)), digest_of(reason, strlen(reason))};
    uint64_t words[4];
    memcpy(words, digests, sizeof words);
    Key key = {words, 4};
    Counter **known = table_find(&named, key);
    if (known) {
        return *known;
    }
    unsigned number = 0;
    Counter *counter = allocate(&number, *reason ? 1 : KERNEL_VALUES / COUNTER_VALUES, COUNTERS);
    known = counter ? table_add(&named, key, sizeof(Counter *)) : NULL;
    if (!known) {
        return NULL;
    }
    Text line = {0};
    text_format(&line, "{\"type\":\"kernel\",\"counter\":%u,\"reason\":\"%s\",\"name\":", number, reason);
    text_add_json(&line, kernel, strlen(kernel));
    text_add(&line, "}");
    journal_write(&line);
    return *known = counter;
}

void counter_explain(const Counter *counter, const char *reason, bool may_ask_for_variants) {
    if (counter) {
        Text line = {0};
        text_format(&line, "{\"type\":\"verdict\",\"counter\":%td,\"variants\":%d,\"reason\":", counter - counters,
                    may_ask_for_variants);
        text_add_json(&line, reason, strlen(reason));
        text_add(&line, "}");
        journal_write(&line);
    }
}

void counter_tell(const Counter *counter, const char *type, const Digest *digest, const Device *device) {
    if (counter) {
        Text line = {0};
        text_format(&line, "{\"type\":\"%s\",\"counter\":%td,\"digest\":\"", type, counter - counters);
        if (digest) {
            text_add_hex(&line, digest, sizeof *digest);
        }
        text_add(&line, "\",\"device\":");
        device_as_json(device, &line);
        text_add(&line, "}");
        journal_write(&line);
    }
}

bool journal_write(Text *line) {
    text_add(line, "\n");
    bool written = append_to_file(journal_path.data, line);
    text_free(line);
    return written;
}
