"""Recording and speeding up any OpenCL program from outside.

What runs inside the program needs only pyopencl and NumPy, so its interpreter need not have lwstune installed.
"""
