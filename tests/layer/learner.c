// A program for the simulated GPU. Usage: learner THREADS LAUNCHES GLOBAL[+] MODES [PAUSE_US]
// Each thread launches at width 4, with an integer that takes MODES values in turn. With +, every third launch has a
// larger global size. With RARE_EVERY=N, the integer is 100 in every Nth launch.
// Prints the widths of one thread's launches, then the output, and then the peak memory in KiB.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "client.h"

static char **words;
static cl_uint (*width_of)(Handle);

static void *launch_all(void *prints) {
    Client client = client_open();
    long launches = atol(words[2]), global = atol(words[3]), modes = atol(words[4]),
         pause = words[5] ? atol(words[5]) : 0;
    long step = strchr(words[3], '+') ? 4 : 0;
    long rare_every = getenv("RARE_EVERY") ? atol(getenv("RARE_EVERY")) : 0;
    for (long i = 0; i < launches; i++) {
        cl_int mode = rare_every && i % rare_every == rare_every - 1 ? 100 : (cl_int)(i % modes);
        if (client_launch(&client, (size_t)(global + i / 3 * step), 4, mode) != CL_SUCCESS &&
            !getenv("SIMULATED_FAILS_AFTER")) {
            abort();
        }
        if (prints && !step) {
            printf("%u ", width_of(client.buffer));
        }
        if (pause) {
            usleep((useconds_t)pause);
        }
    }
    if (prints) {
        printf("\n%u\n", client_width(&client) >> 8);
    }
    client_close(&client);
    return NULL;
}

int main(int count, char **given) {
    words = given;
    clGetPlatformIDs(0, NULL, &(cl_uint){0});
    *(void **)&width_of = dlsym(dlopen(getenv("SIMULATED_DRIVER"), RTLD_NOW), "simulated_width");
    pthread_t threads[16];
    for (int i = 0; i < atoi(words[1]); i++) {
        pthread_create(&threads[i], NULL, launch_all, i ? NULL : words);
    }
    for (int i = 0; i < atoi(words[1]); i++) {
        pthread_join(threads[i], NULL);
    }
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\n", usage.ru_maxrss);
    return 0;
}
