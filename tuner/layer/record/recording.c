#include "record/recording.h"

#include <string.h>

#include "common/queries.h"
#include "common/table.h"
#include "record/pending.h"
#include "tracking/settings.h"

// Past MAX_LAUNCHES distinct launches, a kernel is still given a few, so that one with many shapes starves no other.
enum { MAX_LAUNCHES = 1000, LAUNCHES_FOR_ANY_KERNEL = 4, MAX_VALUES = 32, SPACING = 16 };

// The first values that one scalar argument was seen to take, or all of them together.
typedef struct {
    size_t count;
    uint64_t hashes[MAX_VALUES];
} Values;

// One distinct launch: a device, a code and a key.
typedef struct {
    Counter *counter;
    unsigned counter_number;
    uint64_t launches;
    uint64_t next_sample; // launches 1, 2, 4, 8... are sampled, since the first is often not like the rest
    bool sampled;
    bool reason_given;
    uint64_t next_values; // the launch whose scalars are written next, if `combinations` is full
    Values combinations;
    Values values[];
} Distinct;

static Table distinct_launches;
static Table launches_by_kernel;

static bool has_room(const Kernel *kernel) {
    uint64_t words[4];
    Digest digests[2] = {kernel->build->code, digest_of(kernel->name, strlen(kernel->name))};
    memcpy(words, digests, sizeof words);
    Key key = {words, 4};
    size_t *count = table_find(&launches_by_kernel, key);
    count = count ? count : table_add(&launches_by_kernel, key, sizeof *count);
    return count && (++*count <= LAUNCHES_FOR_ANY_KERNEL || distinct_launches.count < MAX_LAUNCHES);
}

static void write_launch(unsigned counter, const Build *build, const Device *device, const Text *identity) {
    Text line = {0};
    text_format(&line, "{\"type\":\"launch\",\"counter\":%u,\"identity\":%s,\"code\":\"", counter, identity->data);
    text_add_hex(&line, &build->code, sizeof build->code);
    text_add(&line, "\",\"device\":");
    device_as_json(device, &line);
    text_add(&line, "}");
    build_save_source(build, settings.journal);
    journal_write(&line);
}

static Distinct *find_or_add(const Kernel *kernel, const Device *device, const Text *identity) {
    uint64_t words[5] = {(uintptr_t)device};
    Digest digests[2] = {kernel->build->code, digest_of(identity->data, identity->length)};
    memcpy(words + 1, digests, sizeof digests);
    Key key = {words, 5};
    Distinct *distinct = table_find(&distinct_launches, key);
    unsigned number = 0;
    Counter *counter = !distinct && has_room(kernel) ? counter_new(&number) : NULL;
    if (counter) {
        distinct = table_add(&distinct_launches, key, sizeof(Distinct) + kernel->argument_count * sizeof(Values));
    }
    if (counter && distinct) {
        distinct->counter = counter;
        distinct->counter_number = number;
        write_launch(number, kernel->build, device, identity);
    }
    return distinct;
}

static bool is_new_value(Values *values, uint64_t hash) {
    if (values->count == MAX_VALUES) {
        return false;
    }
    for (size_t i = 0; i < values->count; i++) {
        if (values->hashes[i] == hash) {
            return false;
        }
    }
    values->hashes[values->count++] = hash;
    return true;
}

// The first combinations, any with a new value, and from then on launches ever further apart.
static bool are_values_due(Distinct *distinct, const Kernel *kernel, const Signature *signatures) {
    bool is_due = distinct->combinations.count == MAX_VALUES && distinct->launches >= distinct->next_values;
    if (is_due) {
        distinct->next_values = distinct->launches + distinct->launches / SPACING;
    }
    uint64_t hashes[MAX_ARGUMENTS];
    size_t count = 0;
    for (cl_uint i = 0; i < kernel->argument_count; i++) {
        if (signatures[i].kind == SCALAR) {
            hashes[count] = argument_hash(&kernel->arguments[i]);
            is_due |= is_new_value(&distinct->values[i], hashes[count++]);
        }
    }
    return (count && is_new_value(&distinct->combinations, word_for(hashes, count * sizeof *hashes))) || is_due;
}

static void write_values(const Distinct *distinct, const Kernel *kernel, const Signature *signatures) {
    Text line = {0};
    text_format(&line, "{\"type\":\"values\",\"counter\":%u,\"values\":{", distinct->counter_number);
    const char *separator = "";
    for (cl_uint i = 0; i < kernel->argument_count; i++) {
        if (signatures[i].kind == SCALAR) {
            text_format(&line, "%s\"%u\":\"", separator, i);
            text_add_hex(&line, argument_bytes(&kernel->arguments[i]), kernel->arguments[i].size);
            text_add(&line, "\"");
            separator = ",";
        }
    }
    text_add(&line, "}}");
    journal_write(&line);
}

// Needs the lock. On failure it returns NULL and gives a `reason`.
static Distinct *identify(const Launch *launch, const Kernel *kernel, const Device *device, Signature *signatures,
                          const char **reason) {
    if (!kernel->build || !launch_signatures(kernel, NULL, signatures, NULL)) {
        *reason = kernel->build ? "argument" : "source";
        return NULL;
    }
    Text identity = {0};
    launch_as_json(launch, kernel, signatures, &identity);
    Distinct *distinct = identity.failed ? NULL : find_or_add(kernel, device, &identity);
    text_free(&identity);
    *reason = "limit";
    return distinct;
}

static Sample *take_sample(Distinct *distinct, const Launch *launch, const Kernel *kernel,
                           const Signature *signatures) {
    lock();
    bool is_first = !distinct->sampled;
    unlock();
    const char *reason = NULL;
    Sample *sample = sample_start(launch, kernel, signatures, is_first, &reason);
    lock();
    distinct->sampled |= sample != NULL;
    if (!distinct->sampled && !distinct->reason_given) {
        Text line = {0};
        text_format(&line, "{\"type\":\"failure\",\"counter\":%u,\"reason\":\"%s\"}", distinct->counter_number, reason);
        distinct->reason_given = journal_write(&line);
    }
    unlock();
    return sample;
}

static Pending observe(const Launch *launch, const Kernel *kernel, const Device *device, bool *is_first) {
    Signature signatures[MAX_ARGUMENTS];
    const char *reason = NULL;
    lock();
    Distinct *distinct = identify(launch, kernel, device, signatures, &reason);
    if (!distinct) {
        Counter *counter = counter_named(kernel->name, reason);
        unlock();
        return (Pending){.counter = counter};
    }
    if (are_values_due(distinct, kernel, signatures)) {
        write_values(distinct, kernel, signatures);
    }
    *is_first = !distinct->launches;
    bool is_due = ++distinct->launches >= distinct->next_sample;
    distinct->next_sample = is_due ? 2 * distinct->launches : distinct->next_sample;
    unlock();
    Sample *sample = is_due ? take_sample(distinct, launch, kernel, signatures) : NULL;
    return (Pending){.counter = distinct->counter, .counter_number = distinct->counter_number, .sample = sample};
}

cl_int record_launch(const Launch *launch, cl_int (*enqueue)(const Launch *)) {
    const Kernel *kernel = kernel_find(launch->kernel);
    const Device *device = device_find(query_handle(driver.clGetCommandQueueInfo, launch->queue, CL_QUEUE_DEVICE));
    if (!kernel || !device || !launch_is_regular(launch)) {
        return launch_enqueue(launch);
    }
    bool is_first = false;
    Pending pending = observe(launch, kernel, device, &is_first);
    Launch watched = pending.sample ? sample_launch(pending.sample, *launch) : *launch;
    watched.event = &pending.event;
    watched.was_changed = &pending.was_changed;
    // What an earlier run has learned may change all the others, and a share needs one time at the program's own size.
    if ((is_first ? launch_enqueue : enqueue)(&watched) != CL_SUCCESS) {
        sample_free(pending.sample);
        return launch_enqueue(launch);
    }
    if (launch->event) {
        driver.clRetainEvent(pending.event);
        *launch->event = pending.event;
    }
    counter_add(pending.counter, LAUNCHES, 1);
    pending_add(pending);
    return CL_SUCCESS;
}
