// Sending commands through a profiling queue of our own, in a launch's place in the program's queue.
// Profiling the program's queue would cost it up to 7%, and cannot be switched off again. Call these without the lock.
#pragma once

#include "tracking/launches.h"

typedef struct {
    const Launch *launch;
    Handle queue; // ours, or the program's if that profiles anyway
    Handle last;  // what the next command must wait for
    struct Queue *entry;
} Detour;

typedef enum { SENT, UNAVAILABLE, REJECTED } Sending;

// False if it cannot be taken now.
bool detour_begin(Detour *detour, const Launch *launch);
// Takes over the event of a command that waited for `last`. Returns whether `status` is success.
bool detour_step(Detour *detour, cl_int status, const Handle *event);
// A place for one program of ours, which is released with our queue. NULL if there is none.
Handle *detour_program(const Detour *detour);
// The caller gets the reference to `last`. The program's next command must wait for it.
void detour_end(Detour *detour);
// Enqueues a launch so that it is timed by `*timed`, and the program gets the event that it would expect.
Sending detour_launch(const Launch *launch, Handle *timed);
// Both are 0 if the driver does not say.
void event_times(Handle event, cl_ulong *start, cl_ulong *end);

// Our queues hold references to their context, so they go when the program's do, and when it asks for a count.
void detours_note_queue(Handle queue, int references_added);
void detours_release_idle(void);
void detours_intercept(Dispatch *table);
