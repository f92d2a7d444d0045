"""Kernels that show their local size in their last bits, on the drivers where that is known to happen.

A CPU estimates a reciprocal with one instruction for a vector of work-items, and with another for those left over. No
check on samples can clear such a kernel, as its data may never reach the estimate, or may hit an exact one.
"""

import re
from dataclasses import replace

from lwstune.source.facts import Analysis, Macro
from lwstune.workload.sizes import POCL

_FUNCTIONS = re.compile(r"(half_|native_)?rsqrt|(half|native)_(divide|recip)|fast_normalize")
# By platform: a macro that only its compiler defines, and whether those functions differ as fast division does.
_DRIVERS = {"Intel(R) OpenCL": ("cl_intel_vec_len_hint", True), POCL: ("POCL_DEVICE_ADDRESS_BITS", False)}


def _estimate(verdict: Analysis, platform: str) -> str:
    if not verdict.group_blind or platform not in _DRIVERS:
        return ""
    functions = filter(_FUNCTIONS.fullmatch, verdict.built_ins if _DRIVERS[platform][1] else ())
    return min(functions, default="division with fast math" * verdict.divides_fast)


def on_platform(verdict: Analysis, platform: str) -> Analysis:
    if estimate := _estimate(verdict, platform):
        return replace(verdict, group_blind=False, reason=f"{estimate} rounds otherwise at other sizes on this driver")
    return verdict


def for_unknown_drivers(verdict: Analysis) -> Analysis:
    """With premises that keep it from holding on those drivers, since a plan may be taken to any."""
    absent = (Macro(macro, False) for platform, (macro, _) in _DRIVERS.items() if _estimate(verdict, platform))
    return replace(verdict, premises=(*verdict.premises, *absent))
