"""Finding each workload's baseline, by workload and device and never by source hash."""

from collections.abc import Sequence

from lwstune.store.database import Store
from lwstune.store.exchange import served
from lwstune.workload.device import DeviceId
from lwstune.workload.key import Launch
from lwstune.workload.problem import Workload
from lwstune.workload.results import Tuning


def _same_launch(a: Launch, b: Launch) -> bool:
    return (a.config_id, a.key, a.scalars) == (b.config_id, b.key, b.scalars)


def _earlier_form(tuning: Tuning, workload: Workload) -> bool:
    """Whether an edit to the options or the parameters could have turned that launch into this one."""
    today = workload.launch
    if workload.built_in:
        return tuning.variant == workload.built_in.details
    other_values = tuning.arguments == today.arguments and tuning.scalars != today.scalars
    return not tuning.variant and tuning.global_size == today.global_size and not other_values


def find_baseline(
    store: Store, device: DeviceId, workload: Workload, suite: Sequence[Workload], any_device: bool
) -> Tuning | None:
    """With its candidates. This device's comes before another's."""
    siblings = [other.launch for other in suite if other.config_id == workload.config_id]
    for where in [device, None] if any_device else [device]:
        stored = list(store.tunings(config_id=workload.config_id, device=where, full=True))
        found = [tuning for tuning in stored if _same_launch(tuning.launch, workload.launch)] or [
            tuning
            for tuning in stored
            if _earlier_form(tuning, workload) and not any(_same_launch(tuning.launch, other) for other in siblings)
        ]
        if found:
            newest = max(found, key=lambda tuning: tuning.tuned_at)
            return served(
                [t for t in found if t.device.kind == newest.device.kind and _same_launch(t.launch, newest.launch)]
            )
    return None
