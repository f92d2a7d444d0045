// Keeping other threads' commands out of a queue while several of ours stand in for one of the program's.
#pragma once

#include "common/opencl.h"

// Wraps every clEnqueue function that the table has by now, and those that it leaves to the driver.
void gates_intercept(Dispatch *table);
// From inside one of those. False if another thread is in one too. Until `gate_open`, the others wait.
bool gate_close(Handle queue);
void gate_open(Handle queue);

// Enters the queue's gate and stays there, so that the caller need not come back from the driver to leave it. The
// thread leaves with its next gated call, with `gate_go`, or when it ends. Until then no other can close it, so this is
// false once one has tried.
bool gate_stay(Handle queue);
void gate_go(void);
