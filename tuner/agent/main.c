// lwstune-agent: the only thing that measures. It speaks on its standard streams, and needs only libc.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/program.h"
#include "agent/scratch.h"
#include "agent/watchdog.h"

int main(int count, char **words) {
    if (count == 3 && strcmp(words[1], "run") == 0) {
        return run_program(words[2]);
    }
    if (count < 3 || count > 4 || strcmp(words[1], "serve") != 0) {
        (void)fputs("lwstune starts this program itself, as one of:\n"
                    "  lwstune-agent serve LEASE_SECONDS [FOLDER]\n"
                    "  lwstune-agent run FOLDER\n",
                    stderr);
        return 2;
    }
    if (count == 4 && !make_scratch(words[3])) {
        perror(words[3]);
        return 1;
    }
    watch_a_worker((unsigned)strtoul(words[2], NULL, 10));
    remove_scratch();
    return 0;
}
