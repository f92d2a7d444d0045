// Keeping OPENCL_LAYERS whole for the program's children, and for any other loader in this process.
#pragma once

// ocl-icd splits the list in the environment itself, so that only its first layer is left there.
void mend_layer_list(void);
