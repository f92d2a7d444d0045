"""Arm Compute Library's acl_tuner.csv, in and out."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TextIO

from lwstune.errors import InputError
from lwstune.store.lines import numbered_lines
from lwstune.workload.acl import acl_target
from lwstune.workload.results import TIMESTAMP_FORMAT, AclRow, Tuning

MAX_LINE = 4096
TARGETS = (
    *("midgard", "bifrost", "valhall", "5th Gen", "t600", "t700", "t800"),
    *("g31", "g51", "g51big", "g51lit", "g52", "g52lit", "g57", "g68", "g71", "g72", "g76", "g77", "g78", "g78ae"),
    *("g310", "g510", "g610", "g615", "g620", "g710", "g715", "g720"),
)
_INTEGER = re.compile(r"[+-]?[0-9]{1,9}")


def read(path: Path) -> Iterator[AclRow]:
    """Of a repeated key the first row counts, as in ACL."""
    seen: set[str] = set()
    headed = with_wbsm = False
    saved_at = ""
    for number, line in numbered_lines(path, MAX_LINE):
        try:
            key, *rest = next(csv.reader([line], delimiter=";", skipinitialspace=True, strict=True))
        except csv.Error as error:
            raise InputError(f"{path}: line {number}: {error}; mend its quotes") from None
        key, numbers = key.strip(), " ".join(rest).split()
        if not key and not numbers:
            continue
        first, saved_at = (
            not saved_at,
            saved_at or datetime.fromtimestamp(path.stat().st_mtime, UTC).strftime(TIMESTAMP_FORMAT),
        )
        # ACL would also drop a first row of data whose key happens to hold "lws".
        if first and re.search("lws|wbsm", line, re.IGNORECASE) and not any(map(_INTEGER.fullmatch, numbers)):
            headed, with_wbsm = True, "wbsm" in line.lower()
            continue
        numbers = numbers[: 3 + with_wbsm]
        if not key or ";" in key or len(numbers) < 3 + with_wbsm or not all(map(_INTEGER.fullmatch, numbers)):
            form = "key;x;y;z" + ";wbsm" * with_wbsm
            raise InputError(
                f"{path}: line {number}: expected {form}, with semicolons and whole numbers, not {line[:80]!r}"
            )
        x, y, z, *wbsm = map(int, numbers)
        if key not in seen:
            seen.add(key)
            yield AclRow(key, (x, y, z), saved_at, wbsm[0] if wbsm else None, headed)
    if not seen and not headed:
        raise InputError(f"{path}: is empty; there is nothing to import")


def from_tunings(
    tunings: Iterable[Tuning], target: str | None, compute_units: int | None
) -> tuple[list[AclRow], Counter[str]]:
    """Rows under the keys that ACL would look up, and how many tunings were left out for which reason."""
    left_out: Counter[str] = Counter()
    by_key: defaultdict[str, list[Tuning]] = defaultdict(list)
    for tuning in tunings:
        if not tuning.variant:
            left_out["not one of ACL's kernels"] += 1
            continue
        # ACL's multiply never sets its kernel's target, which stays midgard on every GPU.
        suffix = "midgard" if tuning.kernel == "pixelwise_mul" else target or acl_target(tuning.model)
        by_key[f"{tuning.config_id}_{suffix}_MP{compute_units or tuning.compute_units}"].append(tuning)
    rows = []
    for key, found in by_key.items():
        usable = [tuning for tuning in found if tuning.acl_geometry]
        left_out["geometry differs from ACL's"] += len(found) - len(usable)
        if len(usable) > 1:
            left_out["ids collide"] += len(usable)
        elif usable:
            # ACL drops a size that exceeds the global size. Clipped, it forms the same groups there.
            x, y, z = map(min, usable[0].local_size or (0, 0, 0), usable[0].global_size)
            rows.append(AclRow(key, (x, y, z), usable[0].tuned_at, headed=True))
    return rows, +left_out


def write(rows: Sequence[AclRow], file: TextIO) -> None:
    """With a header, unless every row came from a file of the time before headers."""
    with_wbsm = any(row.wbsm is not None for row in rows)
    if with_wbsm or not rows or any(row.headed or re.search("lws|wbsm", row.key) for row in rows):
        print("lws wbsm" if with_wbsm else "lws", file=file)
    for row in sorted(rows, key=lambda row: row.key):
        print(row.key, *row.local_size, *[row.wbsm or 0] * with_wbsm, sep=";", file=file)
