"""Telling apart, in a listing, launches that share a config_id."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from lwstune.workload.key import compact_json, digest
from lwstune.workload.problem import Workload
from lwstune.workload.results import Tuning

Namer = Callable[[Workload | Tuning], str]


def _tag(item: Workload | Tuning) -> str:
    return digest(compact_json((item.launch, item.sharing)))[:6]


def namer(listed: Iterable[Workload | Tuning]) -> Namer:
    """Where several of these have one config_id, each gets a tag, which is the same in every listing."""
    namesakes = defaultdict(list)
    for item in listed:
        namesakes[item.config_id].append(item)
    shared = {name for name, items in namesakes.items() if len(items) > 1 and len(set(map(_tag, items))) > 1}
    return lambda item: f"{item.config_id} #{_tag(item)}" if item.config_id in shared else item.config_id
