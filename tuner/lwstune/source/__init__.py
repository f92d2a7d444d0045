"""OpenCL C as text: includes, build options, and what a kernel depends on."""
