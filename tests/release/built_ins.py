"""The built-in operators, beside a database in which an earlier release has tuned `smoke` for its own kernels."""

from functools import partial

import numpy as np

from lwstune import ops
from split_cases import multiplied, reshaped, transformed
from support import launch, on

FAMILIES = "gemm_reshape", "pixelwise_mul", "winograd"


def check_outputs(queue, db, listed):
    """Through `ops`, and at the stored sizes too: a reader of the old file's own views still gets those."""
    rows, shape = {row["config_id"]: row for row in listed}, (1, 56, 56, 64)
    for (operation, inputs, vectors, wanted), operator in [
        (multiplied("f32", (2, 13, 27), (2, 13, 27)), partial(ops.pixelwise_mul, scale=2**-8)),
        (reshaped("f32", (72, 63), 4, False), partial(ops.gemm_reshape_lhs, interleave=True)),
        (
            transformed("f32", shape, "4x4_3x3", "nhwc"),
            lambda x, bias, tunings: ops.winograd_output(x, shape, bias=bias, tunings=tunings),
        ),
    ]:
        row = rows[operation.workload.config_id]
        local_size, global_size = (row[name] and tuple(row[name]) for name in ("local_size", "global_size"))
        through_ops = operator(*(on(queue, array) for array in [*inputs, *vectors]), tunings=db).get()
        for got in through_ops, launch(queue, operation, inputs, local_size, vectors, global_size=global_size):
            np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=5e-4 * bool(vectors))
