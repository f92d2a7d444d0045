"""Which rows go into an acl_tuner.csv, under the keys that ACL would look up."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import prod

from lwstune.runtime.serving import Standing
from lwstune.store.acl_file import is_plain_key
from lwstune.store.database import Store
from lwstune.store.selection import Selection
from lwstune.workload.acl import acl_target, split_acl_key
from lwstune.workload.key import Size
from lwstune.workload.results import AclRow, Tuning

_OTHER_GEOMETRY = "geometry differs from ACL's"


@dataclass(frozen=True)
class AclKeys:
    """The GPU that the file is for, where that is not the device that was tuned."""

    target: str | None = None
    compute_units: int | None = None
    replace_imported: bool = False

    def of(self, tuning: Tuning) -> str:
        # ACL's multiply never sets its kernel's target, which stays midgard on every GPU.
        target = "midgard" if tuning.kernel == "pixelwise_mul" else self.target or acl_target(tuning.model)
        return f"{tuning.config_id}_{target}_MP{self.compute_units or tuning.compute_units}"


@dataclass
class AclExport:
    rows: list[AclRow] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)  # by reason
    replaced: Counter[str] = field(default_factory=Counter)  # imported rows, by the device whose sizes replaced them
    other_split: int = 0  # rows whose sizes were tuned with another split of work than ACL's

    def summary(self) -> list[str]:
        lines = [f"Wrote {len(self.rows)} rows and left out {self.left_out.total()}"]
        lines += [f"  {count}: {reason}" for reason, count in self.left_out.items() if count]
        if self.other_split:
            lines.append(f"{self.other_split} of the sizes were tuned with another global size than ACL's")
        if self.other_split or self.left_out[_OTHER_GEOMETRY]:
            lines.append("For sizes measured on ACL's own kernels, use `lwstune run` or `optimize` on the ACL program")
        return lines + [f"Replaced {n} imported rows with sizes tuned on {model}" for model, n in self.replaced.items()]


def select(store: Store, selection: Selection, keys: AclKeys) -> AclExport:
    """Imported rows were measured by ACL on its own kernels, so ours replace them only on request or on their GPU."""
    export = AclExport()
    imported = {row.key: row for row in store.acl_rows()}
    rows = {row.key: row for row in selection.acl_rows(store)}
    current = (found.tuning for found in store.stored(served=True) if found.standing == Standing.CURRENT)
    tuned = _by_key(filter(selection, current), keys, export.left_out)
    if selection.device:  # imported rows name no device, but their keys name a GPU
        gpus = {split_acl_key(key)[1:] for key in tuned}
        gpus |= {(keys.target or acl_target(t.model), keys.compute_units or t.compute_units) for t in tuned.values()}
        gpus |= {(None, None), *(("midgard", units) for _, units in gpus)}
        wanted = Selection(None, selection.workloads).acl_rows(store)
        rows = {row.key: row for row in wanted if split_acl_key(row.key)[1:] in gpus}
        export.left_out["imported for another GPU"] += len(wanted) - len(rows)
    for key, tuning in tuned.items():
        x, y, z = _for_acl(tuning)
        rows[key] = AclRow(key, (x, y, z), tuning.tuned_at, headed=True)
        if key not in imported or imported[key].local_size == (x, y, z):
            rows[key] = imported.get(key, rows[key])
        elif keys.replace_imported or _names_its_device(key, tuning):
            export.replaced[tuning.model] += 1
        else:
            rows[key] = imported[key]
            reason = f"tuned on {tuning.model}, so the imported row with that key stays; --replace-imported overrules"
            export.left_out[reason] += 1
        export.other_split += bool(tuning.parameters) and rows[key] is not imported.get(key)
    export.rows = [row for row in rows.values() if is_plain_key(row.key)]
    export.left_out["the key is not plain text, and ACL's format has no quoting"] += len(rows) - len(export.rows)
    return export


def _for_acl(tuning: Tuning) -> Size:
    """ACL drops a size that exceeds its global size. A split's keeps about its work-items, filled in from x on."""
    if not (tuning.parameters and tuning.local_size):
        return tuple(map(min, tuning.local_size or (0, 0, 0), tuning.global_size))
    (width, height, depth), items = tuning.global_size, prod(tuning.local_size)
    x = min(tuning.local_size[0], width)
    y = min(items // x, height)
    return x, y, min(items // (x * y), depth, tuning.local_size[2])


def _names_its_device(key: str, tuning: Tuning) -> bool:
    """`midgard` stands for every GPU that is not a Mali, and for every multiply, so it names none."""
    return key == AclKeys().of(tuning) and not key.endswith(f"_midgard_MP{tuning.compute_units}")


def _by_key(tunings: Iterable[Tuning], keys: AclKeys, left_out: Counter[str]) -> dict[str, Tuning]:
    found = defaultdict(list)
    for tuning in tunings:
        if not tuning.built_in:
            left_out["not one of ACL's kernels"] += 1
        elif not (tuning.acl_geometry and len(tuning.global_size) == 3):
            left_out[_OTHER_GEOMETRY] += 1
        else:
            found[keys.of(tuning)].append(tuning)
    left_out["ids collide"] += sum(len(sharing) for sharing in found.values() if len(sharing) > 1)
    return {key: sharing[0] for key, sharing in found.items() if len(sharing) == 1}
