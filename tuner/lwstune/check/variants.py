"""The gate's questions about a stored variant: is it right, is it still a gain, and did an edit slow it?"""

from lwstune.check.findings import Finding
from lwstune.check.judge import compare
from lwstune.check.sampling import TrialSampler
from lwstune.measure.protocol import Trial
from lwstune.measure.runner import WorkloadRunner
from lwstune.workload.results import Failure, StoredVariant


def variant_is_right(runner: WorkloadRunner, stored: StoredVariant, is_served: bool, finding: Finding) -> bool:
    """Its recipe is applied to today's code. After an edit, or on another driver, no program is served it."""
    trial = Trial("subject", stored.config)
    built = runner.build_variant(trial)
    if (failure := built if isinstance(built, Failure) else runner.verify(trial)) is None:
        return True
    is_served_wrong = failure.status in ("wrong_output", "crashed") and is_served
    note = f"the stored variant ({stored.recipe}): {failure.reason}; tune it again with --specialize --force"
    finding.report("wrong_output" if is_served_wrong else "retune", note)
    return False


def judge_variant_speed(
    sampler: TrialSampler, variant: Trial, rivals: list[Trial], limit: float, risk: float, finding: Finding
) -> None:
    """A rival is the plain kernel at its stored size, or the same variant of the baseline's code."""
    results = compare(sampler.sample, variant, rivals, limit, risk)
    for rival, (standing, ratio) in results.items():
        is_old_code = rival.code == "baseline"
        rivals_name = "the baseline's variant" if is_old_code else "the plain kernel"
        note = f"the stored variant takes {ratio.estimate:.2f}x the time of {rivals_name}"
        if standing == "slower":
            finding.report("regressed" if is_old_code else "retune", note)
        else:
            finding.report("inconclusive" if standing == "unclear" else "ok", note)
