"""A program with every kind of argument and queue. It prints what it computed, and what it can tell of its queues."""

import zlib

import numpy as np
import pyopencl as cl

SOURCE = """
typedef struct { int count; char flag; float gain; } Settings;
kernel void hidden(global const float *x, global float *y) { y[get_global_id(0)] = 2 * x[get_global_id(0)]; }
kernel void shared(global float *x) { x[get_global_id(0)] += 1; }
kernel void settings(global float *y, Settings s, ulong zero, global int *none) { y[get_global_id(0)] *= s.gain; }
kernel void picture(read_only image2d_t in, sampler_t s, global float *y) {
    y[get_global_id(0)] += read_imagef(in, s, (int2)(get_global_id(0) % 8, 1)).x; }
"""
context = cl.create_some_context(interactive=False)
flags, data = cl.mem_flags, np.arange(1, 257, dtype=np.float32)
queue = cl.CommandQueue(context)
unordered = cl.CommandQueue(context, properties=cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE)
program = cl.Program(context, SOURCE).build()
kernels = {kernel.function_name: kernel for kernel in program.all_kernels()}
x = cl.Buffer(context, flags.HOST_NO_ACCESS | flags.COPY_HOST_PTR, hostbuf=data)
y = cl.Buffer(context, flags.USE_HOST_PTR, hostbuf=np.zeros_like(data))

# The other queue must get on while this launch waits for an event that is not yet set.
gate = cl.UserEvent(context)
held = kernels["hidden"](unordered, (256,), None, x, y, wait_for=[gate])
if queue.device.svm_capabilities:
    memory = cl.csvm_empty(context, 256, np.float32)
    with cl.SVM(memory).map_rw(queue) as view:
        view[:] = data
    shared = cl.SVM(memory).as_buffer(context)
else:
    shared = cl.Buffer(context, flags.COPY_HOST_PTR, hostbuf=data)
kernels["shared"](queue, (128,), (4,), shared, global_offset=(64,))
queue.finish()
gate.set_status(cl.command_execution_status.COMPLETE)
held.wait()

layout = np.dtype([("count", "i4"), ("flag", "i1"), ("gain", "f4")], align=True)
for gain in (0.5, 3, 7):
    kernels["settings"](queue, (256,), None, y, np.array((9, 1, gain), layout), np.uint64(0), None)
form = cl.ImageFormat(cl.channel_order.R, cl.channel_type.FLOAT)
image = cl.create_image(context, flags.HOST_NO_ACCESS | flags.COPY_HOST_PTR, form, shape=(8, 32), hostbuf=data)
sampler = cl.Sampler(context, False, cl.addressing_mode.CLAMP, cl.filter_mode.NEAREST)
last = kernels["picture"](queue, (256,), None, image, sampler, y)
cl.enqueue_copy(queue, data, y)
try:
    profiled = last.profile.end > 0
except cl.RuntimeError:
    profiled = False
print(zlib.crc32(data), queue.properties, unordered.properties, profiled)
