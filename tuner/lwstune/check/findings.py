"""What the gate is asked, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from lwstune.measure.runner import DEFAULT_TIMEOUT_S
from lwstune.workload.device import DeviceId

Verdict = Literal["wrong_output", "regressed", "missing", "retune", "inconclusive", "faster", "ok"]  # worst first
VERDICTS = get_args(Verdict)
FAILING = VERDICTS[:4]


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
    name: str = ""  # the config_id, with a tag if others share it
    on: str = ""  # the TARGET, or empty for this machine

    def __post_init__(self) -> None:
        self.name = self.name or self.config_id

    def report(self, verdict: Verdict, note: str) -> None:
        self.verdict = min(self.verdict, verdict, key=VERDICTS.index)
        self.notes.append(note)


def exit_status(findings: Sequence[Finding]) -> int:
    verdicts = {finding.verdict for finding in findings}
    return 1 if verdicts & set(FAILING) else 3 if "inconclusive" in verdicts or not verdicts else 0
