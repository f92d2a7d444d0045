// Running a launch at several sizes on scratch copies of what it writes, and comparing the results bit for bit.
#pragma once

#include "learn/detours.h"
#include "serve/choices.h"

enum { MAX_RUNS = 3 };

typedef struct {
    Variant variant;  // or only a size, for the program's own kernel
    bool is_reversed; // in pieces, the last first, which shows races that no size would
    Handle program;   // these two for a variant, once it is loaded
    Size global;
} Run;

typedef enum {
    AGREE,
    AGREE_ON_BLANK, // one value all over, as from inputs that are not filled yet, which shows little
    DISAGREE,
    RUN_REJECTED, // the driver refused a size
    NO_COPIES,    // or the copies
    FAILED,       // a command, or an event that the launch waited for
} Finding;

typedef struct Check Check;

// Works out what must be copied. NULL if that is impossible. Call it with the lock held, and the rest without.
// `with_noise`, the inputs get random floats in place of the program's, as far as the verdict allows.
Check *check_new(const Situation *situation, bool with_noise);
// For each run.
int64_t check_bytes(const Check *check);
// What copying and comparing those is thought to take.
int64_t check_copying_ns(const Check *check);
// The first run is the reference. The program's memory is only read.
void check_send(Check *check, Detour *detour, const Kernel *kernel, const Run *runs, unsigned count);

typedef struct {
    Finding finding;
    unsigned rejected;      // which run, for RUN_REJECTED
    float run_ns[MAX_RUNS]; // 0 for a reversed one
    int64_t busy_ns;        // of all its commands
    int64_t idle_ns; // between them, where a driver's compiles show. NVIDIA's markers carry stale times, which spoil it
} CheckResult;

// Once the detour's last command has ended.
CheckResult check_result(const Check *check, bool has_failed);
void check_free(Check *check);
