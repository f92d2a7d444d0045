// Keeping other threads' commands out of a queue while several of ours stand in for one of the program's.
#pragma once

#include "common/opencl.h"

// Wraps every clEnqueue function that the table has by now, and those that it leaves to the driver.
void gates_intercept(Dispatch *table);
// From inside one of those. False if another thread is in one too. Until `gate_open`, the others wait.
bool gate_close(Handle queue);
void gate_open(Handle queue);
