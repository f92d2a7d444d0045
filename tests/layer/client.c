// Usage: client THREADS ROUNDS GLOBAL,LOCAL,MODE...
// Every thread makes those launches in every round, with new objects. Prints the local sizes that the driver got,
// and fails if they ever differ.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client.h"

enum { MAX_THREADS = 8, MAX_LAUNCHES = 64 };

static char **launches;
static int rounds;

static void *work(void *result) {
    cl_uint *widths = result;
    for (int round = 0; round < rounds; round++) {
        Client client = client_open();
        for (int i = 0; launches[i] && i < MAX_LAUNCHES; i++) {
            size_t global, local;
            cl_int mode;
            if (sscanf(launches[i], "%zu,%zu,%d", &global, &local, &mode) != 3 ||
                client_launch(&client, global, local, mode) != CL_SUCCESS ||
                (round && widths[i] != client_width(&client))) {
                exit(1);
            }
            widths[i] = client_width(&client);
            if (round % 2) {
                client_new_kernel(&client);
            }
        }
        client_close(&client);
    }
    return NULL;
}

int main(int argc, char **argv) {
    static cl_uint widths[MAX_THREADS][MAX_LAUNCHES];
    pthread_t threads[MAX_THREADS];
    int count = atoi(argv[1]), status = 0;
    rounds = atoi(argv[2]);
    launches = argv + 3;
    for (int i = 0; i < count; i++) {
        pthread_create(&threads[i], NULL, work, widths[i]);
    }
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
        status |= memcmp(widths[i], widths[0], sizeof widths[0]) != 0;
    }
    for (int i = 0; i < argc - 3; i++) {
        printf("%u\n", widths[0][i]);
    }
    return status;
}
