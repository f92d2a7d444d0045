"""Launching workloads on a device, in a child process that may hang or crash.

`session`, `runner`, `devices` and `lock` run in the parent and never load pyopencl. `protocol` and `launch` are plain
data for both sides. The rest runs in the child.
"""
