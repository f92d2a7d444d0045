#include "agent/progress.h"

static Progress unwatched;
Progress *progress = &unwatched;

void mark(int trial) {
    progress->steps++;
    progress->trial = trial;
}
