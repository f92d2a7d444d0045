"""Launching workloads on a device, through an agent that may hang or crash. The device executes, and this decides."""
