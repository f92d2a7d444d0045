"""What became of a program's launches under `run`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from enum import IntEnum, auto
from pathlib import Path
from typing import NamedTuple

from lwstune.capture import journal, ledger
from lwstune.textfile import one_line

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
    Outcome.NOT_JUDGED: "its source was not judged yet",
    Outcome.RARE: "these launches do not recur; `lwstune optimize` can tune them",
    Outcome.UNFINISHED: "it was not learned yet",
    Outcome.OUTPUT_DIFFERS: "its output changed with its local size, as a data race makes it do",
    Outcome.CANNOT_CHECK: "its output cannot be checked: it writes too much, or may race in a way that no check shows",
    Outcome.NO_TIMES: "the driver gives no times for launches",
}
_CHANGEABLE = (Outcome.CHANGED, Outcome.KEPT, Outcome.UNFINISHED)


def _several(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


class Summary(NamedTuple):
    changed: int
    kept: int  # hits whose best size was already in use
    misses: Mapping[tuple[str, str], int]  # by kernel and reason
    variants: int = 0
    # Device times, of the launches that have one, at the program's own sizes:
    changeable_ns: int = 0
    left_ns: Mapping[tuple[str, str], int] = {}
    saved_ns: int = 0
    untimed: int = 0
    learning: ledger.Ledger = ledger.Ledger()

    @property
    def totals(self) -> dict[str, int]:
        missed = sum(self.misses.values())
        counts = {"launches": self.changed + self.kept + missed, "changed": self.changed, "kept": self.kept}
        learning = {"trials": self.learning.trials, "learned": self.learning.learned}
        return counts | {"missed": missed} | learning | {"variants": self.variants}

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
        launches, total_ns = self.totals["launches"], self.changeable_ns + sum(self.left_ns.values())
        first = f"lwstune: changed {self.changed} of {launches} launches"
        if total_ns:
            which = "the time of those that were timed" if 2 * self.untimed > launches else "the device time"
            first += f"; {self.changeable_ns / total_ns:.0%} of {which} could be changed"
        yield first
        if gains := "; ".join(self._gains(total_ns)):
            yield f"  gained: {gains}"
        if learning := self._learning(database):
            yield f"  learning: {learning}"
        if left := self._main_reason(total_ns):
            yield f"  left alone: {left}"

    def _gains(self, total_ns: int) -> Iterator[str]:
        if self.learning.taken_back:
            yield f"nothing at {_several(self.learning.taken_back, 'site')}, where the wall clock showed a loss"
        elif total_ns / 200 < self.saved_ns < total_ns:
            times = "the times of its trials" if self.learning.trials else "the times stored with the sizes"
            yield f"{total_ns / (total_ns - self.saved_ns):.2f}x on the device over this run, by {times}"
        if self.learning.wall_gain_ppm:
            yield f"{self.learning.wall_gain_ppm / 1e6:.2f}x by the wall clock, with the new sizes on and off in turn"

    def _learning(self, database: str) -> str:
        waits = any(reason == _MISSES[Outcome.UNFINISHED] for _, reason in self.misses)
        if not (self.learning.trials or self.learning.learned):
            return "no site has taken enough time yet to repay a trial" * waits
        settled = (
            f"{_several(self.learning.learned, 'site')} settled, for {database}"
            if self.learning.learned
            else "the next run goes on"
        )
        return f"{_several(self.learning.trials, 'trial')} cost {self.learning.cost_s:.2f} s; {settled}"

    def _main_reason(self, total_ns: int) -> str:
        """By time, unless most launches have none. Each site's first launches are always left, and say nothing."""
        launches = self.totals["launches"]
        counts = Counter({key: n for key, n in self.misses.items() if key[1] != _MISSES[Outcome.UNFINISHED]})
        if 2 * self.untimed <= launches and total_ns:
            for (name, reason), ns in Counter(self.left_ns).most_common(1):
                if ns >= total_ns / 200:
                    return f"{ns / total_ns:.0%} in {name}: {reason}"
            counts = Counter({key: n for key, n in counts.items() if 10 * n > launches})
        return "".join(f"{count} launches of {name}: {reason}" for (name, reason), count in counts.most_common(1))


def _reason(outcome: Outcome, counted: journal.Counted, learns: bool) -> str:
    if outcome == Outcome.NO_WARRANT and counted.later:
        cure = "; to declare it, see `lwstune optimize --override`" * learns
        return f"{_MISSES[outcome]} ({one_line(counted.later[-1]['reason'])}){cure}"
    return _MISSES[outcome]


def _as_judged_later(values: list[int]) -> list[int]:
    """The launches that came before a kernel's verdict count with those that came after it."""
    later = max(
        (*_CHANGEABLE, Outcome.NO_WARRANT, Outcome.OUTPUT_DIFFERS, Outcome.CANNOT_CHECK), key=values.__getitem__
    )
    for start in (0, _OUTCOME_NS) if values[later] else ():
        values[start + (Outcome.UNFINISHED if later in _CHANGEABLE else later)] += values[start + Outcome.NOT_JUDGED]
        values[start + Outcome.NOT_JUDGED] = 0
    return values


def read_summary(folder: Path, learns: bool = False) -> Summary:
    """Summed over the program's processes."""
    misses: Counter[tuple[str, str]] = Counter()
    left_ns: Counter[tuple[str, str]] = Counter()
    sums: Counter[int] = Counter()
    for counted in journal.read(folder):
        values, line = list(counted.values), counted.first
        if line["reason"]:
            misses[line["name"], line["reason"]] += values[journal.LAUNCHES]
            sums[_UNTIMED] += values[journal.LAUNCHES]
            continue
        values = _as_judged_later(values)
        sums.update(dict(enumerate(values)))
        for outcome in _MISSES:
            key = line["name"], _reason(outcome, counted, learns)
            misses[key] += values[outcome]
            left_ns[key] += values[_OUTCOME_NS + outcome] * (outcome not in _CHANGEABLE)
    changeable_ns = sum(sums[_OUTCOME_NS + outcome] for outcome in _CHANGEABLE)
    counts = sums[Outcome.CHANGED], sums[Outcome.KEPT], +misses, sums[_VARIANTS]
    return Summary(*counts, changeable_ns, +left_ns, sums[_SAVED_NS], sums[_UNTIMED], ledger.read(folder))
