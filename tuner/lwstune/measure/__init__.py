"""Launching workloads on a device, in a child process that may hang or crash.

`session`, `devices`, `lock` and `runner` run in the parent and never load pyopencl; the rest runs in the child.
"""
