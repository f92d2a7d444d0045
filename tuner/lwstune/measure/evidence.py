"""Evidence that the output check can fail. Without it, that a size passes means nothing."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from lwstune.measure.data_sets import DataSet
from lwstune.measure.launcher import Launcher
from lwstune.measure.memory import Block
from lwstune.measure.outputs import Reference
from lwstune.measure.protocol import Trial
from lwstune.measure.tolerance import differing
from lwstune.workload.arguments import Scalar

_DENSE_SHARE = 0.25  # of an element for each work-item: with that many written, no group's work can hide
_UNPOISONED_SHARE = 0.9  # of a buffer that no test data may replace, that must change
_VARIED_SHARE = 0.05  # of the written elements, that must differ from another picked at random
_SAMPLE = 4096
_LEFT_OUT = 16  # one part in so many, where the size of a group is not known


def why_check_cannot_fail(launcher: Launcher, references: Sequence[Reference]) -> str:
    """Empty if skipped or misplaced work would show in every output, and every input has a bearing on one."""
    roles = list(zip(launcher.blocks, launcher.roles.memories, strict=True))
    if not any(reference.written for reference in references):
        return "the kernel changes no buffer, on your data or on test data; tune on data that make it do its work"
    if launcher.workload.caller_verifies:
        # A maximum may notice by luck. The given data come last, and their inputs are among the test data.
        distinct = references[:-1] or references
        if 2 * sum(_verify_notices(launcher, reference) for reference in distinct) > len(distinct):
            return ""
        return (
            "`verify` also accepts an output for which part of the work was left out, as a test of a maximum does; "
            "make it look at all that the kernel computes"
        )
    if all(block.memory.compare == "ignore" for reference in references for block in reference.written):
        return 'every buffer that it changes has compare = "ignore"; let its result be compared'
    for block, role in roles:
        if (
            role.use.written
            and block.memory.compare != "ignore"
            and (reason := _why_output_hides_errors(launcher, references, block))
        ):
            return f"{role.name} {reason}; if these are not typical data, tune on some that are"
    for number, (block, role) in enumerate(roles):
        replaceable_input = role.use.read and not (role.use.written or role.use.steers_address)
        if (
            replaceable_input
            and block.memory.compare != "ignore"
            and not any(_input_matters(reference, number) for reference in references)
        ):
            return (
                f"{role.name} has no effect on the output, on your data or on test data, so the code that reads it "
                "was not checked; tune with arguments that make the kernel use it"
            )
    return ""


def _why_output_hides_errors(launcher: Launcher, references: Sequence[Reference], block: Block) -> str:
    reason = "does not change, on your data or on test data"
    workload, role = launcher.workload, launcher.roles.memories[launcher.blocks.index(block)]
    has_inputs = any(other.use.read for other in launcher.roles.memories) or any(
        isinstance(arg, Scalar) and not arg.keyed for arg in workload.args
    )
    showing = [reference for reference in references if block in reference.written]
    noticed = 0
    for reference in showing:
        after, tolerance = reference.after(block), reference.tolerance(block)
        changed = np.flatnonzero(differing(reference.before(block), after, block.layout, tolerance))
        by_element = block.memory.compare == "elements"
        if by_element and role.use.steers_address and len(changed) < _UNPOISONED_SHARE * len(after) / block.layout.size:
            reason = "changes only in part, and may steer addresses or loops, so test data cannot take its place"
        elif by_element and len(changed) >= _DENSE_SHARE * prod(workload.global_size):
            # With no inputs, one value everywhere is what the kernel is for, and no sign of saturation.
            if not has_inputs or _varied(reference, block, changed):
                return ""
            reason = "gets the same value nearly everywhere, so a misplaced write would not show"
        else:
            # Few outputs, as of a reduction. A maximum may notice once by luck.
            noticed += _notices_left_out_work(launcher, reference, block)
            if noticed >= min(2, len(showing)):
                return ""
            reason = "comes out the same when part of the work is left out"
    return reason


def _notices_left_out_work(launcher: Launcher, reference: Reference, block: Block) -> bool:
    if _notices_missing_groups(launcher, reference, [block]):
        return True
    # A loop that strides by the global size makes up for missing groups.
    shortened = _with_input_cut_short(launcher, reference) if block.memory.compare != "elements" else None
    return shortened is not None and reference.mismatch(reference.trial, [block], shortened) is not None


def _verify_notices(launcher: Launcher, reference: Reference) -> bool:
    """By a missing sixteenth of the input if there is one, as a group may be a far larger share of the work."""
    if shortened := _with_input_cut_short(launcher, reference):
        return reference.mismatch(reference.trial, reference.written, shortened) is not None
    return _notices_missing_groups(launcher, reference, reference.written)


def _notices_missing_groups(launcher: Launcher, reference: Reference, among: Sequence[Block]) -> bool:
    partial = _partial_trial(launcher, reference.trial)
    return partial is not None and reference.mismatch(partial, among) is not None


def _with_input_cut_short(launcher: Launcher, reference: Reference) -> DataSet | None:
    """The reference's data with zeros at the end of the largest input that may be replaced."""
    inputs = {
        number: block.memory.nbytes
        for number, (block, role) in enumerate(zip(launcher.blocks, launcher.roles.memories, strict=True))
        if role.use.read and not (role.use.written or role.use.steers_address) and block.image is None
    }
    return replace(reference.data, zeroed_tail=max(inputs, key=inputs.__getitem__)) if inputs else None


def _varied(reference: Reference, block: Block, changed: Sequence[int] | np.ndarray) -> bool:
    elements = reference.after(block).reshape(-1, block.layout.size)
    one, other = (elements[picks].ravel() for picks in np.random.default_rng(0).choice(changed, (2, _SAMPLE)))
    return bool(differing(one, other, block.layout, reference.tolerance(block)).mean() >= _VARIED_SHARE)


def _partial_trial(launcher: Launcher, whole: Trial) -> Trial | None:
    """The same launch without its last layer of groups. None if it has only one group."""
    size, extents = whole.config.local_size, list(launcher.concrete(whole).global_size)
    summed = any(memory.compare == "sum" for memory in launcher.workload.memories)
    for axis in reversed(range(len(extents))):
        layer = size[axis] if size else -(-extents[axis] // _LEFT_OUT)
        if summed:  # one group among very many is lost in the rounding of their sum
            layer *= max(extents[axis] // layer // _LEFT_OUT, 1)
        if extents[axis] > layer:
            extents[axis] -= layer
            return launcher.add_partial(whole, tuple(extents))
    return None


def _input_matters(reference: Reference, number: int) -> bool:
    fillings = list(reference.data.fillings)
    fillings[number] = "positive" if fillings[number] == "mixed" else "mixed"
    other = replace(reference.data, fillings=tuple(fillings))
    return reference.mismatch(reference.trial, among=reference.written, data=other) is not None
