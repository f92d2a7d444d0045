// Which calls the library wants to see, given its settings.
#pragma once

#include "common/opencl.h"

// Called once, with `driver` filled in. The entries for other calls stay NULL.
void choose_calls(Dispatch *table);
