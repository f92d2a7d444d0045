"""T4, the results format that Kernel Tuner and other autotuners share. Times are in milliseconds."""

import json
from collections.abc import Iterable
from statistics import median
from typing import Any, TextIO

from lwstune.workload.results import Candidate, Tuning

_INVALIDITY = {
    "ok": "correct",
    "wrong_output": "correctness",
    "build_failed": "compile",
    "refused": "runtime",
    "crashed": "runtime",
    "timeout": "timeout",
}


def _result(tuning: Tuning, candidate: Candidate) -> dict[str, Any]:
    times = [ns / 1e6 for ns in candidate.final_samples or candidate.samples]
    local_size = (*candidate.local_size, 1, 1) if candidate.local_size else (0, 0, 0)
    configuration: dict[str, int | str] = {"config_id": tuning.config_id, "device": tuning.model}
    configuration |= {f"block_size_{axis}": n for axis, n in zip("xyz", local_size, strict=False)}
    return {
        "timestamp": tuning.tuned_at,
        "configuration": configuration | dict(candidate.parameters),
        "objectives": ["time"],
        "times": {"runtimes": times},
        "invalidity": _INVALIDITY[candidate.status],
        "correctness": int(candidate.status == "ok"),
        "measurements": [{"name": "time", "value": median(times), "unit": "ms"}] if times else [],
    }


def write(tunings: Iterable[Tuning], file: TextIO) -> None:
    results = [
        _result(tuning, candidate)
        for tuning in tunings
        for candidate in tuning.candidates
        or [Candidate(tuning.local_size, (tuning.time_ns,), parameters=tuning.parameters)]
    ]
    json.dump({"schema_version": "1.0.0", "metadata": {"timeunit": "milliseconds"}, "results": results}, file)
    file.write("\n")
