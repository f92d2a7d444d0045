"""Made-up tunings in bulk, for benchmarks of the database. Their times mean nothing."""

from collections.abc import Iterator

import msgspec

from lwstune.families import multiply
from lwstune.workload.device import DeviceId
from lwstune.workload.problem import Workload
from lwstune.workload.results import Candidate, Tuning, workload_fields


def tuning_for(workload: Workload, device: DeviceId) -> Tuning:
    return Tuning(
        **workload_fields(workload),
        **device._asdict(),
        local_size=(1, 1, 1),
        time_ns=1000,
        default_time_ns=2000,
        mode="normal",
        effort=20,
        warrant="proven",
        tuned_at="2026-01-01T00:00:00.000000Z",
        candidates=(Candidate(None, (2000,)), Candidate((1, 1, 1), (1000,))),
    )


def tunings(count: int, device: DeviceId) -> Iterator[Tuning]:
    first = tuning_for(multiply.operation("f32", [64]).workload, device)
    for index in range(count):
        yield msgspec.structs.replace(first, config_id=f"synthetic_{index}", global_size=(index + 1, 1, 1))
