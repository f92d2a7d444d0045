"""A device of the embedded profile may have no 64-bit integers."""

import pytest

from lwstune.families import multiply, reshape, winograd
from lwstune.opencl.programs import BuildError, compile_context

TYPES = [f"{name}{width}" for name in ("long", "ulong") for width in ("", 2, 3, 4, 8, 16)]
NAMES = ["upsample", *TYPES, *(f"convert_{name}{suffix}" for name in TYPES for suffix in ("", "_sat"))]
WITHOUT_THEM = "".join(f"#undef {name}\n#define {name} no_64_bit_integers\n" for name in NAMES)


def build(queue, operation, cpu):
    workload = operation.workload
    options = (*workload.options, f"-DCPU={cpu}")
    return compile_context(queue.context).kernel(WITHOUT_THEM + workload.source, options, workload.kernel)


@pytest.mark.parametrize("cpu", [0, 1])
@pytest.mark.parametrize(
    "operation",
    [
        multiply.operation("s16", (3, 35), scale=0.3),
        multiply.operation("qasymm8", (3, 35)),
        reshape.operation("s8", (9, 35), k0=16),
        winograd.operation("f16", (1, 8, 5, 5), layout="nchw"),
    ],
    ids=lambda operation: operation.workload.config_id,
)
def test_kernels_on_narrower_types_build_without_them(queue, operation, cpu):
    assert build(queue, operation, cpu).num_args == len(operation.workload.args)


def test_a_64_bit_product_does_need_them(queue):
    with pytest.raises(BuildError, match="no_64_bit_integers"):
        build(queue, multiply.operation("s32", (3, 35)), 0)
