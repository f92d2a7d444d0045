// One command of a message. lwstune/device/wire.py describes the format, and each command's words.
#pragma once

#include "common/opencl.h"
#include "common/text.h"

enum { MOST_WORDS = 12, MOST_BYTES = 64 << 20 }; // the bytes of a message, and of its reply

// A command ends with one of OpenCL's statuses, with an errno, or with one of these.
enum { MALFORMED = -9000, SKIP_THE_REST = -9001 };

typedef struct {
    size_t words[MOST_WORDS]; // those that were not sent are 0
    const char *bytes;
    size_t length;
} Command;

typedef cl_int Action(const Command *command, Text *answer);

// NULL unless the bytes end with a zero.
static inline const char *string_of(const Command *command) {
    return command->length && !command->bytes[command->length - 1] ? command->bytes : NULL;
}

// Makes the answer this many zeros. NULL if that is too many.
void *answer_of_size(Text *answer, size_t size);
