#include "learn/allowance.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/clock.h"
#include "learn/crowds.h"
#include "tracking/settings.h"

enum { PERCENT_OF_WALL_TIME = 3, PERCENT_WITH_VARIANTS = 10 };

static Ledger own;
Ledger *ledger = &own;

void allowance_start(void) {
    own.start_ns = now_ns();
    Text path = {0};
    text_format(&path, "%s/ledger", settings.journal ? settings.journal : "");
    int file = settings.journal && !path.failed ? open(path.data, O_RDWR | O_CLOEXEC) : -1;
    if (file >= 0) {
        bool is_whole = lseek(file, 0, SEEK_END) == sizeof own;
        void *shared = is_whole ? mmap(NULL, sizeof own, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
        ledger = shared == MAP_FAILED ? &own : shared;
        close(file);
    }
    text_free(&path);
}

// Costs are known only afterwards, so a tenth is held back. Not all that the device saves shows on the wall clock.
int64_t allowance_left(const Device *device) {
    if (device->is_cpu) { // a launch waits for its slowest thread, so one busy processor holds up all
        ledger->judging_ns = ledger->processor_ns[0] + ledger->processor_ns[1];
    }
    int64_t percent = settings.specialize ? PERCENT_WITH_VARIANTS : PERCENT_OF_WALL_TIME;
    int64_t granted = settings.allowance_ns + (now_ns() - ledger->start_ns) / 100 * percent;
    return granted - granted / 10 + ledger->saved_ns / 2 / crowd_at_most() - ledger->spent_ns - ledger->judging_ns;
}
