"""Deciding whether a launch leaves the right contents in every buffer."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lwstune.errors import LwstuneError
from lwstune.measure.launcher import Launcher
from lwstune.measure.memory import Block, load_array
from lwstune.measure.protocol import Trial
from lwstune.workload.dtypes import DTYPES

_REPEATS = 4  # runs that reveal how much a kernel differs from itself
_SPREAD_ALLOWANCE = 4.0
_WIDEST_SPREAD = 1e-3  # of the largest value; anything wider is a race, not rounding
_CHUNK = 1 << 20
# Allowed between two versions of a kernel, and against an expected file, when no tolerance is given.
ROUNDING = {"f16": 1e-2, "f32": 1e-4, "f64": 1e-9}


class Reference:
    """What one trial produces from reset buffers. Other trials must reproduce it."""

    def __init__(self, launcher: Launcher, trial: Trial, run: Callable[[Trial], object]) -> None:
        self._launcher, self._trial, self._run = launcher, trial, run
        self._blocks = launcher.blocks
        self._values: dict[Block, NDArray[Any]] = {}
        self._spread: dict[Block, float] = {}
        self.written = self._blocks
        self._repair()
        before = self._checksums()
        run(trial)
        self._sums = self._checksums()
        self.written = self._changed_from(before, self._sums)
        if overrun := self._overrun(self.written):
            raise LwstuneError(f"at its default size the kernel {overrun}; check the buffer's shape")
        run(trial)
        # A kernel that feeds on its own output is timed on reset buffers, or its work could drift.
        self.cumulative = self._checksums() != self._sums
        if self.cumulative:
            self._learn_spread()

    def reset(self) -> None:
        for block in self.written:
            block.reset()

    def unexpected(self) -> str | None:
        """How the reference differs from the workload's expected files, if it does."""
        for block in self._blocks:
            if block.memory.expected is not None:
                expected = load_array(block.memory.expected, block.memory.dtype)
                if problem := self._difference(block, self._reference_values(block), expected, lenient=True):
                    return f"{problem} as {block.memory.expected} expects"
        return None

    def mismatch(self, trial: Trial) -> str | None:
        """How this trial's output is wrong, if it is."""
        if not self._produce(trial):
            return None
        self._repair()  # an earlier size may have damaged an input or a canary
        differing = self._produce(trial)
        problem = self._overrun(differing)
        if not problem and any(block not in self._values for block in differing):
            self._fetch_reference(differing)
            self._produce(trial)
        other_code = trial.version != self._trial.version
        for block in differing:
            problem = problem or self._difference(block, block.read(), self._values[block], lenient=other_code)
        self._repair()
        return problem

    def _produce(self, trial: Trial) -> list[Block]:
        self.reset()
        self._run(trial)
        return self._changed_from(self._sums, self._checksums())

    def _repair(self) -> None:
        for block in self._blocks:
            block.repair()

    def _checksums(self) -> list[bytes]:
        return [block.checksum() for block in self._blocks]

    def _changed_from(self, before: list[bytes], after: list[bytes]) -> list[Block]:
        return [block for block, old, new in zip(self._blocks, before, after, strict=True) if old != new]

    def _overrun(self, blocks: list[Block]) -> str | None:
        broken = next((block for block in blocks if not block.canary_intact()), None)
        return f"writes past the end of {self._launcher.name_of(broken)}" if broken else None

    def _fetch_reference(self, blocks: list[Block]) -> None:
        self._repair()
        self._produce(self._trial)
        self._values |= {block: block.read() for block in blocks if block not in self._values}

    def _reference_values(self, block: Block) -> NDArray[Any]:
        if block not in self._values:
            self._fetch_reference([block])
        return self._values[block]

    def _learn_spread(self) -> None:
        if not any(self._produce(self._trial) for _ in range(_REPEATS)):
            return
        self._fetch_reference(self.written)
        for _ in range(_REPEATS):
            self._produce(self._trial)
            for block in self.written:
                gap = max(float(gaps.max()) for _, gaps, _ in _gaps(block.read(), self._values[block]))
                self._spread[block] = max(gap, self._spread.get(block, 0.0))
        for block, spread in self._spread.items():
            share = _WIDEST_SPREAD if DTYPES[block.memory.dtype].is_float else 0.0
            tolerance = self._launcher.workload.tolerance or 0.0
            if spread > max(share * _largest(self._values[block]), tolerance * (1 + _largest(self._values[block]))):
                raise LwstuneError(
                    f"left untuned: {self._launcher.name_of(block)} differs by up to {spread:g} from run to run at one "
                    "size, so no other size can be checked; remove the race, or give a `tolerance`"
                )

    def _difference(self, block: Block, actual: NDArray[Any], wanted: NDArray[Any], lenient: bool) -> str | None:
        absolute, relative = _SPREAD_ALLOWANCE * self._spread.get(block, 0.0), 0.0
        if (tolerance := self._launcher.workload.tolerance) is not None:
            absolute, relative = absolute + tolerance, tolerance
        elif lenient:
            absolute += ROUNDING.get(block.memory.dtype, 0.0) * _largest(wanted)
        for start, gaps, magnitudes in _gaps(actual, wanted):
            if (wrong := np.flatnonzero(gaps > absolute + relative * magnitudes)).size:
                index = start + int(wrong[0])
                return f"element {index} of {self._launcher.name_of(block)} is {actual[index]}, not {wanted[index]}"
        return None


def _largest(values: NDArray[Any]) -> float:
    return max(float(magnitudes.max()) for _, _, magnitudes in _gaps(values, values))


def _gaps(actual: NDArray[Any], wanted: NDArray[Any]) -> Any:
    """Chunk by chunk: its start, the absolute differences, and the finite magnitudes of `wanted`."""
    for start in range(0, len(wanted), _CHUNK):
        a, b = actual[start : start + _CHUNK], wanted[start : start + _CHUNK]
        with np.errstate(all="ignore"):
            gaps = np.nan_to_num(np.abs(a.astype(np.float64) - b), nan=np.inf, posinf=np.inf)
            if a.dtype.kind != "f":  # 64-bit integers that differ may round to one float
                gaps = np.maximum(gaps, 1)
            gaps[(a == b) | ((a != a) & (b != b))] = 0
            yield start, gaps, np.nan_to_num(np.abs(b.astype(np.float64)), nan=0, posinf=0)
