"""Finding the rows that fit a question and, where none does, saying which part of the key differed."""

from collections.abc import Callable, Sequence

from lwstune.runtime.hit import Hit, miss
from lwstune.runtime.reader import Reader
from lwstune.runtime.serving import Row, in_serving_order
from lwstune.runtime.standings import is_outdated
from lwstune.runtime.warrant import Situation, may_get_variant, why_no_stored_size, why_not_by_name
from lwstune.workload import sizes
from lwstune.workload.config import build_options
from lwstune.workload.device import DeviceId
from lwstune.workload.key import Key, Launch, Size
from lwstune.workload.sizes import Limits


def rows_for(reader: Reader, device: DeviceId, key: Key, config_id: str | None, guarded: bool) -> list[Row]:
    """The rows that can answer a launch, in serving order. With no config_id, those under any name."""
    return _fitting(reader.served(key.launch, key.code), device, key, config_id, guarded)


def _fitting(rows: list[Row], device: DeviceId, key: Key, config_id: str | None, guarded: bool) -> list[Row]:
    fitting = (
        row
        for row in rows
        if row.device.kind == device.kind and config_id in (None, row.config_id) and row.key.allows(key.scalars)
    )
    return in_serving_order(fitting, device.driver, guarded)


def _serve(
    reader: Reader, device: DeviceId, limits: Limits, wanted: Launch | Row, builds: bool, why_not: Callable[[Row], str]
) -> tuple[Hit | None, Row | None]:
    """The first fitting row with a warrant and a legal size, or why the first has none, if any fits at all.

    A caller that `builds` applies parameters.
    """
    key = wanted.problem if isinstance(wanted, Launch) else wanted.key
    refusal = None
    # This driver's rows come first in any case, and are few.
    for driver in (device.driver, None):
        rows = reader.served(key.launch, key.code, driver)
        for row in _fitting(rows, device, key, wanted.config_id, wanted.guarded):
            if row.built_in and not builds:  # its size is right with ACL's split too
                row = row._replace(parameters=(), launch_size=None)
            if not (row.stands_alone or builds):
                refusal = refusal or miss(_why_not_a_size(row))
            elif reason := why_not(row):
                refusal = refusal or miss(reason)
            elif (problem := row.why_illegal(wanted.guarded, limits)) and not _keeps_own_size(wanted, row, builds):
                refusal = refusal or miss(f"the stored size is not legal here: {problem}")
            else:
                return _hit(row, device), row
    return refusal, None


def _keeps_own_size(wanted: Launch | Row, row: Row, builds: bool) -> bool:
    """Whether an unedited program's size stays. It is then the driver's to judge."""
    return isinstance(wanted, Launch) and not builds and row.local_size == row.default_size


def _hit(row: Row, device: DeviceId) -> Hit:
    status, reason = "exact", "tuned on this device and driver"
    if row.device.driver != device.driver:
        status, reason = "stale", f"driver differs: tuned on {row.device.driver!r}, running on {device.driver!r}"
    times = row.time_ns, row.default_time_ns
    return Hit(status, row.local_size, row.global_to_launch, reason, *times, row.parameters)


def _why_not_a_size(row: Row) -> str:
    needs = " ".join(build_options(row.config.parameters)) or "its size expressions, `compare` or `verify`"
    return f"its size is right only with {needs}; a caller that applies this passes parameters=True, or --parameters"


def _padded(size: Size) -> Size:
    return (*size, 1, 1)[:3]


def _other_devices(rows: list[Row], device: DeviceId) -> Hit:
    return miss(f"device differs: tuned for {', '.join(sorted({str(row.device) for row in rows}))}, not {device}")


def by_config_id(
    reader: Reader, device: DeviceId, limits: Limits, config_id: str, global_size: Size | None, builds: bool = False
) -> tuple[Hit, bool]:
    """The answer for a reader that knows only a name, and whether this device has a tuning under that name."""
    everywhere = reader.current(config_id)
    if not everywhere:
        if reader.rows("config_id = ? LIMIT 1", [config_id]):
            return miss(f"what is stored under {config_id} is history, with no warrant here; tune it again"), False
        return miss(f"launch differs: nothing is stored under {config_id}"), False
    rows = [row for row in everywhere if row.device.kind == device.kind]
    if not rows:
        return _other_devices(everywhere, device), False
    tuned = [row for row in rows if not (row.built_in and is_outdated(row.kernel, row.code))]
    if not tuned:
        return miss("code differs: tuned for another release's kernel; tune it again"), False
    stored = ", ".join(sorted({sizes.show(row.global_size) for row in tuned}))
    if global_size is not None:
        wanted = _padded(global_size)
        tuned = [row for row in tuned if _padded(row.global_size) == wanted] or [
            row for row in tuned if _padded(row.global_to_launch) == wanted
        ]
        if not tuned:
            return miss(f"launch differs: tuned at global size {stored}, not {sizes.show(global_size)}"), True
    if len(problems := {row.key for row in tuned}) > 1:
        narrower = "pass global_size, " * (len({row.global_size for row in tuned}) > 1)
        cure = f"{narrower}give each its own config_id, or launch through lwstune.ops or lwstune.Kernel"
        return miss(f"ambiguous: {len(problems)} launches share this config_id (at {stored}); {cure}"), True
    hit, _ = _serve(reader, device, limits, tuned[0], builds, lambda row: why_not_by_name(row, device.driver))
    return hit or miss("its row is damaged; tune it again"), True


def by_launch(
    reader: Reader,
    device: DeviceId,
    limits: Limits,
    launch: Launch,
    situation: Situation | None,
    builds: bool = False,
) -> Hit:
    """Only a built-in has no `situation`, as every size is right for it. `builds` is as for `_serve`."""

    def why_not(row: Row) -> str:
        return why_no_stored_size(row, launch, situation, device.driver) if situation else ""

    hit, row = _serve(reader, device, limits, launch, builds, why_not)
    if hit and row and situation and may_get_variant(row, launch, situation, device.driver):
        return hit._replace(row_id=row.id)
    if hit:
        return hit
    key = launch.problem
    everywhere = [row for row in reader.served(key.launch, key.code) if launch.config_id in (None, row.config_id)]
    if rows := [row for row in everywhere if row.device.kind == device.kind]:
        names = [each.name for each in (situation and situation.verdict.parameters) or ()]
        return miss(_how_integers_differ(rows, key, names))
    if everywhere:
        return _other_devices(everywhere, device)
    if reader.has_launch(key.launch, device) and not rows_for(reader, device, key, None, launch.guarded):
        return miss("code differs: the source changed since it was tuned")
    closest = min(reader.differences(launch, device), key=len, default=None)
    if closest is None:
        return miss(f"launch differs: kernel {launch.kernel} is not tuned on this device")
    return miss(f"launch differs: tuned with other {' and '.join(closest or ['config_id'])}")


def _how_integers_differ(rows: list[Row], key: Key, names: Sequence[str]) -> str:
    """It leaves out the launch's own values, so that a step counter gives one reason and not one for each step."""
    positions = min((row.key.differing(key.scalars) for row in rows), key=len)
    named = ", ".join(f"`{names[i]}`" if i < len(names) and names[i] else f"argument {i}" for i in positions)
    return (
        f"launch differs: tuned with other values of its integer arguments: {named}. Tune this launch too or, if the "
        "value does not change the work, give `varies = true` in the suite or `varying=` to Kernel, and tune again"
    )
