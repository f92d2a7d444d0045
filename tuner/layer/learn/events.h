// Passing off a marker's event as that of the launch that it waits for.
#pragma once

#include "common/opencl.h"

// Call it without the lock.
void event_disguise(Handle marker);
// Corrects the driver's answer to clGetEventInfo.
void event_correct_answer(Handle event, cl_uint name, Pointer value);
void events_intercept(Dispatch *table);
