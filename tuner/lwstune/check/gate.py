"""Putting the three questions to one workload after another."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import median, quantiles
from typing import Literal

from lwstune.check.baselines import find_baseline
from lwstune.check.doubts import LOOKS, PAUSE_S, Doubt, cores_busy
from lwstune.check.judge import compare
from lwstune.check.sampling import LaunchFailed, Rounds
from lwstune.errors import CannotRun, InputError, LwstuneError
from lwstune.measure.devices import DeviceInfo
from lwstune.measure.lock import Notify, exclusive
from lwstune.measure.protocol import BASELINE, TODAY, Baseline, Trial
from lwstune.measure.runner import DEFAULT_TIMEOUT_S, ClockChanged, WorkloadRunner
from lwstune.measure.session import LOOK_AHEAD, ChildLost, DeviceSession
from lwstune.store.database import Store
from lwstune.tuning.measuring import check_fit, check_signatures, default_size
from lwstune.workload import sizes
from lwstune.workload.device import DeviceId
from lwstune.workload.problem import Workload
from lwstune.workload.results import Failure, Source, Tuning

# Worst first.
VERDICTS = ("wrong_output", "regressed", "missing", "retune", "inconclusive", "faster", "ok")
FAILING = VERDICTS[:4]
Verdict = Literal["wrong_output", "regressed", "missing", "retune", "inconclusive", "faster", "ok"]

_SUITE_RISK = 0.01  # of a bound being wrong anywhere in the suite, at each look
_RUNNERS_UP = 2
_HOLD_S = 30.0  # how long findings wait behind a doubt, so that later doubts can share its pauses


@dataclass(frozen=True)
class Settings:
    limit: float = 0.10
    any_device: bool = False
    code_only: bool = False
    dedicated: bool = False  # a time that moved fails the run
    timeout: float = DEFAULT_TIMEOUT_S


@dataclass
class Finding:
    """Ratios are times: today's code over the baseline's, the stored size over the best rival, now over then."""

    config_id: str
    device: DeviceId
    verdict: Verdict = "ok"
    notes: list[str] = field(default_factory=list)
    code_ratio: float | None = None
    size_ratio: float | None = None
    time_ratio: float | None = None
    yardstick_ratio: float | None = None

    def report(self, verdict: Verdict, note: str) -> None:
        self.verdict = min(self.verdict, verdict, key=VERDICTS.index)
        self.notes.append(note)


def exit_status(findings: Sequence[Finding]) -> int:
    verdicts = {finding.verdict for finding in findings}
    return 1 if verdicts & set(FAILING) else 3 if "inconclusive" in verdicts or not verdicts else 0


def check(
    session: DeviceSession,
    device: DeviceInfo,
    store: Store,
    workloads: Sequence[Workload],
    settings: Settings,
    notify: Notify,
) -> Iterator[Finding]:
    for workload in workloads:
        check_fit(workload, device)
    session.use(device)
    with exclusive(device, notify):
        check_signatures(session, workloads)
        held: list[tuple[Finding, Doubt | None]] = []
        held_since = 0.0
        for index, workload in enumerate(workloads):
            finding, doubt = Finding(workload.config_id, device.id), None
            stored = find_baseline(store, device.id, workload, workloads, settings.any_device)
            if stored is None:
                finding.report(
                    "missing", f"no baseline for this workload on {device.id} in {store.path}; make one with --update"
                )
            else:
                with _reporting_failures(finding):
                    session.build_ahead(workloads[index : index + LOOK_AHEAD])
                    inquiry = _Inquiry(session, workload, stored, store.source(stored.code), settings, finding)
                    doubt = inquiry.ask(_SUITE_RISK / len(workloads))
            if not held and doubt is None:
                yield finding
                continue
            held_since = held_since if held else time.monotonic()
            held.append((finding, doubt))
            if index == len(workloads) - 1 or time.monotonic() - held_since > _HOLD_S:
                _settle(session, device, [(finding, doubt) for finding, doubt in held if doubt], settings.timeout)
                yield from (finding for finding, _ in held)
                held = []


@contextmanager
def _reporting_failures(finding: Finding) -> Iterator[None]:
    try:
        yield
    except (CannotRun, InputError):
        raise
    except LwstuneError as error:
        finding.report("wrong_output", str(error))
    except (ChildLost, ClockChanged, LaunchFailed) as error:
        finding.report("inconclusive", str(error) or "the device's event times failed midway")


def _settle(session: DeviceSession, device: DeviceInfo, doubts: list[tuple[Finding, Doubt]], timeout: float) -> None:
    due = time.monotonic() + PAUSE_S
    for look in range(1, LOOKS + 1):
        if not doubts:
            return
        busy = device.type_name == "CPU" and cores_busy()
        time.sleep(max(0.0, due - time.monotonic()))
        due = time.monotonic() + PAUSE_S
        unsettled = []
        for finding, doubt in doubts:
            with _reporting_failures(finding):
                doubt.look(session, timeout, busy)
                if doubt.standing and look < LOOKS:
                    unsettled.append((finding, doubt))
                else:
                    finding.size_ratio, note = doubt.outcome()
                    finding.report("retune" if doubt.standing else "ok", note)
        doubts = unsettled


class _Inquiry:
    def __init__(
        self,
        session: DeviceSession,
        workload: Workload,
        stored: Tuning,
        source: Source | None,
        settings: Settings,
        finding: Finding,
    ) -> None:
        self.workload, self.stored, self.settings, self.finding = workload, stored, settings, finding
        self.edited = stored.launch._replace(guarded=workload.guarded) != workload.launch
        self.unpaired = ""
        setup = session, workload, settings.timeout, stored.cache == "cold"
        runner = None
        if self.edited and (stored.arguments, stored.scalars) != (workload.launch.arguments, workload.launch.scalars):
            self.unpaired = "the kernel's arguments changed"
        elif self.edited and source is None:
            self.unpaired = "the baseline is slim and holds no source"
        elif self.edited and source is not None:
            earlier = Baseline(
                source.text, stored.kernel, stored.options, stored.global_size, stored.guarded, stored.default_size
            )
            try:
                runner = WorkloadRunner(*setup, earlier)
            except LwstuneError as error:  # if today's code is the cause, it is raised again below
                self.unpaired = f"the baseline's kernel does not run on today's arguments ({error})"
        self.runner = runner or WorkloadRunner(*setup)
        self.rounds = Rounds(self.runner)

    def ask(self, risk: float) -> Doubt | None:
        finding, limits = self.finding, self.runner.limits[TODAY]
        same_device = self.stored.device.kind == finding.device.kind
        default = Trial(TODAY, default_size(self.workload, limits))
        paired = BASELINE in self.runner.limits
        if problem := (
            failure.reason if (failure := paired and self.runner.verify(default)) else self.runner.unexpected()
        ):
            finding.report("wrong_output", f"at its default size, {problem}")
            return None
        subject = Trial(TODAY, self.stored.local_size)
        illegal = sizes.why_illegal(subject.local_size, self.workload.global_size, self.workload.guarded, limits)
        if failure := Failure("refused", illegal) if illegal else self.runner.verify(subject):
            if same_device:
                verdict: Verdict = "wrong_output" if failure.status == "wrong_output" else "retune"
                finding.report(verdict, f"at the stored size {sizes.show(subject.local_size)}: {failure.reason}")
            subject = default
        if paired:
            self.code_slower(subject, risk)
        elif self.unpaired:
            comparable = same_device and subject.local_size == self.stored.local_size
            fallback = "judged by its stored time" if comparable else "and its stored time says nothing here"
            finding.report("ok" if comparable else "inconclusive", f"not paired, as {self.unpaired}; {fallback}")
        doubt = None
        if not same_device:
            finding.notes.append(f"baseline from {self.stored.model}" + ("" if self.edited else "; code unchanged"))
        elif subject.local_size == self.stored.local_size:
            if not self.settings.code_only:
                doubt = self.size_still_good(subject, default, risk)
            if self.unpaired or not (self.edited or self.settings.code_only):
                self.time_moved(subject)
        return doubt

    def code_slower(self, subject: Trial, risk: float) -> None:
        old = Trial(BASELINE, subject.local_size)
        if sizes.why_illegal(
            old.local_size, self.stored.global_size, self.stored.guarded, self.runner.limits[BASELINE]
        ):
            old = Trial(BASELINE, self.stored.default_size)
        standing, ratio = compare(self.rounds.sample, subject, [old], self.settings.limit, risk, must_clear=True)[old]
        self.finding.code_ratio = ratio.estimate
        note = f"today's code takes {ratio.estimate:.2f}x the baseline's time ({ratio.low:.2f} to {ratio.high:.2f})"
        verdicts: dict[str, Verdict] = {
            "slower": "regressed",
            "faster": "faster",
            "within": "ok",
            "unclear": "inconclusive",
        }
        self.finding.report(verdicts[standing], note)
        # On a GPU that others use, the wall clock reads their turns and hides any difference of ours.
        if self.runner.wall_clock and self.stored.timer == "events" and not self.runner.limits[TODAY].is_cpu:
            self.finding.report("inconclusive", "timed by the wall clock, unlike the baseline; is the device in use?")

    def size_still_good(self, subject: Trial, default: Trial, risk: float) -> Doubt | None:
        extent, limits = self.workload.global_size, self.runner.limits[TODAY]
        others = [
            c
            for c in self.stored.candidates
            if c.status == "ok"
            and (c.final_samples or c.samples)
            and c.local_size not in (subject.local_size, default.local_size)
            and not sizes.why_illegal(c.local_size, extent, self.workload.guarded, limits)
        ]
        others.sort(key=lambda c: (not c.final_samples, -len(c.samples), median(c.final_samples or c.samples)))
        rivals = [
            trial
            for trial in (default, *(Trial(TODAY, c.local_size) for c in others[:_RUNNERS_UP]))
            if trial != subject
        ]
        rivals = [
            trial for trial, sample in zip(rivals, self.runner.time(rivals), strict=True) if isinstance(sample, int)
        ]
        results = compare(self.rounds.sample, subject, rivals, self.settings.limit, risk, must_clear=False)
        winners = []
        for rival, (standing, ratio) in sorted(results.items(), key=lambda item: item[1].ratio, reverse=True):
            if standing == "slower" and self.runner.verify(rival):
                continue  # faster, but wrong
            self.finding.size_ratio = self.finding.size_ratio or ratio.estimate
            if standing == "slower":
                winners.append(rival)
        if not winners:
            return None
        return Doubt(self.workload, self.stored, winners, median(self.rounds.taken[subject]), self.settings.limit)

    def time_moved(self, subject: Trial) -> None:
        stored, finding, limit = self.stored, self.finding, self.settings.limit
        if stored.yardstick_ns is None or (stored.timer == "wall") != self.runner.wall_clock:
            finding.report(
                "inconclusive" if self.unpaired else "ok", "the stored time was taken in a way that cannot be compared"
            )
            return
        then = next((c.final_samples for c in stored.candidates if c.local_size == stored.local_size), ())
        slow_then = max(quantiles(then)[2] if len(then) > 1 else 0, stored.time_ns)
        now = self.rounds.taken.get(subject, [])
        for _ in range(2):  # the second is to confirm
            now = now or list(self.rounds.sample([subject], 12)[subject])
            yardstick = self.runner.yardstick()
            finding.yardstick_ratio = median(self.rounds.sample([yardstick], 8)[yardstick]) / stored.yardstick_ns
            finding.time_ratio = median(now) / stored.time_ns
            if quantiles(now)[0] / slow_then <= (1 + limit) * max(finding.yardstick_ratio, 1):
                break
            now = []
        else:
            verdict: Verdict = "regressed" if self.settings.dedicated else "inconclusive" if self.unpaired else "ok"
            finding.report(
                verdict,
                f"takes {finding.time_ratio:.2f}x its stored time, and the yardstick {finding.yardstick_ratio:.2f}x",
            )
        if stored.driver != finding.device.driver:
            finding.notes.append(f"the driver changed from {stored.driver}")
