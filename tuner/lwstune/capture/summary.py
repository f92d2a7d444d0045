"""What became of a program's launches under `run`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from enum import IntEnum, auto
from pathlib import Path
from typing import NamedTuple

from lwstune.capture import journal, ledger
from lwstune.textfile import one_line
from lwstune.workload.device import DeviceId
from lwstune.workload.gains import NOTHING_FASTER, Account, Part, Run, State

OWN_SIZE = "the program chose its own local size"
_MOST_LINES = 20
_OUTCOME_NS = 28
_UNTIMED, _SAVED_NS, _VARIANTS = range(2 * _OUTCOME_NS, 2 * _OUTCOME_NS + 3)


class Outcome(IntEnum):
    """As in tuner/layer/tracking/counts.h."""

    CHANGED = 0
    KEPT = auto()
    OWN_SIZE = auto()
    NO_SOURCE = auto()
    UNSUPPORTED_ARGUMENT = auto()
    OTHER_DEVICE = auto()
    NOT_TUNED = auto()
    OTHER_CODE = auto()
    OTHER_OPTIONS = auto()
    OTHER_SHAPE = auto()
    OTHER_SCALARS = auto()
    NOT_LEGAL = auto()
    REFUSED = auto()
    NO_WARRANT = auto()
    NOT_CHECKED = auto()
    REQUIRED_SIZE = auto()
    NOT_JUDGED = auto()
    RARE = auto()
    UNFINISHED = auto()
    OUTPUT_DIFFERS = auto()
    CANNOT_CHECK = auto()
    NO_TIMES = auto()
    CROWDED = auto()


_MISSES = {
    Outcome.OWN_SIZE: f"{OWN_SIZE}, and no tuning may replace it",
    Outcome.NO_SOURCE: "its source is unknown: a binary that was not tuned, or an #include that cannot be followed. "
    "If the program keeps a cache of binaries, empty it or add --rebuild once",
    Outcome.UNSUPPORTED_ARGUMENT: "an argument is a shared virtual memory pointer, or of a kind that is not supported",
    Outcome.OTHER_DEVICE: "device differs: it was tuned on another",
    Outcome.NOT_TUNED: "launch differs: the kernel is not tuned",
    Outcome.OTHER_CODE: "code differs: only another source with this kernel's name was tuned",
    Outcome.OTHER_OPTIONS: "launch differs: tuned with other build options",
    Outcome.OTHER_SHAPE: "launch differs: tuned at other sizes, and no size can be fitted to this one",
    Outcome.OTHER_SCALARS: "launch differs: tuned with other values of its integer arguments",
    Outcome.NOT_LEGAL: "the stored size is not legal here",
    Outcome.REFUSED: "the driver refused the stored size",
    Outcome.NO_WARRANT: "it is not known to be group-blind, and nobody has declared that its size may change",
    Outcome.NOT_CHECKED: "its size was checked only on another driver, or with other arguments sharing memory",
    Outcome.REQUIRED_SIZE: "it requires its local size",
    Outcome.NOT_JUDGED: "it ran too seldom or too briefly to be judged; `lwstune optimize` can tune it",
    Outcome.RARE: "these launches do not recur; `lwstune optimize` can tune them",
    Outcome.UNFINISHED: "it was not learned yet",
    Outcome.OUTPUT_DIFFERS: "its output changed with its local size, as a data race makes it do",
    Outcome.CANNOT_CHECK: "its output cannot be checked: it writes too much, or may race in a way that no check shows",
    Outcome.NO_TIMES: "the driver gives no times for launches",
    Outcome.CROWDED: "too many queues share the CPU for a launch to be timed; run with fewer once, or use `optimize`",
}
_CHANGEABLE: dict[Outcome, State] = {Outcome.CHANGED: "changed", Outcome.KEPT: "kept", Outcome.UNFINISHED: "waiting"}
_HITS = {Outcome.CHANGED: "", Outcome.KEPT: NOTHING_FASTER}
_COMPARED = f"{NOTHING_FASTER}, or its own size ran to be compared with the new one"


def _several(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


class Summary(NamedTuple):
    changed: int
    kept: int  # hits whose best size was already in use
    misses: Mapping[tuple[str, str], int]  # by kernel and reason
    parts: Sequence[Part] = ()
    run: Run = Run()
    devices: Sequence[DeviceId] = ()

    @property
    def totals(self) -> dict[str, int]:
        missed = sum(self.misses.values())
        counts = {"launches": self.changed + self.kept + missed, "changed": self.changed, "kept": self.kept}
        learning = {"trials": self.run.trials, "learned": self.run.learned}
        return counts | {"missed": missed} | learning | {"variants": sum(part.variants for part in self.parts)}

    def lines(self, database: str) -> list[str]:
        """Launch by launch, where nothing is learned."""
        hits = f"{self.changed + self.kept} of {self.totals['launches']} launches hit a stored size in {database}"
        lines = [f"lwstune: {hits}"]
        if self.changed or self.kept:
            lines.append(f"  {self.changed} changed, {self.kept} kept the size in use")
        misses = Counter(self.misses).most_common()
        lines += [f"  {count} missed in {name}: {reason}" for (name, reason), count in misses[:_MOST_LINES]]
        if rest := misses[_MOST_LINES:]:
            lines.append(f"  and {sum(count for _, count in rest)} more, in rarer kernels")
        return lines

    def story(self, database: str) -> Iterator[str]:
        """By device time, for a run that learns."""
        account = Account(self.parts, self.run.untimed)
        first = f"lwstune: changed {self.changed} of {account.launches} launches"
        changeable = account.percent(account.having(*_CHANGEABLE.values()))
        if account.is_timed and changeable != "untimed":
            which = "the time of those that were timed" if account.is_partial else "the device time"
            first += f"; {changeable} of {which} could be changed"
            unjudged = [at for at, part in enumerate(account.parts) if part.reason == _MISSES[Outcome.NOT_JUDGED]]
            if sum(account.parts[at].share for at in unjudged) >= 0.1:
                first += f", and {account.percent(unjudged)} was not judged"
        yield first
        if gains := "; ".join(self._gains(account)):
            yield f"  gained: {gains}"
        if learning := self._learning(account, database):
            yield f"  learning: {learning}"
        if left := _main_reason(account):
            yield f"  left alone: {left}"

    def _gains(self, account: Account) -> Iterator[str]:
        if self.run.taken_back:
            yield f"nothing at {_several(self.run.taken_back, 'site')}, where the wall clock showed a loss"
        if account.speedup >= 1.005:
            times = "the times of its trials" if self.run.trials else "the times stored with the sizes"
            where = "in the launches that were timed" if account.is_partial else "on the device over this run"
            yield f"{account.speedup:.2f}x {where}, by {times}"
        if self.run.wall_gain:
            yield f"{self.run.wall_gain:.2f}x by the wall clock, with the new sizes on and off in turn"

    def _learning(self, account: Account, database: str) -> str:
        run = self.run
        if not (run.trials or run.learned):
            waits = account.having("waiting") and not account.having("changed", "kept")
            waits = waits and all(part.reason != _MISSES[Outcome.CROWDED] for part in account.parts)
            return "nothing was tried yet, as the program ended too soon; the next run goes on" if waits else ""
        settled = f"{_several(run.learned, 'site')} settled, for {database}" if run.learned else "the next run goes on"
        return f"{_several(run.trials, 'trial')} cost {run.cost_s:.2f} s; {settled}"


def _main_reason(account: Account) -> str:
    """By time, or else by launches. That a size is the best already is said only where nothing else happened."""
    found = account.having("left") if account.having("changed", "waiting") else account.having("left", "kept")
    if not found:
        return ""
    if (part := account.parts[found[0]]).share >= 0.005:
        text = account.why(found[:1])
    else:
        part = max((account.parts[at] for at in found), key=lambda part: part.launches)
        if not account.is_partial and 10 * part.launches <= account.launches:
            return ""
        text = f"{part.launches} launches of {part.kernel}: {part.reason}"
    return f"{text}; {part.cure}" if part.cure else text


def _reason(outcome: Outcome, counted: journal.Counted) -> tuple[str, str]:
    """With its cure."""
    verdict = next((line for line in reversed(counted.later) if line["type"] == "verdict"), {})
    cures = ["`run --specialize` may speed it up"] if verdict.get("variants") else []
    if outcome == Outcome.NO_WARRANT and verdict:
        cures += ["to declare it, see `lwstune optimize --override`"] * ("reqd_" not in verdict["reason"])
        return f"{_MISSES[outcome]} ({one_line(verdict['reason'])})", "; ".join(cures)
    if outcome == Outcome.REQUIRED_SIZE:
        return _MISSES[outcome], "".join(cures)
    return _HITS[outcome] if outcome in _HITS else _MISSES[outcome], ""


def launches_in(counted: journal.Counted) -> int:
    return counted.values[journal.LAUNCHES] if counted.first.get("reason") else sum(counted.values[: len(Outcome)])


def _as_judged_later(values: list[int]) -> list[int]:
    """The launches that came before a kernel's verdict count with those that came after it."""
    later = max(
        (*_CHANGEABLE, Outcome.NO_WARRANT, Outcome.OUTPUT_DIFFERS, Outcome.CANNOT_CHECK), key=values.__getitem__
    )
    for start in (0, _OUTCOME_NS) if values[later] else ():
        values[start + (Outcome.UNFINISHED if later in _CHANGEABLE else later)] += values[start + Outcome.NOT_JUDGED]
        values[start + Outcome.NOT_JUDGED] = 0
    return values


def read_summary(folder: Path) -> Summary:
    """Summed over the program's processes."""
    counts: defaultdict[tuple[str, State, str], Counter[str]] = defaultdict(Counter)
    told: defaultdict[str, set[str]] = defaultdict(set)
    cures: defaultdict[tuple[str, State, str], str] = defaultdict(str)
    devices, untimed = set(), 0
    for counted in journal.read(folder):
        kernel = counted.first["name"]
        if reason := counted.first["reason"]:
            counts[kernel, "left", reason].update(launches=launches_in(counted))
            untimed += launches_in(counted)
            continue
        values = _as_judged_later(list(counted.values))
        untimed += values[_UNTIMED]
        for outcome in filter(values.__getitem__, Outcome):
            reason, cure = _reason(outcome, counted)
            cures[key := (kernel, _CHANGEABLE.get(outcome, "left"), reason)] = cure
            counts[key].update(launches=values[outcome], ns=values[_OUTCOME_NS + outcome])
            if outcome == Outcome.CHANGED:
                counts[key].update(saved_ns=values[_SAVED_NS], variants=values[_VARIANTS])
        for line in counted.later:
            if "device" in line and launches_in(counted):
                devices.add(DeviceId(*line["device"]))
                told[line["type"]].add(line["digest"])
    whole = sum(each["ns"] for each in counts.values()) or 1
    parts = [
        Part(*key, of["ns"] / whole, of["launches"], min(of["saved_ns"], of["ns"]) / whole, of["variants"], cures[key])
        for key, of in counts.items()
    ]
    book = ledger.read(folder)
    learning = book.trials, book.learned, book.taken_back, book.cost_s, book.wall_gain_ppm / 1e6
    run = Run(0.0, untimed, *learning, tuple(sorted(told["code"])), tuple(sorted(told["row"])))
    changed, kept = (sum(part.launches for part in parts if part.state == state) for state in ("changed", "kept"))
    misses = {(part.kernel, part.reason): part.launches for part in parts if part.state in ("waiting", "left")}
    if run.trials:
        parts = [replace(part, reason=_COMPARED) if part.state == "kept" else part for part in parts]
    return Summary(changed, kept, misses, parts, run, sorted(devices))
