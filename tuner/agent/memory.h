// Buffers, images and samplers, and moving data.
#pragma once

#include "agent/command.h"

Action make_buffer, make_sub_buffer, make_image, make_sampler, keep_bytes;
Action write_buffer, read_buffer, copy_memory, fill_buffer;
