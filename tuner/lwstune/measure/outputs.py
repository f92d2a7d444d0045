"""Deciding whether a launch leaves the right contents in every buffer, on one set of data."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

from lwstune.device.agent import Answer, ChildLost
from lwstune.errors import LwstuneError
from lwstune.measure.comparing import as_if_unpoisoned, count_written, sum_difference, unordered_difference
from lwstune.measure.contents import Bytes, load_bytes
from lwstune.measure.data_sets import DataSet
from lwstune.measure.launcher import Launcher
from lwstune.measure.memory import Block
from lwstune.measure.protocol import Trial, Verifier
from lwstune.measure.tolerance import Tolerance, first_difference, relative_gap
from lwstune.workload.arguments import Buffer, Image
from lwstune.workload.dtypes import DTYPES

_REPEATS = 4  # runs that reveal how much a kernel differs from itself
_NOISE_ALLOWANCE = 4.0
_WIDEST_NOISE = 1e-3  # anything wider is a race, not rounding


class _Launched(NamedTuple):
    ended: Callable[[], object]
    checksums: Answer

    def sums(self) -> bytes:
        """Raises Refused."""
        self.ended()
        return self.checksums.data()


class Reference:
    """What one trial makes of one data set. Other trials must reproduce it.

    Raises LwstuneError if that trial writes past a buffer, or does not reproduce itself.
    """

    def __init__(
        self,
        launcher: Launcher,
        run: Callable[[Trial], Callable[[], object]],
        trial: Trial,
        data: DataSet,
        verify: Verifier | None = None,
    ) -> None:
        self._launcher, self._run, self._verify = launcher, run, verify
        self.trial, self.data = trial, data
        self._blocks = launcher.blocks
        self._values: dict[Block, Bytes] = {}
        self._noise: dict[Block, float] = {}
        launcher.set_data(data)
        before, launched = launcher.checksums(), self._launch(trial)
        canaries = {block: block.check_canary() for block in self._blocks}
        self._sums_before, self._sums = before.data(), launched.sums()
        self.written = launcher.changed(self._sums_before, self._sums)
        if overrun := self._overrun({block: canaries[block] for block in self.written}):
            raise LwstuneError(f"at today's size the kernel {overrun}; check the buffer's shape")
        # A kernel that feeds on its own output is timed on reset buffers, or its work could drift.
        # One that may append is not asked: a second launch could run past its output.
        may_append = verify is not None or any(block.memory.compare == "unordered" for block in self._blocks)
        feeds = any(role.use.read and role.use.written for role in launcher.roles.memories)
        self.cumulative = (may_append and feeds) or self._launch(trial).sums() != self._sums
        if self.cumulative and verify is None:
            self._learn_noise()

    def tolerance(self, block: Block, rounding: bool = False) -> Tolerance:
        return Tolerance(self._launcher.workload.tolerance, rounding, _NOISE_ALLOWANCE * self._noise.get(block, 0.0))

    def before(self, block: Block) -> Bytes:
        return block.contents(self.data.fillings[self._blocks.index(block)])

    def after(self, block: Block) -> Bytes:
        if block not in self._values:
            self._produce(self.trial, self.data)
            self._values |= {each: each.read() for each in {block, *self.written} - set(self._values)}
        return self._values[block]

    def unexpected(self) -> str | None:
        """How the reference differs from the workload's expected files, if it does."""
        for block in self._blocks:
            path = block.memory.expected
            if path and (problem := self._difference(block, self._used(block), load_bytes(path), rounding=True)):
                return f"{problem} as {path} expects"
        return None

    def mismatch(self, trial: Trial, among: Sequence[Block] | None = None, data: DataSet | None = None) -> str | None:
        """How this trial's output differs, if it does: in any buffer, or `among` some; on the same data, or other."""
        return self._judge(trial, self._produce(trial, data or self.data), among)

    @staticmethod
    def first_mismatch(
        references: Sequence["Reference"], trial: Trial, among: Sequence[Block] | None = None
    ) -> tuple["Reference", str] | None:
        """As `mismatch` for each in turn, in one round trip: the agent goes on by itself while every bit is right."""
        left = list(references)
        while left:
            launches = []
            for reference in left[:1] if left[0]._used_bytes(trial) else left:
                reference._launcher.set_data(reference.data)
                launches.append(reference._launch(trial, reference._sums))
            for launched in launches:
                reference = left.pop(0)
                differ = reference._launcher.changed(reference._sums, launched.sums())
                if problem := reference._judge(trial, list(differ), among):
                    return reference, problem
                if differ:
                    break
        return None

    def _judge(self, trial: Trial, differ: list[Block], among: Sequence[Block] | None) -> str | None:
        """The device holds what the trial has just made, in which these blocks differ from the reference's."""
        sizes = self._used_bytes(trial)
        differ += [block for block in self.written if block in sizes and block not in differ]
        suspects = [block for block in differ if among is None or block in among]
        if not suspects:
            return None
        canaries = {block: block.check_canary() for block in suspects}
        actual = {block: block.read() for block in suspects}
        self._launcher.set_data(self.data)
        if self._launcher.checksums().data() != self._sums_before:
            raise ChildLost("crashed", "a launch wrote over the tuner's copy of the data")
        if overrun := self._overrun(canaries):
            return overrun
        for block, nbytes in sizes.items():
            if block in actual and (actual[block][nbytes:] != self.before(block)[nbytes:]).any():
                return f"writes past the end of {self._launcher.name_of(block)}, which has {nbytes} bytes here"
        # The caller's function has the last word on the caller's data. It may be too strict for the wider test data.
        if self._verify is not None and set(self.data.fillings) == {"given"} and not self.data.scalars:
            return None if self._accepted(actual) else "`verify` returned False"
        rounding = (
            "baseline" in (trial.code, self.trial.code) or trial.config.parameters != self.trial.config.parameters
        )
        for block, values in actual.items():
            if trial.config.specialization and (problem := self._bit_difference(block, values)):
                return problem
            problem = self._difference(block, values[: sizes.get(block)], self._used(block), rounding)
            if problem := problem or self._left_unwritten(block, values, trial):
                if self._verify is None:
                    return problem
                return None if self._accepted(actual) else "`verify` returned False"
        return None

    def verify_accepts_itself(self) -> bool:
        """A function that knows the answer for the caller's data cannot judge any other."""
        return self._verify is None or self._accepted({})

    def _accepted(self, actual: Mapping[Block, Bytes]) -> bool:
        """Whether the caller's function takes the reference's output with these blocks in place of its own."""
        assert self._verify is not None
        wanted: list[Any] = []
        got: list[Any] = []
        for arg in self._launcher.workload.args:
            if isinstance(arg, Buffer | Image):
                block = self._blocks[arg.memory]
                wanted.append(_as_array(self._for_caller(block, self.after(block)), arg, block))
                got.append(
                    _as_array(self._for_caller(block, actual[block]), arg, block) if block in actual else wanted[-1]
                )
        return bool(self._verify(wanted, got))

    def _for_caller(self, block: Block, values: Bytes) -> Bytes:
        number = self._blocks.index(block)
        if self.data.fillings[number] != "poison":
            return values
        given = block.contents("given")
        return as_if_unpoisoned(
            values, self.after(block), self.before(block), given, self._launcher.roles.memories[number]
        )

    def _left_unwritten(self, block: Block, values: Bytes, trial: Trial) -> str | None:
        """What a program that reads the default's output would find stale in this trial's."""
        number = self._blocks.index(block)
        role, sizes = self._launcher.roles.memories[number], self._used_bytes(trial)
        if block.memory.compare == "elements" and block in sizes:
            beyond = slice(sizes[block], len(self._used(block)))
            if (self.after(block)[beyond] != self.before(block)[beyond]).any():
                return f"{role.name} has only {sizes[block]} bytes here, and the default writes further"
        if block.memory.compare != "sum" or self.data.fillings[number] != "poison":
            return None
        # The program adds up the whole buffer if that follows the config, or else so many elements for each group.
        usual, room = self._groups(self.trial), self._groups(trial)
        if block in sizes:
            usual, room = len(self._used(block)) // role.layout.size, sizes[block] // role.layout.size
        before = self.before(block)
        each, rest = divmod(count_written(self.after(block), before, role), usual or 1)
        if usual and not rest and (count := count_written(values, before, role)) < each * room:
            return f"only {count} of {each * room} partial sums in {role.name} are written"
        return None

    def _groups(self, trial: Trial) -> int:
        """0 if the driver chooses."""
        launch = self._launcher.concrete(trial)
        return prod(launch.global_size) // prod(launch.local_size) if launch.local_size else 0

    def _used_bytes(self, trial: Trial) -> dict[Block, int]:
        return {self._blocks[number]: nbytes for number, nbytes in self._launcher.concrete(trial).used_bytes}

    def _used(self, block: Block) -> Bytes:
        return self.after(block)[: self._used_bytes(self.trial).get(block)]

    def _launch(self, trial: Trial, wanted: bytes = b"") -> "_Launched":
        self._launcher.scrub_local_memory(trial)
        return _Launched(self._run(trial), self._launcher.checksums(wanted))

    def _produce(self, trial: Trial, data: DataSet) -> list[Block]:
        """Launch on fresh data. Returns the blocks that do not match the reference bit for bit."""
        self._launcher.set_data(data)
        return self._launcher.changed(self._sums, self._launch(trial).sums())

    def _overrun(self, canaries: Mapping[Block, Callable[[], bool]]) -> str | None:
        broken = next((block for block, is_intact in canaries.items() if not is_intact()), None)
        return f"writes past the end of {self._launcher.name_of(broken)}" if broken else None

    def _learn_noise(self) -> None:
        if not any(self._produce(self.trial, self.data) for _ in range(_REPEATS)):
            return
        wanted = {block: self.after(block) for block in self.written if block.memory.compare == "elements"}
        tolerable = Tolerance(self._launcher.workload.tolerance, noise=_WIDEST_NOISE)
        for _ in range(_REPEATS):
            self._produce(self.trial, self.data)
            for block, values in wanted.items():
                actual = block.read()
                if race := first_difference(actual, values, block.layout, tolerable):
                    raise LwstuneError(
                        f"left untuned: {self._launcher.name_of(block)} differs from run to run at one size "
                        f"(element {race[0]} {race[1]}), so no other size can be checked; "
                        "remove the race, or give a `tolerance`"
                    )
                gap = min(relative_gap(actual, values, block.layout), _WIDEST_NOISE)
                self._noise[block] = max(gap, self._noise.get(block, 0.0))

    def _bit_difference(self, block: Block, actual: Bytes) -> str | None:
        """Only the user's own tolerance excuses a variant."""
        tolerance = Tolerance(self._launcher.workload.tolerance, signed_zeros=True)
        found = first_difference(actual, self.after(block), block.layout, tolerance)
        return None if found is None else f"element {found[0]} of {self._launcher.name_of(block)} {found[1]}"

    def _difference(self, block: Block, actual: Bytes, wanted: Bytes, rounding: bool) -> str | None:
        role = self._launcher.roles.memories[self._blocks.index(block)]
        match block.memory.compare:
            case "ignore":
                return None
            case "sum":
                return sum_difference(actual, wanted, self.before(block), role, self.tolerance(block, rounding=True))
            case "unordered":
                return unordered_difference(actual, wanted, self.before(block), role, self.tolerance(block, rounding))
        shared = min(len(actual), len(wanted)) // block.layout.size * block.layout.size
        found = first_difference(actual[:shared], wanted[:shared], block.layout, self.tolerance(block, rounding))
        return None if found is None else f"element {found[0]} of {role.name} {found[1]}"


def _as_array(raw: Bytes, arg: Buffer | Image, block: Block) -> Any:
    dtype = DTYPES[block.memory.dtype]
    if isinstance(arg, Image):
        return raw.view(dtype.numpy).reshape(block.memory.shape)
    return raw[arg.offset : arg.offset + arg.nbytes // dtype.size * dtype.size].view(dtype.numpy)
