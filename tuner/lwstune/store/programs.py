"""What a program gets from the rows that are stored now. Programs may share a launch, and some are never tuned."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from lwstune.runtime.serving import Standing
from lwstune.runtime.warrant import is_declared
from lwstune.store.database import Store, Stored
from lwstune.store.plan import variant_for_a_plan
from lwstune.workload.gains import NOTHING_FASTER, UNNAMED_PROGRAM, Account, Part, State
from lwstune.workload.key import compact_json, digest
from lwstune.workload.problem import Workload
from lwstune.workload.results import Program, Tuning


class Story(NamedTuple):
    program: Program
    account: Account
    rows: list[list[Stored]]  # for each of the account's parts


def _name_of(item: Workload | Tuning) -> str:
    launch = item.launch
    return digest(compact_json((launch.config_id, launch.key, launch.scalars, *item.sharing)))


def part_for(item: Workload | Tuning, state: State, reason: str, cure: str = "") -> Part:
    """With what to say of it while it has no row."""
    launches = item.launches if isinstance(item, Workload) else 0
    known_by = {"config_id": item.config_id, "launch": _name_of(item), "code": item.launch.code}
    return Part(item.kernel, state, reason, item.share or 0.0, launches, 0.0, 0, cure, **known_by)


def implied(rows: Iterable[Stored], programs: Sequence[Program]) -> Iterator[Program]:
    """The programs that only their rows tell of, as after a slim export or a `tune` that was interrupted."""
    known = {(each.name, device.kind) for each in programs if not each.run for device in each.devices}
    found = defaultdict(list)
    for tuning, standing, *_ in rows:
        key = tuning.program or UNNAMED_PROGRAM, tuning.device.kind
        if tuning.share is not None and standing != Standing.SERVED and key not in known:
            found[key].append(tuning)
    for (name, _), tunings in found.items():
        parts = tuple(part_for(tuning, "waiting", "it is not tuned") for tuning in tunings)
        last = max(tunings, key=lambda tuning: tuning.tuned_at)
        yield Program(name=name, devices=(last.device,), kind="recorded", seen_at=last.tuned_at, parts=parts)


class Teller:
    def __init__(self, store: Store, rows: Iterable[Stored]) -> None:
        """`rows` include the served rows of the programs that will be asked about."""
        self._store = store
        self._by_name: defaultdict[str, list[Stored]] = defaultdict(list)
        self._by_kernel: defaultdict[str, list[Stored]] = defaultdict(list)
        for row in rows:
            if row.standing:
                self._by_kernel[row.tuning.kernel].append(row)
            if row.standing or not (row.tuning.warrant or row.tuning.withdrawn):
                self._by_name[_name_of(row.tuning)].append(row)

    def story(self, program: Program) -> Story:
        """A run's figures are what happened. A recording's are what its next run would get."""
        rows = {part: self._rows_of(program, part) for part in program.parts}
        if program.run:
            linked = {(part.kernel, "", ""): found for part, found in rows.items()}
            account = Account(program.parts, program.run.untimed)
        else:
            parts = [self._expected(program, p, rows[p][0].tuning) if rows[p] else p for p in program.parts]
            linked = {(new.kernel, new.launch, new.code): rows[p] for new, p in zip(parts, program.parts, strict=True)}
            account = Account(parts)
        return Story(program, account, [linked.get((p.kernel, p.launch, p.code), []) for p in account.parts])

    def _rows_of(self, program: Program, part: Part) -> list[Stored]:
        kinds = {device.kind for device in program.devices}
        rows = self._by_kernel[part.kernel] if program.run else self._by_name[part.launch]
        if not program.run and part.state == "left":  # a learned variant may have pinned other integers
            learned = (row for row in self._by_kernel[part.kernel] if row.tuning.warrant == "variant")
            rows = [r for r in learned if part.config_id == r.tuning.config_id or part.launch == r.launch_key] or rows
        rows = [row for row in rows if row.tuning.device.kind in kinds]
        if run := program.run:
            rows = [row for row in rows if row.tuning.code in run.codes]
            rows = [row for row in rows if row.tuning.device in program.devices] or rows
            # The library tells a launch's key, which other programs may make with other integers.
            own = [row for row in rows if row.tuning.program == program.name]
            own = [row for row in own if row.launch_key in run.keys or (run.learned and row.tuning.mode == "live")]
            others = set(run.keys) - {row.launch_key for row in own}
            return own + [row for row in rows if row.launch_key in others]
        if part.code:
            rows = [row for row in rows if row.tuning.code == part.code]
        else:  # format 2 kept none
            rows = [row for row in rows if row.standing != Standing.SERVED and part.state != "left"]
        rows.sort(
            key=lambda row: (
                row.standing > 0,
                row.tuning.device in program.devices,
                row.tuning.effort,
                row.tuning.tuned_at,
            )
        )
        return rows[-1:]

    def _expected(self, program: Program, part: Part, tuning: Tuning) -> Part:
        part = replace(part, kernel=tuning.kernel, config_id=tuning.config_id)
        if not (tuning.warrant or part.state == "left"):
            return replace(part, state="waiting", reason="its row has no warrant here; tune it again")
        if not (
            tuning.warrant and (tuning.group_blind or tuning.warrant == "variant" or is_declared(tuning, unedited=True))
        ):
            reason = part.reason if part.state == "left" else f"it is not group-blind: {tuning.group_reason}"
            return replace(part, state="left", reason=reason)
        part = replace(part, cure="")
        if tuning.space or not tuning.stands_alone:
            return replace(part, state="left", reason="its tuning changes more than the local size")
        variants, time = self._variant_launches(program, part, tuning), 1 / max(tuning.speedup, 1)
        if variants and tuning.stored_variant:
            time /= tuning.stored_variant.gain
        elif tuning.kept_default or tuning.kept_because:
            state: State = "left" if tuning.kept_because else "kept"
            return replace(part, state=state, reason=tuning.kept_because or NOTHING_FASTER)
        return replace(part, state="changed", reason="", saved=part.share * (1 - time), variants=variants)

    def _variant_launches(self, program: Program, part: Part, tuning: Tuning) -> int:
        """Once its binary is in the cache."""
        is_served = tuning.device in program.devices and variant_for_a_plan(self._store, tuning)
        return part.launches if is_served else 0
