"""The other tuners, each run as its own process: peers.py NAME SUITE STRATEGY prints its picks as JSON.

The ACL rules are re-implemented from a description of their behaviour; this is not ACL's code.
"""

import contextlib
import json
import random
import sys
import warnings
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.cltypes

import rig
from lwstune.opencl.programs import compile_context, kernel_limits
from lwstune.source.access_pattern import as_built_on
from lwstune.suite import load_suites
from lwstune.workload.arguments import Buffer
from lwstune.workload.config import Config
from lwstune.workload.dtypes import DTYPES
from lwstune.workload.key import Size
from lwstune.workload.problem import Workload
from lwstune.workload.sizes import Limits, axis_values

EVALUATIONS = 24
Pick = dict[str, Any]


def acl_sizes(rule: str, extents: Size, most: int) -> list[Size]:
    axes = []
    for axis, extent in enumerate(extents):
        if rule == "acl_rapid":
            axes.append([value for value in ((1, 2) if axis else (1, 2, 8)) if value <= extent])
        else:
            remainders = (0, 1) if axis < 2 and extents[2] > 16 else (0,)
            values = range(1, min(extent, 32 if axis else 64) + 1)
            axes.append([value for value in values if value.bit_count() == 1 or extent % value in remainders])
    return [size[::-1] for size in product(*axes[::-1]) if 1 < prod(size) <= most]


def acl(rule: str, workload: Workload) -> Pick:
    """One launch for each size. The global size is rounded up, as these devices have no non-uniform groups."""
    kernel, at = rig.bind(workload)

    def once(size: Size | None) -> int:
        event = at(Config(size))()
        event.wait()
        return event.profile.end - event.profile.start

    most = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, rig.queue().device)
    times = {None: once((4, 2, 1) if "winograd" in workload.kernel else None)}
    times |= {size: once(size) for size in acl_sizes(rule, workload.global_size, most)}
    ranked = sorted(times, key=times.__getitem__)
    return {"local_size": ranked[0], "candidates": len(times), "top": ranked[:20]}


def search_space(extents: Size, limits: Limits) -> tuple[dict[str, list[int]], list[str]]:
    """The sizes that lwstune's `normal` chooses among."""
    axes = axis_values(extents, True, limits)
    parameters = {f"block_size_{axis}": values for axis, values in zip("xyz", axes, strict=True)}
    return parameters, [f"block_size_x * block_size_y * block_size_z <= {limits.max_items}"]


def kernel_tuner(workload: Workload, strategy: str, **options: Any) -> Pick:
    from kernel_tuner import tune_kernel

    arguments = []
    for arg in workload.args:
        if isinstance(arg, Buffer):
            arguments.append(rig.host_array(workload.memories[arg.memory]))
        else:
            vector = isinstance(arg.value, tuple)
            arguments.append(np.frombuffer(arg.packed, cl.cltypes.uint4 if vector else DTYPES[arg.dtype].numpy)[0])
    device = rig.device()
    build_options = as_built_on(rig.queue().device, workload).options
    kernel = compile_context(rig.queue().context).kernel(workload.source, build_options, workload.kernel)
    parameters, restrictions = search_space(workload.global_size, kernel_limits(kernel, device))
    results, _ = tune_kernel(
        workload.kernel,
        workload.source,
        workload.global_size,
        arguments,
        parameters,
        restrictions=restrictions,
        lang="OpenCL",
        compiler_options=list(build_options),
        platform=cl.get_platforms().index(device.platform),
        device=device.platform.get_devices().index(device),
        strategy=strategy,
        strategy_options={} if strategy == "brute_force" else {"max_fevals": EVALUATIONS},
        quiet=True,
        **options,
    )
    best = min((result for result in results if isinstance(result["time"], float)), key=lambda result: result["time"])
    return {"local_size": [int(best[name]) for name in parameters], "candidates": len(results)}


def main(name: str, suite: str, strategy: str) -> None:
    warnings.simplefilter("ignore")
    random.seed(0)
    np.random.seed(0)
    with contextlib.redirect_stdout(sys.stderr):
        picks = [acl(name, w) if name.startswith("acl") else kernel_tuner(w, strategy) for w in load_suites([suite])]
    print(json.dumps(picks))


if __name__ == "__main__":
    main(*sys.argv[1:])
