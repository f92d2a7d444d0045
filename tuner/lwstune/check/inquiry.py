"""The gate's questions about one workload."""

from dataclasses import replace
from statistics import median, quantiles

from lwstune.check.doubts import Doubt
from lwstune.check.findings import Finding, Settings, Verdict
from lwstune.check.judge import compare
from lwstune.check.sampling import TrialSampler
from lwstune.check.variants import judge_variant_speed, variant_is_right
from lwstune.errors import CannotRun, LwstuneError
from lwstune.measure.launch import default_config
from lwstune.measure.protocol import YARDSTICK, CodeComparison, Trial
from lwstune.measure.runner import WorkloadRunner
from lwstune.measure.session import DeviceSession
from lwstune.search.statistics import paired_ratio
from lwstune.workload.problem import Workload
from lwstune.workload.results import Failure, Source, StoredVariant, Tuning

_RUNNERS_UP = 2
_FIRST_ROUNDS, _FIRST_RISK = 16, 0.05  # of the look at the stored size that says whether it needs more


def earlier_workload(workload: Workload, stored: Tuning, source: Source | None) -> Workload | str:
    """The baseline's kernel on today's arguments, less any that were appended since. Or why there is no such thing."""
    subject, count = workload.launch, len(stored.arguments)
    shared_scalars = tuple(scalar for scalar in subject.scalars if scalar[0] < count)
    if (stored.arguments, stored.scalars) != (subject.arguments[:count], shared_scalars):
        return "the kernel's arguments changed"
    if (space := stored.read_space()) and space.arguments and space.arguments[-1][0] >= count:
        return "the baseline's space is damaged"
    if source is None and stored.code != subject.code:
        return "the baseline is slim and holds no source"
    return replace(
        workload,
        source=source.text if source else workload.source,
        kernel=stored.kernel,
        options=stored.options,
        global_size=stored.global_size,
        args=workload.args[:count],
        guarded=stored.guarded,
        default_size=stored.default_size,
        global_offset=stored.global_offset,
        space=space,
    )


class Inquiry:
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
        self.same_device = stored.device.kind == finding.device.kind
        self.baseline: Workload | None = None
        self.unpaired = ""  # why edited code cannot be run beside the baseline's
        self.outputs = CodeComparison()
        setup = session, workload, settings.timeout, stored.cache == "cold"
        earlier = earlier_workload(workload, stored, source) if self.edited else ""
        if isinstance(earlier, str):
            self.unpaired = earlier
        else:
            try:
                self.runner = WorkloadRunner(*setup, baseline=earlier)
                self.outputs = self.runner.compare_with_baseline()
                self.baseline = earlier
            except CannotRun:
                raise
            except LwstuneError as error:  # if today's code is the cause, it is raised again below
                self.unpaired = f"the baseline's kernel does not run on today's arguments ({error})"
        if self.baseline is None:
            self.runner = WorkloadRunner(*setup)
        self.sampler = TrialSampler(self.runner)

    def ask(self, risk: float) -> Doubt | None:
        if not self.output_right():
            return None
        default, stored = self.runner.default, Trial("subject", self.stored.config)
        subject = stored if self.stored_size_right(stored) else default
        comparable = self.same_device and subject == stored
        if self.baseline is not None:
            self.code_slower(self.baseline, subject, risk)
        elif self.unpaired:
            fallback = "judged by its stored time" if comparable else "and its stored time says nothing here"
            self.finding.report("ok" if comparable else "inconclusive", f"not paired, as {self.unpaired}; {fallback}")
        if not self.same_device:
            self.finding.notes.append(f"baseline from {self.stored.model}{'' if self.edited else '; code unchanged'}")
        if not comparable:
            return None
        if (variant := self.stored.stored_variant) and self.stored.warrant != "variant":  # only `run` can make those
            self.variant_still_good(variant, subject, risk)
        doubt = None
        # Where no other size can be shown to be right, `tune` would pick none, however fast.
        if not (self.settings.code_only or self.runner.why_unverifiable()):
            doubt = self.size_still_good(subject, default)
        if self.unpaired or not (self.edited or self.settings.code_only):
            self.time_moved(subject)
        return doubt

    def variant_still_good(self, stored: StoredVariant, plain: Trial, risk: float) -> None:
        is_served = not self.edited and self.stored.driver == self.finding.device.driver
        if not variant_is_right(self.runner, stored, is_served, self.finding):
            return
        rivals, old = [] if self.settings.code_only else [plain], Trial("baseline", stored.config)
        if self.baseline is not None and not isinstance(self.runner.build_variant(old), Failure):
            rivals.append(old)
        judge_variant_speed(
            self.sampler, Trial("subject", stored.config), rivals, self.settings.limit, risk, self.finding
        )

    def output_right(self) -> bool:
        """Reports on the output at today's size. False if it is known to be wrong."""
        loaded = self.runner.loaded
        if problem := self.outputs.difference or loaded.unexpected:
            self.finding.report("wrong_output", f"at today's size, {problem}")
            return False
        if (reason := self.unpaired or self.outputs.not_compared) and not loaded.all_expected:
            self.finding.report(
                "inconclusive",
                f"the output was not compared, as {reason}; give each output an `expected` file, "
                "or check it yourself and renew the baseline with --update",
            )
        return True

    def stored_size_right(self, stored: Trial) -> bool:
        """Whether the stored size can be launched and passes the output check. Reports on this device's sizes only."""
        if stored == self.runner.default:
            return True
        illegal = self.runner.why_illegal(stored.config)
        if failure := Failure("refused", illegal) if illegal else self.runner.verify(stored):
            if self.same_device:
                verdict: Verdict = "wrong_output" if failure.status == "wrong_output" else "retune"
                self.finding.report(verdict, f"at the stored size {stored.config}: {failure.reason}")
            return False
        if self.same_device and (reason := self.runner.why_unverifiable()):
            self.finding.report(
                "inconclusive",
                f"the stored size {stored.config} cannot be shown to be right, "
                f"and the kernel may depend on its work-group: {reason}",
            )
        return True

    def code_slower(self, baseline: Workload, subject: Trial, risk: float) -> None:
        old, limits = Trial("baseline", subject.config), self.runner.limits["baseline"]
        if baseline.why_illegal(old.config, limits._replace(required=None) if old.config.parameters else limits):
            old = Trial("baseline", default_config(baseline, limits))
        standing, ratio = compare(self.sampler.sample, subject, [old], self.settings.limit, risk)[old]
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
        if self.runner.wall_clock and self.stored.timer == "events" and not self.runner.limits["subject"].is_cpu:
            self.finding.report("inconclusive", "timed by the wall clock, unlike the baseline; is the device in use?")

    def size_still_good(self, subject: Trial, default: Trial) -> Doubt | None:
        others = [
            c
            for c in self.stored.candidates
            if c.status == "ok"
            and (c.final_samples or c.samples)
            and c.config not in (subject.config, default.config)
            and not self.runner.why_illegal(c.config)
        ]
        others.sort(key=lambda c: (not c.final_samples, -len(c.samples), median(c.final_samples or c.samples)))
        rivals = [
            trial
            for trial in (default, *(Trial("subject", c.config) for c in others[:_RUNNERS_UP]))
            if trial != subject
        ]
        rivals = [
            trial for trial, sample in zip(rivals, self.runner.time(rivals), strict=True) if isinstance(sample, int)
        ]
        times = self.sampler.sample([subject, *rivals], _FIRST_ROUNDS) if rivals else {}
        ratios = {rival: paired_ratio(times[subject], times[rival], _FIRST_RISK) for rival in rivals}
        # On a CPU one spell can hide a part of a loss.
        bar = 1 + self.settings.limit / (2 if self.runner.limits["subject"].is_cpu else 1)
        suspects = []
        for rival in sorted(rivals, key=ratios.__getitem__, reverse=True):
            if ratios[rival].high > bar and self.runner.verify(rival):
                continue  # perhaps faster, but wrong
            self.finding.size_ratio = self.finding.size_ratio or ratios[rival].estimate
            if ratios[rival].high > bar:
                suspects.append(rival)
        if not suspects:
            return None
        return Doubt(self.workload, self.stored, suspects, median(times[subject]), self.settings.limit)

    def time_moved(self, subject: Trial) -> None:
        stored, finding, limit = self.stored, self.finding, self.settings.limit
        if stored.yardstick_ns is None or (stored.timer == "wall") != self.runner.wall_clock:
            finding.report(
                "inconclusive" if self.unpaired else "ok", "the stored time was taken in a way that cannot be compared"
            )
            return
        then = next((c.final_samples for c in stored.candidates if c.config == stored.config), ())
        slow_then = max(quantiles(then)[2] if len(then) > 1 else 0, stored.time_ns)
        now = self.sampler.taken.get(subject, [])
        for _ in range(2):  # the second is to confirm
            now = now or list(self.sampler.sample([subject], 12)[subject])
            finding.yardstick_ratio = median(self.sampler.sample([YARDSTICK], 8)[YARDSTICK]) / stored.yardstick_ns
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
