"""One workload on a device: its launcher, its stopwatch and its output check."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from lwstune.errors import CannotRun, LwstuneError
from lwstune.measure.data_sets import (
    DataSet,
    extreme_data,
    quick_data,
    starting_data,
    thorough_data,
    variant_data,
    why_buffer_is_too_blank,
    why_data_hide_errors,
    why_indices_hide_errors,
)
from lwstune.measure.device_queue import DeviceQueue
from lwstune.measure.evidence import why_check_cannot_fail
from lwstune.measure.launch import Refused
from lwstune.measure.launcher import Launcher
from lwstune.measure.memory import Block
from lwstune.measure.outputs import Reference
from lwstune.measure.protocol import YARDSTICK, Code, CodeComparison, Loaded, Sample, Setup, Trial, Verifier
from lwstune.measure.roles import Role, Roles, either, find_roles
from lwstune.measure.timing import Stopwatch
from lwstune.source.facts import Analysis, Use
from lwstune.source.loading import load_failure
from lwstune.workload.arguments import Buffer, Image
from lwstune.workload.config import Specialization
from lwstune.workload.results import Failure
from lwstune.workload.sizes import Limits

_DRIVERS_OWN_LOCAL_BYTES = 1  # NVIDIA reports this much for a kernel that has none


class LoadedWorkload:
    def __init__(self, device_queue: DeviceQueue, setup: Setup, wall_clock: bool, verify: Verifier) -> None:
        self._workload, self._analysis, self._baseline, self._cold = setup
        self._verify = verify if self._workload.caller_verifies else None
        self._launcher = Launcher(device_queue, self._workload, find_roles(self._workload, self._analysis))
        self._stopwatch = Stopwatch(self._launcher, wall_clock)
        self._default = self._launcher.default_trial("subject")
        if self._baseline is not None:
            self._launcher.add_baseline(self._baseline)
        try:
            self._given = self._reference(self._default, starting_data(self._workload, self._launcher.roles))
            if self._given.cumulative or self._cold:
                self._stopwatch.prepare = self._prepare_timed_launch
            self._stopwatch.audit(self._default)
        except Refused as refusal:
            raise LwstuneError(f"the launch at today's size was refused: {refusal}") from None
        self._on_test_data: list[Reference] = []
        self._right_recipes: set[Specialization] = {()}
        self._has_test_data, self._ready_to_time = False, True
        if not self._given.verify_accepts_itself():
            raise LwstuneError("`verify` returned False for the default's own output; mend it, or change the default")

    @property
    def wall_clock(self) -> bool:
        return self._stopwatch.wall_clock

    def describe(self) -> Loaded:
        codes: list[Code] = ["subject"] if self._baseline is None else ["subject", "baseline"]
        written = self._outputs()
        return Loaded(
            limits={code: self._launcher.limits(code) for code in codes},
            unexpected=self._given.unexpected(),
            all_expected=bool(written) and all(block.memory.expected for block in written),
        )

    def build(self, trial: Trial, binary: bytes) -> Limits | Failure:
        """If the binary is empty or the driver refuses it, the source is built."""
        try:
            return self._launcher.build(trial, binary)
        except Refused as refusal:
            return refusal.failure

    def time(self, trials: Sequence[Trial], seconds: float, one_by_one: bool) -> list[Sample]:
        if YARDSTICK in trials:
            self._launcher.add_yardstick()
        self._restore_given_data()
        return self._stopwatch.time(trials, seconds, one_by_one)

    def add_test_data(self) -> str:
        """Why a wrong size could pass even so. Empty if it could not, or if the analysis rules one out."""
        self._has_test_data = True
        workload, roles = self._workload, self._launcher.roles
        if workload.built_in:  # all its buffers, the output too, hold random values already
            return ""
        self._ready_to_time = False
        if self._analysis.group_blind and not workload.beyond_proof:
            self._on_test_data = self._usable_references(self._default, quick_data(workload, roles))
            return ""
        if not self._analysis.judged and all(role.use == Use() for role in roles.memories):
            cure = "install libclang" if load_failure() else "change that part of its source"
            return f"no test data can be made for a kernel that was not understood ({self._analysis.reason}); {cure}"
        shares_memory = self._launcher.local_bytes(self._default) > _DRIVERS_OWN_LOCAL_BYTES
        vouched = workload.override or workload.default_parameters  # whoever lists settings says that they are right
        if shares_memory and not vouched and (reason := why_indices_hide_errors(workload, roles)):
            return reason
        data_sets = thorough_data(workload, roles)
        self._on_test_data = self._usable_references(self._default, data_sets)
        if len(self._on_test_data) < len(data_sets):
            return (
                "on test data it writes past a buffer or differs from run to run, even at today's size; "
                "check its bounds, or give a `tolerance`"
            )
        self._on_test_data = [each for each in self._on_test_data if each.verify_accepts_itself()]
        references = [*self._on_test_data, self._given]
        reason = why_data_hide_errors(workload, roles) or why_check_cannot_fail(self._launcher, references)
        if not reason:
            extremes = self._usable_references(self._default, extreme_data(workload, roles))
            self._on_test_data += [each for each in extremes if each.verify_accepts_itself()]
        return reason

    def verify(self, trial: Trial, on_test_data: bool) -> Failure | None:
        """What is wrong with its output."""
        if on_test_data and not self._has_test_data:
            self.add_test_data()
        self._ready_to_time = False
        try:
            references = [self._given, *self._on_test_data]
            if trial.config.specialization not in self._right_recipes:
                references += self._on_variant_data
            problem = self._first_mismatch(trial, references)
            if problem is None:
                self._right_recipes.add(trial.config.specialization)
                self._ready_to_time = len(references) == 1
                self._restore_given_data()
                self._stopwatch.audit(trial)
        except Refused as refusal:
            return refusal.failure
        return Failure("wrong_output", problem) if problem else None

    def compare_with_baseline(self, analysis: Analysis) -> CodeComparison:
        """Each version runs at its own default size. Arguments that only today's has keep their given values."""
        assert self._baseline is not None
        self._ready_to_time = False
        old = self._launcher.default_trial("baseline")
        try:
            references = [self._reference(old, self._given.data)]
        except Refused as refusal:
            raise LwstuneError(f"its launch was refused: {refusal}") from None
        shared = {arg.memory for arg in self._baseline.args if isinstance(arg, Buffer | Image)}
        too_blank = ""
        if not self._workload.built_in:
            baseline_roles = find_roles(self._baseline, analysis)
            outputs = [self._launcher.blocks.index(block) for block in references[0].written]
            too_blank = why_buffer_is_too_blank(self._baseline, baseline_roles, outputs)
            roles = _roles_of_both(self._launcher.roles, baseline_roles, shared)
            references += self._usable_references(old, quick_data(self._workload, roles))
        blocks = [self._launcher.blocks[number] for number in sorted(shared)]
        if problem := self._first_mismatch(self._default, references, among=blocks):
            return CodeComparison(difference=problem)
        if not any(reference.written for reference in references):
            return CodeComparison(not_compared="the baseline's kernel changes no buffer on these data")
        for block in self._outputs():
            if block not in blocks and not block.memory.expected:
                return CodeComparison(not_compared=f"the baseline's kernel has no {self._launcher.name_of(block)}")
        return CodeComparison(not_compared=too_blank)

    @cached_property
    def _on_variant_data(self) -> list[Reference]:
        """A variant is compiled anew, and may round otherwise where the given data are too regular to show it."""
        return self._usable_references(self._default, variant_data(self._workload, self._launcher.roles))

    def _outputs(self) -> list[Block]:
        """The blocks that today's kernel changes, and those that it may be overwriting with what they hold."""
        return [
            block
            for block, role in zip(self._launcher.blocks, self._launcher.roles.memories, strict=True)
            if block in self._given.written or (role.use.written and self._analysis.judged)
            if block.memory.compare != "ignore"
        ]

    def _reference(self, trial: Trial, data: DataSet) -> Reference:
        return Reference(self._launcher, self._stopwatch.run, trial, data, self._verify)

    def _usable_references(self, trial: Trial, data_sets: Sequence[DataSet]) -> list[Reference]:
        """Data that upset the kernel are left out. They are not the user's, so they fail no workload."""
        references = []
        for data in data_sets:
            try:
                references.append(self._reference(trial, data))
            except CannotRun:
                raise
            except LwstuneError:
                continue
        return references

    def _first_mismatch(
        self, trial: Trial, references: Sequence[Reference], among: Sequence[Block] | None = None
    ) -> str | None:
        if not (found := Reference.first_mismatch(references, trial, among)):
            return None
        return found[1] if found[0].data == self._given.data else f"on test data, {found[1]}"

    def _restore_given_data(self) -> None:
        if not self._ready_to_time:
            self._launcher.set_data(self._given.data)
            self._ready_to_time = True

    def _prepare_timed_launch(self) -> None:
        if self._given.cumulative:
            for block in self._given.written:
                block.fill("given")
        if self._cold:
            self._launcher.device_queue.evict_caches()


def _roles_of_both(subject: Roles, baseline: Roles, shared_memories: set[int]) -> Roles:
    """Roles under which test data are safe for both versions, and leave alone what the baseline does not take."""

    def merged(role: Role, other: Role | None) -> Role:
        return replace(role, use=either([role.use, other.use if other else Use()]))

    memories = tuple(
        merged(role, baseline.memories[number] if number in shared_memories else None)
        for number, role in enumerate(subject.memories)
    )
    scalars = {index: merged(subject.scalars[index], role) for index, role in baseline.scalars.items()}
    return Roles(memories, scalars)
