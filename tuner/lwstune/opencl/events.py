"""Waiting for another queue's work."""

from collections.abc import Iterable
from contextlib import suppress

import pyopencl as cl
from pyopencl.array import Array


def flush_other_queues(queue: cl.CommandQueue, events: Iterable[cl.Event]) -> None:
    """A driver need not start a command until its queue is flushed, so `queue` could wait on it for ever."""
    for event in events:
        with suppress(cl.Error):  # a queue that is gone was flushed as it went
            if (other := event.command_queue) is not None and other != queue:
                other.flush()


def belongs_elsewhere(queue: cl.CommandQueue, array: Array) -> bool:
    """If so, flush `queue` after a launch on the array. pyopencl will wait for it on another, without flushing."""
    return array.queue is not queue and array.queue != queue
