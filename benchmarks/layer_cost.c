// For layer_cost.py. Usage: layer_cost SHAPES LAUNCHES NEW_KERNEL_EVERY [IN_A_ROW]
// Prints the ns for each launch, the last local size, and the peak memory in KiB.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "client.h"

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static long peak_memory(void) {
    long kib = 0;
    FILE *status = fopen("/proc/self/status", "r");
    for (char line[256]; fgets(line, sizeof line, status);) {
        sscanf(line, "VmHWM: %ld", &kib);
    }
    return kib;
}

int main(int argc, char **argv) {
    long shapes = atol(argv[1]), launches = atol(argv[2]), new_kernel_every = atol(argv[3]);
    long in_a_row = argc > 4 ? atol(argv[4]) : 1;
    Client client = client_open();
    for (long i = 0; in_a_row == 1 && i < shapes && i < launches / 10; i++) {
        client_launch(&client, 64 * (1 + i), 4, 1);
    }
    double start = seconds();
    for (long i = 0; i < launches; i++) {
        if (i % new_kernel_every == 0) {
            client_new_kernel(&client);
        }
        client_launch(&client, 64 * (1 + i / in_a_row % shapes), 4, 1);
    }
    double each = (seconds() - start) / launches;
    printf("%f %u %ld\n", each * 1e9, client_width(&client), peak_memory());
    return 0;
}
