// Time, in nanoseconds.
#pragma once

#include <stdint.h>
#include <time.h>

#define MICROSECONDS(count) ((int64_t)(count)*1000)
#define MILLISECONDS(count) ((int64_t)(count)*1000000)

static inline int64_t time_on(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (int64_t)time.tv_sec * MILLISECONDS(1000) + time.tv_nsec;
}

// It only goes forward, and is the same in all processes.
static inline int64_t now_ns(void) {
    return time_on(CLOCK_MONOTONIC);
}

static inline int64_t unix_time_ns(void) {
    return time_on(CLOCK_REALTIME);
}

// For less than a second.
static inline void sleep_ns(int64_t ns) {
    nanosleep(&(struct timespec){.tv_nsec = (long)ns}, NULL);
}
