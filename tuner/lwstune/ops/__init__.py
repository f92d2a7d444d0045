"""The built-in operators on pyopencl arrays, launched with their stored local sizes.

Each function launches once and returns its output. `ops.bind(function, ...)` prepares the same
call for launching many times.
"""

from lwstune.ops.bound import Bound
from lwstune.ops.operators import bind, gemm_reshape_lhs, pixelwise_mul, pixelwise_mul_complex, winograd_output

__all__ = ["Bound", "bind", "gemm_reshape_lhs", "pixelwise_mul", "pixelwise_mul_complex", "winograd_output"]
