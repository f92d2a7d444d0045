#include "agent/progress.h"

#include <time.h>

static Progress unwatched;
Progress *progress = &unwatched;

void mark(int trial) {
    progress->steps++;
    progress->trial = trial;
}

uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
