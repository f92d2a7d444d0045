// Running the commands of a message in order, and gathering their answers.
#pragma once

#include "common/text.h"

// Appends the reply, without its length.
void run_message(const char *message, size_t length, Text *reply);
// Until the input ends.
void serve(int input, int output);
bool write_all(int file, const void *bytes, size_t length);
