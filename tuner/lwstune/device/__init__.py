"""Reaching a device through the agent, the C program in tuner/agent: here as a child, or over ssh or adb.

It knows buffers, programs and launches, and nothing of workloads. It loads neither pyopencl nor NumPy.
"""
