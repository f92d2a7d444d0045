"""OpenCL C sources of the built-in kernels."""
