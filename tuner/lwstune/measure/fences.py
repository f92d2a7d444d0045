"""Host memory between two fences, for a CPU device's buffers.

There a kernel that runs off a buffer writes into the child's heap, and the child dies some time later of no visible
cause. A write to a fence kills it at once, during the launch that is to blame. Reading a fence is harmless, since many
working kernels read a little past their buffers.
"""

import ctypes
import mmap
import os

import numpy as np
from numpy.typing import NDArray

_FENCE_BYTES = 1 << 27  # of address space only


def fenced_bytes(nbytes: int) -> NDArray[np.uint8]:
    inner = -(-nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    whole = np.frombuffer(mmap.mmap(-1, inner + 2 * _FENCE_BYTES, flags=mmap.MAP_PRIVATE), np.uint8)
    libc = ctypes.CDLL(None, use_errno=True)
    for start in (0, _FENCE_BYTES + inner):
        if libc.mprotect(ctypes.c_void_p(whole.ctypes.data + start), ctypes.c_size_t(_FENCE_BYTES), mmap.PROT_READ):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return whole[_FENCE_BYTES : _FENCE_BYTES + nbytes]
