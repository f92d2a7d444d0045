// Building programs, at once or in the background, and making their kernels.
#pragma once

#include "agent/command.h"

// Waits for the build, and gives its status. The handle is set even if that failed, for the sake of its log.
cl_int built_program(size_t number, Handle *program);
Action build_program, make_kernel, set_argument;
