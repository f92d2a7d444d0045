// Facts about the machine, and the lock that keeps other tuners off a device.
#pragma once

#include "agent/command.h"

// Appends the name of a folder that drivers write to, if its disk is full.
void name_full_folder(Text *name);
Action tell_of_machine, change_setting, lock_device;
