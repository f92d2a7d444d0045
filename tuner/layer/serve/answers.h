// Asking `lwstune run` for the verdict on a code, through files, and never waiting for it. An answer is a small plan.
// Call these with the lock held, unless the Code is not shared yet.
#pragma once

#include "serve/choices.h"

// Takes the answer if there is one, from this run or an earlier one.
void answer_read(Code *code, const Kernel *kernel);
// Those for a kernel that `recurs` are answered first.
void answer_ask(Code *code, const Kernel *kernel, bool recurs);
// Looks now and then, for a code that is asked about.
void answer_poll(Code *code, const Kernel *kernel);
bool answers_are_awaited(void);

// These two need no lock.
// Asks for work on variants, which is the more urgent the longer a launch takes. It frees the JSON members.
void order_place(Digest name, const Device *device, uint64_t launch_ns, Text *members);
// NULL if there is none yet. It is one block for `free`.
Plan *answer_named(Digest name);
