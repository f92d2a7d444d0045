// The program's events: passing off a marker's as that of the launch that it waits for, and counting user events.
#pragma once

#include "common/opencl.h"

// Call it without the lock.
void event_disguise(Handle marker);
// Corrects the driver's answer to clGetEventInfo.
void event_correct_answer(Handle event, cl_uint name, Pointer value);
// Whether a command may be waiting for the program itself.
bool user_events_are_pending(void);
void events_intercept(Dispatch *table);
