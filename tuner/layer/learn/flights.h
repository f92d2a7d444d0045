// Trials and checks that the device has not finished yet, and what their results mean. Call these without the lock.
#pragma once

#include "learn/check.h"
#include "learn/site.h"

typedef struct Flight {
    struct Flight *next;
    Site *site;
    Check *check; // NULL for a trial
    unsigned run_count;
    unsigned entrants[MAX_RUNS]; // a trial has one
    int marks[MAX_RUNS];
    unsigned compiles;
    bool has_noise; // it is the first of an entrant's two checks
    bool is_timing; // of the program's own launch, before any race
    unsigned stamp; // for the watch, or 0
    int64_t copied_bytes;
    int64_t charged_ns; // in advance
    Handle last;
} Flight;

// What the driver is thought to take for one more size, if it compiles each.
extern _Atomic int64_t compile_ns;
extern atomic_int flights_booked;
// These two need the lock.
bool flights_have_room(const Site *site, bool for_check);
// Books a flight, whose check and entrants are set, with its site and the allowance.
void flight_book(Flight *flight, int64_t estimate_ns);
// It was enqueued, which took the host `host_ns`.
void flight_depart(Flight *flight, int64_t host_ns);
// It was not enqueued. If the driver `refused` its size or its variant, that leaves the race.
void flight_cancel(Flight *flight, bool refused);
// Takes in the results that are there. Unless asked for `all`, it mostly stops at the first that is not.
void flights_land(bool all);
// Holds back a program that has run far ahead of the device, until the site's results are there or time is up.
void flights_await(Site *site, int64_t most_ns);
// Whether a wait of the program's may bring results or a refund.
bool flights_are_due(void);
// The program has waited for the device anyway, so holding it back has cost nothing.
void flights_refund_waits(void);
// A forked child has none of its parent's.
void flights_forget(void);
