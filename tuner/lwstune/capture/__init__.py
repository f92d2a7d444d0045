"""Recording and speeding up a pyopencl program from outside.

What runs inside the program needs only pyopencl and NumPy, so its interpreter need not have lwstune installed.
"""
