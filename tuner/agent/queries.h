// Passing the host's questions to the driver, and its answers back as they are.
#pragma once

#include "agent/command.h"

Action query;
