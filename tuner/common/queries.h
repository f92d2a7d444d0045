// Asking the driver.
#pragma once

#include "common/opencl.h"
#include "common/text.h"

typedef cl_int (*GetInfo)(Pointer, cl_uint, size_t, Pointer, Pointer);

// Appends a string, with each run of white space made one space and none at its ends.
bool query_text(GetInfo get_info, Handle object, cl_uint name, Text *text);
void append_trimmed(Text *text, const char *string);
// NULL if the driver refuses.
Handle query_handle(GetInfo get_info, Handle object, cl_uint name);
