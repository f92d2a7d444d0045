// The folder through which a program under the library talks to the host. It lasts as long as the agent that made it.
#pragma once

#include "agent/command.h"

// False, with errno, if it cannot be made.
bool make_scratch(const char *folder);
void remove_scratch(void);
void remove_folder(const char *folder);
// Whether the agent that made this folder is still there.
bool is_held(const char *folder);
Action list_files, get_file, put_file;
