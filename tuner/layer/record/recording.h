// Writing a program's launches to the journal, for lwstune/capture/ to turn into a suite.
#pragma once

#include "tracking/launches.h"

cl_int record_launch(const Launch *launch, cl_int (*enqueue)(const Launch *));
