"""The chain of element-wise steps that multiply and Winograd fuse into their kernels."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lwstune.errors import InputError
from lwstune.families.operation import Arguments, check_choice, check_float32
from lwstune.workload.dtypes import DType

MAX_STEPS = 8
PER_CHANNEL = "channel"

# Each activation's a and b when the caller gives none.
ACTIVATIONS = {
    "identity": (0.0, 0.0),
    "relu": (0.0, 0.0),
    "brelu": (6.0, 0.0),
    "lu_brelu": (6.0, 0.0),
    "lrelu": (0.01, 0.0),
    "abs": (0.0, 0.0),
    "square": (0.0, 0.0),
    "sqrt": (0.0, 0.0),
    "logistic": (0.0, 0.0),
    "tanh": (1.0, 1.0),
    "srelu": (0.0, 0.0),
    "elu": (1.0, 0.0),
    "linear": (1.0, 0.0),
    "hard_swish": (0.0, 0.0),
    "gelu": (0.0, 0.0),
    "swish": (1.0, 0.0),
}
_WITH_OPERAND = ("add", "divide")
_STEPS = {**ACTIVATIONS, "floor": (0.0, 0.0), "add": (0.0, 0.0), "divide": (0.0, 0.0)}

# A name, (name, a), (name, a, b), or {"name": ..., "a": ..., "b": ...}.
StepLike = str | Sequence[Any] | Mapping[str, Any]


class Step(NamedTuple):
    name: str
    a: float = 0.0
    b: float = 0.0
    per_channel: bool = False


def step_parts(step: StepLike, field: str) -> tuple[Any, ...]:
    """Any spelling of a step as (name, a, b), or the start of that."""
    if isinstance(step, str):
        return (step,)
    if isinstance(step, Mapping) and "name" in step and set(step) <= {"name", "a", "b"}:
        return step["name"], step.get("a"), step.get("b")
    if isinstance(step, Sequence) and 1 <= len(step) <= 3:
        return tuple(step)
    raise InputError(f"{field}: {step!r} is not a name, (name, a), (name, a, b) or a table of name, a and b")


def _parse(step: StepLike, known: Mapping[str, tuple[float, float]], field: str) -> Step:
    name, a, b = (*step_parts(step, field), None, None)[:3]
    name = check_choice(name, known, field)
    if name in _WITH_OPERAND:
        if a is None or b is not None:
            raise InputError(f"{field}: {name} takes one operand, a number or a per-channel vector")
        if isinstance(a, str) and a.lower() == PER_CHANNEL:
            return Step(name, per_channel=True)
    default_a, default_b = known[name]
    return Step(
        name, check_float32(default_a if a is None else a, field), check_float32(default_b if b is None else b, field)
    )


def chain(
    epilogue: Sequence[StepLike] = (), activation: StepLike | None = None, bias: bool = False
) -> tuple[Step, ...]:
    """The steps in the order they run: bias, the epilogue, the activation."""
    steps = [Step("add", per_channel=True)] if bias else []
    steps += [_parse(step, _STEPS, "epilogue") for step in epilogue]
    if activation is not None:
        steps.append(_parse(activation, ACTIVATIONS, "activation"))
    steps = [step for step in steps if step.name != "identity"]
    if len(steps) > MAX_STEPS:
        raise InputError(f"epilogue: {len(steps)} steps with bias and activation; the most is {MAX_STEPS}")
    return tuple(steps)


def describe(steps: Sequence[Step]) -> list[str]:
    return [step.name + ("(channel)" if step.per_channel else "") for step in steps]


def options(steps: Sequence[Step]) -> tuple[str, ...]:
    words = [f"-DSTEPS={len(steps)}"]
    for i, step in enumerate(steps):
        words += [f"-DSTEP{i}=_{step.name}", f"-DOPERAND{i}={'channel' if step.per_channel else 'scalar'}"]
    return tuple(words)


def add_arguments(arguments: Arguments, steps: Sequence[Step], dtype: DType, channels: int) -> None:
    for step in steps:
        if step.per_channel:
            arguments.tensor(dtype, (channels,))
        else:
            arguments.parameters("f32", step.a, step.b)
