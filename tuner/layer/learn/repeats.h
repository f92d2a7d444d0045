// Passing a launch straight on when many like it were left alone. Launches are alike if they have the same code, queue
// and sizes, and the same values in the arguments that tell sites or rows apart. Some are still looked up, and speak
// for the others. A mistake here only leaves a launch alone.
#pragma once

#include "learn/gates.h"
#include "serve/serving.h"

typedef struct Repeat Repeat;

// What is known of the launches with one's sizes, and of those among them with its arguments too.
typedef struct {
    Repeat *shape, *own;
} Repeats;

// What a launch that was looked up says of those like it.
typedef enum {
    LEFT_ALONE,
    AWAITED, // its time is, or that of an earlier one
    WANTED,  // it is changed or tried
} Interest;

typedef struct {
    Gate *gate; // NULL if there is none
    Repeat *repeat;
} Pass;

Pass repeat_begin(Handle queue, Handle kernel, cl_uint dimensions, const size_t *global, const size_t *local);
void repeat_end(Pass pass, cl_int status);

// For the first of our functions that the program's call reaches. A driver's calls go so deep that the processor
// forgets its way back, and then each function that waits for the driver costs as much as all of this.
static inline cl_int repeat_or(__typeof__(driver.clEnqueueNDRangeKernel) otherwise, Handle queue, Handle kernel,
                               cl_uint dimensions, Input offset, Input global, Input local, cl_uint wait_count,
                               Input waits, Pointer event) {
    Pass pass = repeat_begin(queue, kernel, dimensions, global, local);
    if (!pass.gate) {
        return otherwise(queue, kernel, dimensions, offset, global, local, wait_count, waits, event);
    }
    cl_int status =
        driver.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, wait_count, waits, event);
    repeat_end(pass, status);
    return status;
}

// Inside the gate, without the lock. Returns whether the launch was made, and then its status.
bool repeat_launch(const Launch *launch, Repeats *repeats, cl_int *status);
// These two need the lock. The first returns how many were passed on since it was last called.
unsigned repeat_collect(Repeats repeats);
void repeat_permit(Repeats repeats, const Served *served, Interest interest);
