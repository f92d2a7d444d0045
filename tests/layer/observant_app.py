"""A program that looks closely at how OpenCL behaves, for test_learning.py. It prints only what must never change."""

import glob
import os
import sys
import threading
import time
import warnings

import numpy as np
import pyopencl as cl

SOURCE = """
#define WIDTH get_local_size(0)
kernel void advance(global const uint *in, global uint *out, uint seed) {
    size_t i = get_global_id(0) + 64 * get_global_id(1);
    out[i] = out[i] * 3 + in[i] + seed + i;
}
kernel void add(global uint *sums) { sums[get_global_id(0) + 64 * get_global_id(1)] += 1 + get_global_id(0); }
kernel void unproven(global uint *sums) { sums[get_global_id(0) + 64 * get_global_id(1)] += WIDTH; }
kernel void paint(read_only image2d_t in, write_only image2d_t out) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imageui(out, at, read_imageui(in, at.yx) * 3 + (uint)at.x);
}
kernel void shift(global const uint *in, global uint *out) {
    size_t x = get_global_id(0), y = get_global_id(1);
    out[y * 64 + x] = in[y * 64 + min(x + 1, (size_t)63)] + 1;
}
// A wrong proof calls it group-blind. It stands for a function that rounds otherwise at other sizes, but not at 0.
kernel void moody(global const float *in, global float *out) {
    size_t i = get_global_id(0) + 64 * get_global_id(1);
    out[i] = i + in[i] * WIDTH;
}
kernel void lean(global uint *values, float slope) {
    size_t i = get_global_id(0) + 64 * get_global_id(1);
    values[i] = values[i + (int)(63 * slope)] * 3 + get_global_id(1);
}
"""
GLOBAL, OWN, COUNT, STEPS = (64, 64), (1, 1), 64 * 64, 150
LARGE = (1 << 24) + 3
PROPERTIES, STATUS = cl.command_queue_properties, cl.command_execution_status


class App:
    def __init__(self, properties=0):
        self.context = cl.create_some_context(interactive=False)
        self.queue = cl.CommandQueue(self.context, properties=properties)
        self.program = cl.Program(self.context, SOURCE).build()

    def buffer(self, count=COUNT, flags=0):
        data = np.arange(count, dtype=np.uint32) * 2654435761
        return cl.Buffer(self.context, cl.mem_flags.COPY_HOST_PTR | flags, hostbuf=data)

    def kernel(self, name, *args):
        kernel = cl.Kernel(self.program, name)
        kernel.set_args(*args)
        return kernel

    def launch(self, kernel, wait_for=None, queue=None):
        return cl.enqueue_nd_range_kernel(queue or self.queue, kernel, GLOBAL, OWN, wait_for=wait_for)

    def digest(self, buffer):
        self.queue.finish()
        host = np.empty(buffer.size // 4, np.uint32)
        cl.enqueue_copy(self.queue, host, buffer)
        return int((host * np.arange(1, host.size + 1, dtype=np.uint32)).sum())


def error_of(action):
    try:
        action()
    except cl.Error as error:
        return error.code
    return 0


def events(properties=0):
    app, seen, called = App(properties), set(), threading.Semaphore(0)
    buffers = app.buffer(), app.buffer()
    kernel = app.kernel("advance", *buffers, np.uint32(0))
    for step in range(STEPS):
        kernel.set_arg(2, np.uint32(step))
        seen.add(error_of(lambda: cl.enqueue_nd_range_kernel(app.queue, kernel, GLOBAL, (1 << 20, 1))))
        event = app.launch(kernel)
        event.set_callback(STATUS.COMPLETE, lambda _: called.release())
        event.wait()
        timed = error_of(lambda event=event: event.profile.end) or event.profile.end > event.profile.start
        seen.add((event.command_type, event.command_queue == app.queue, event.command_execution_status, timed))
        seen.add((app.queue.properties, called.acquire(timeout=30)))
    return sorted(map(str, seen)), app.digest(buffers[1])


def profiled_events():
    return events(PROPERTIES.PROFILING_ENABLE)


def user_events(properties=0):
    app, early = App(properties), 0
    buffers = app.buffer(), app.buffer()
    kernel = app.kernel("advance", *buffers, np.uint32(1))
    for _ in range(STEPS):
        gate = cl.UserEvent(app.context)
        event = app.launch(kernel, [gate])
        app.queue.flush()
        early += event.command_execution_status == STATUS.COMPLETE
        gate.set_status(STATUS.COMPLETE)
        event.wait()
    return early, app.digest(buffers[1])


def out_of_order():
    """A launch that waits for nothing ends while an earlier one is still held."""
    app = App(PROPERTIES.OUT_OF_ORDER_EXEC_MODE_ENABLE)
    buffers = [app.buffer() for _ in range(3)]
    held, free = app.kernel("advance", *buffers[:2], np.uint32(1)), app.kernel("add", buffers[2])
    for _ in range(STEPS):
        gate = cl.UserEvent(app.context)
        waiting = app.launch(held, [gate])
        app.launch(free).wait()
        gate.set_status(STATUS.COMPLETE)
        chained = app.launch(free, [app.launch(held, [waiting])])
        cl.enqueue_barrier(app.queue)
        cl.wait_for_events([chained, app.launch(held)])
    return [app.digest(buffer) for buffer in buffers]


def threads_on_one_queue():
    """Only the queue's order keeps their additions apart."""
    app = App()
    sums = app.buffer()

    def work(kernel):
        for _ in range(STEPS):
            app.launch(kernel).wait()

    workers = [threading.Thread(target=work, args=[app.kernel("add", sums)]) for _ in range(3)]
    for action in (threading.Thread.start, threading.Thread.join):
        for worker in workers:
            action(worker)
    return app.digest(sums)


def after_a_thread_that_was_passed_on(goes_on=False):
    """That thread's last call is a launch that was not looked up. If it goes on, both add to the same sums."""
    app, has_run, may_end = App(), threading.Event(), threading.Event()
    sums = app.buffer()
    kernel, unproven = app.kernel("add", sums), app.kernel("unproven", sums)

    def work():
        for step in range(600 + 20 * STEPS * goes_on):
            app.launch(unproven)
            if step >= 599:
                has_run.set()
                time.sleep(0.0002)
        may_end.wait()

    (worker := threading.Thread(target=work)).start()
    has_run.wait()
    for _ in range(2 * STEPS):
        app.launch(kernel).wait()
    may_end.set()
    worker.join()
    return app.digest(sums)


def beside_a_thread_that_is_passed_on():
    return after_a_thread_that_was_passed_on(goes_on=True)


def two_queues():
    app = App()
    other, buffers, last = cl.CommandQueue(app.context), (app.buffer(), app.buffer()), []
    kernels = app.kernel("advance", *buffers, np.uint32(1)), app.kernel("advance", *buffers[::-1], np.uint32(1))
    for step in range(STEPS):
        last = [app.launch(kernels[step % 2], last, other if step % 2 else None)]
        last[0].wait()
    return app.digest(buffers[0])


def many_queues():
    app = App()
    queues = [cl.CommandQueue(app.context) for _ in range(80)]
    buffers = [app.buffer() for _ in queues]
    kernels = [app.kernel("add", buffer) for buffer in buffers]
    for step in range(STEPS // 5):
        cl.wait_for_events([app.launch(kernel, queue=queue) for kernel, queue in zip(kernels, queues, strict=True)])
        for _ in range(12 * (step == 2)):  # as when the program stalls, which is no sign that the crowd has gone
            time.sleep(0.11)
            app.launch(kernels[0], queue=queues[0]).wait()
    return sum(map(app.digest, buffers))


def sub_buffers_and_maps():
    app = App()
    whole, hidden = app.buffer(4 * COUNT), app.buffer(flags=cl.mem_flags.HOST_NO_ACCESS)
    parts = [whole.get_sub_region(start * 4 * COUNT, 4 * COUNT) for start in (1, 2)]
    kernels = (
        app.kernel("advance", parts[0], hidden, np.uint32(1)),
        app.kernel("advance", hidden, parts[1], np.uint32(2)),
    )
    for step in range(STEPS):
        for kernel in (*kernels, app.kernel("advance", parts[0], parts[0], np.uint32(3))):
            app.launch(kernel)
        mapped, _ = cl.enqueue_map_buffer(app.queue, parts[0], cl.map_flags.WRITE, 0, (4,), np.uint32)
        mapped[:] = step
        mapped.base.release(app.queue)
    return app.digest(whole)


def images():
    app = App()
    kind = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.UNSIGNED_INT32)
    data = np.arange(4 * COUNT, dtype=np.uint32).reshape(64, 64, 4)
    pair = [cl.create_image(app.context, cl.mem_flags.COPY_HOST_PTR, kind, GLOBAL, hostbuf=data) for _ in range(2)]
    for step in range(STEPS):
        app.launch(app.kernel("paint", pair[step % 2], pair[1 - step % 2])).wait()
    cl.enqueue_copy(app.queue, data, pair[0], origin=(0, 0), region=GLOBAL)
    return int(data.sum())


def never_waits():
    app = App()
    sums = app.buffer()
    kernel = app.kernel("add", sums)
    for _ in range(20 * STEPS):
        app.launch(kernel)
    return app.digest(sums)


def reference_counts():
    app = App()
    sums = app.buffer()
    kernel = app.kernel("add", sums)
    for _ in range(STEPS):
        app.launch(kernel).wait()
    app.queue.finish()
    threading.Event().wait(0.1)  # the driver lets go of a command after it has reported its end
    return [each.reference_count for each in (app.context, app.queue, sums, kernel)], app.digest(sums)


def forks():
    app = App()
    sums = app.buffer()
    kernel = app.kernel("add", sums)
    for step in range(STEPS):
        event = app.launch(kernel)
        if step % 30 == 20:
            if not (child := os.fork()):
                os._exit(0)
            os.waitpid(child, 0)
        event.wait()
    return app.digest(sums)


def in_place_shift(count=COUNT):
    """Its result rests on the order of its work-items."""
    app = App()
    values = app.buffer(count)
    kernel = app.kernel("shift", values, values)
    for _ in range(10 * STEPS):
        cl.enqueue_nd_range_kernel(app.queue, kernel, GLOBAL, (64, 1)).wait()
    return app.digest(values)


def data_at_rest():
    app = App()
    zeros = cl.Buffer(app.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.zeros(COUNT, np.float32))
    kernel = app.kernel("moody", zeros, out := app.buffer())
    for _ in range(STEPS):
        app.launch(kernel).wait()
    return app.digest(out)


def program_released():
    app = App()
    kernel = app.kernel("add", sums := app.buffer())
    del app.program
    for _ in range(STEPS):
        app.launch(kernel).wait()
    return app.digest(sums)


def race_at_another_float():
    """It has no race while it learns, and then one that keeps to the order within a group."""
    app = App()
    values = app.buffer(2 * COUNT)
    kernel = app.kernel("lean", values, np.float32(0))
    for step in range(4 * STEPS + 1):
        kernel.set_arg(1, np.float32(step == 4 * STEPS))
        cl.enqueue_nd_range_kernel(app.queue, kernel, GLOBAL, (1, 64)).wait()
    return app.digest(values)


def large_buffer():
    """The device compares these. Its checks are slow and far apart, so it goes on until they are done."""
    app, home, end = App(), os.environ.get("LWSTUNE_LEARN"), time.monotonic() + 100
    given, out = app.buffer(), app.buffer(LARGE)
    kernel = app.kernel("shift", given, out)
    app.launch(kernel).wait()
    while home and not glob.glob(f"{home}/sites/*/*.json") and time.monotonic() < end:
        app.launch(kernel).wait()
    return app.digest(out)


def large_shift():
    return in_place_shift(LARGE)


if __name__ == "__main__":
    warnings.simplefilter("ignore", cl.CompilerWarning)
    for name in sys.argv[1:]:
        print(name, globals()[name]())
