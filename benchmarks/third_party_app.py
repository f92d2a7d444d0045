"""A user's program on gputools and pyopencl.array. It knows nothing of lwstune, and prints a hash of each result."""

import hashlib
import sys

import gputools
import numpy as np
import pyopencl.array as cl_array
import pyopencl.clmath
from gputools.convolve.median_filter import median_filter

side = int(sys.argv[1])
generator = np.random.default_rng(0)
picture = generator.random((side, side + side // 4), np.float32)
volume = generator.random((side // 16, side // 8, side // 8), np.float32)
x = cl_array.to_device(gputools.get_device().queue, picture)

results = {
    "max filter": gputools.max_filter(picture, 7),
    "uniform filter": gputools.uniform_filter(volume, 5),
    "median filter": median_filter(picture, 3),
    "gaussian filter": gputools.gaussian_filter(picture, 2),
    "convolution": gputools.convolve(picture, generator.random((5, 5), np.float32)),
    "convolution 3-D": gputools.convolve(volume, generator.random((3, 3, 3), np.float32)),
    "rotation": gputools.rotate(volume, axis=(1, 0, 0), angle=0.3, interpolation="linear"),
    "scaling": gputools.scale(volume, 1.5, interpolation="linear"),
    "array arithmetic": (pyopencl.clmath.sqrt(x) * x + 2).get(),
    "array reduction": cl_array.max(x).get(),
}
for name, result in results.items():
    print(name, hashlib.sha256(result.tobytes()).hexdigest())
