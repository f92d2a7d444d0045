"""`devices` and `tune`."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lwstune.cli import options, output
from lwstune.errors import InputError
from lwstune.workload import sizes

if TYPE_CHECKING:
    from lwstune.tuning.jobs import Outcome
    from lwstune.workload.problem import Workload


@click.command()
@options.as_json
@click.option("--probe", is_flag=True, help="Also prove that the chosen device launches a kernel.")
@options.device
@click.option("--db", hidden=True, expose_value=False)
def devices(as_json: bool, probe: bool, device: str | None) -> None:
    """List the OpenCL devices. A star marks the one that commands use."""
    from lwstune.measure.devices import choose
    from lwstune.measure.session import DeviceSession

    with DeviceSession() as session:
        found = session.devices()
        chosen = choose(found, device)
        if probe:
            session.use(chosen)
            session.probe()
    if as_json:
        output.print_json(
            {"index": index, "name": info.name, "type": info.type_name, "default": info is chosen, **info.id._asdict()}
            for index, info in enumerate(found)
        )
        return
    rows = [
        [
            f"{index}{'*' * (info is chosen)}",
            info.name,
            info.type_name,
            info.platform.name,
            info.driver_version,
            str(info.max_compute_units),
        ]
        for index, info in enumerate(found)
    ]
    output.print_table(["", "name", "type", "platform", "driver", "compute units"], rows, left=5)


@click.command()
@click.argument("suites", nargs=-1)
@options.mode
@click.option("--budget", type=options.Positive(), metavar="SECONDS", help="The most searching for each workload.")
@options.timeout
@click.option("--force", is_flag=True, help="Measure again what is already stored.")
@click.option("--cold-cache", is_flag=True, help="Evict the device's caches before each timed launch.")
@click.option("--op", metavar="NAME", help="Tune one built-in operator, given --shape.")
@click.option("--dtype", metavar="TYPE", help="The operator's type.  [default: f32]")
@click.option("--shape", metavar="N,...", help="The operator's shape, in NumPy order.")
@click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="Any other key of the operator's suite entry."
)
@click.option("--scheduler", metavar="ADDRESS", help="Tune on the workers of this Dask scheduler.")
@click.option(
    "--wait",
    type=options.Positive(),
    default=20.0,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for absent workers.",
)
@options.database
@options.device
@options.as_json
def tune(
    suites: tuple[str, ...],
    op: str | None,
    dtype: str | None,
    shape: str | None,
    settings: tuple[str, ...],
    scheduler: str | None,
    wait: float,
    db: str | None,
    device: str | None,
    as_json: bool,
    **search: Any,
) -> None:
    """Find and store the fastest local sizes.

    SUITES are TOML files or bundled suites: smoke, resnet50, vgg16, mobilenet_v3, bert_base, inception_v3,
    mobilenet_v3_quantized. `--device all` tunes every device of this machine.
    """
    from lwstune.measure.session import DeviceSession

    if scheduler and device:
        raise InputError("--device: a fleet's devices are chosen by `lwstune worker --device`; leave it out here")
    with ExitStack() as stack:
        session = None if scheduler else stack.enter_context(DeviceSession())
        from lwstune import tuning
        from lwstune.measure.devices import choose
        from lwstune.store.database import open_store
        from lwstune.suite import bundled_suites, load_suites

        workloads = load_suites(suites) + _operator(op, dtype, shape, settings)
        if not workloads:
            raise InputError(
                f"nothing to tune; name a suite file, give --op and --shape, "
                f"or use one of {', '.join(bundled_suites())}"
            )
        job = workloads, tuning.Options(**search)
        total = None
        if session is None:
            from lwstune.tuning.fleet import tune_fleet

            outcomes = tune_fleet(
                str(scheduler), stack.enter_context(open_store(db, create=True)), *job, wait, output.notify
            )
        else:
            found = session.devices()
            chosen = choose(found, None if device == "all" else device)
            for workload in workloads:
                tuning.check_fit(workload, chosen)
            store = stack.enter_context(open_store(db, create=True))
            if device == "all":
                from lwstune.tuning.all_devices import tune_all

                session.close()
                outcomes = tune_all(found, store.path, *job, output.notify)
            else:
                output.notify(f"Tuning on {chosen.id} into {store.path}")
                outcomes, total = tuning.tune(session, chosen, store, *job, output.notify), len(workloads)
        report_outcomes(outcomes, workloads, total, as_json)


def _operator(op: str | None, dtype: str | None, shape: str | None, settings: Sequence[str]) -> list["Workload"]:
    import re
    import tomllib

    from lwstune.suite import load_entry
    from lwstune.suite.fields import lower_keys

    if op is None and not (dtype or shape or settings):
        return []
    if op is None or shape is None:
        raise InputError("an operator needs both --op and --shape, as in --op pixelwise_mul --shape 3,224,224")
    entry: dict[str, Any] = {"op": op, "dtype": dtype or "f32"}
    for setting in (f"shape=[{re.sub(r'[x, ]+', ',', shape.strip('[]() '))}]", *settings):
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--set {setting}: write KEY=VALUE, as in --set m0=4")
        try:
            entry[key.strip().lower()] = lower_keys(tomllib.loads(f"value = {value}")["value"])
        except tomllib.TOMLDecodeError:
            entry[key.strip().lower()] = value  # a bare word, such as relu
    return load_entry(entry, Path(), "the command line")


def report_outcomes(
    outcomes: Iterable["Outcome"], workloads: Sequence["Workload"], total: int | None, as_json: bool
) -> None:
    """Show progress, then the results in suite order, and exit 1 if any workload failed."""
    from lwstune.errors import CannotRun

    done: list[Outcome] = []
    try:
        done.extend(output.with_progress(outcomes, total, _progress_line))
    except CannotRun:
        _print_outcomes(done, workloads, as_json)
        raise
    _print_outcomes(done, workloads, as_json)
    sys.exit(any(outcome.status == "failed" for outcome in done))


def _progress_line(outcome: "Outcome") -> str:
    lines = [f"{outcome.workload.config_id}: {outcome.status}"]
    if outcome.served:
        lines[0] += f", {sizes.show(outcome.served.local_size)}"
    lines += [
        f"    rejected {sizes.show(size)} ({failure.status}): {failure.reason}" for size, failure in outcome.rejected
    ]
    return "\n".join(lines + [f"    {outcome.note}"] * bool(outcome.note))


def _outcome_json(outcome: "Outcome") -> dict[str, Any]:
    empty = {
        "config_id": outcome.workload.config_id,
        "global_size": outcome.workload.global_size,
        "device": outcome.device.model,
    }
    stored = (
        output.tuning_json(outcome.served)
        if outcome.served
        else empty | dict.fromkeys(("local_size", "time_ns", "default_time_ns"))
    )
    rejected = [
        {"local_size": size, "status": failure.status, "reason": failure.reason} for size, failure in outcome.rejected
    ]
    return stored | {
        "status": outcome.status,
        "candidates": outcome.sizes_measured,
        "rejected": rejected,
        "note": outcome.note,
    }


def _print_outcomes(outcomes: list["Outcome"], workloads: Sequence["Workload"], as_json: bool) -> None:
    from itertools import groupby
    from statistics import geometric_mean

    from lwstune.report.landscape import caveats

    position = {id(workload): index for index, workload in enumerate(workloads)}
    outcomes.sort(key=lambda outcome: (outcome.device, position[id(outcome.workload)]))
    if as_json:
        output.print_json(map(_outcome_json, outcomes))
        return
    for device, group in groupby(outcomes, lambda outcome: outcome.device):
        rows, tunings = [], []
        for outcome in group:
            if outcome.served is None:
                rows.append([outcome.workload.config_id, "-", "-", "-", "-", "failed"])
            else:
                tunings.append(outcome.served)
                rows.append(
                    [*output.tuning_cells(outcome.served), ", ".join([outcome.status, *caveats(outcome.served)])]
                )
        output.say(f"\n{device}")
        output.print_table([*output.TUNING_HEADINGS, "status"], rows)
        if improved := sum(not tuning.kept_default for tuning in tunings):
            rest = f" Nothing beat the default in the other {len(tunings) - improved}." * (improved < len(tunings))
            mean = geometric_mean(tuning.speedup for tuning in tunings)
            output.say(f"{improved} of {len(rows)} beat the default; geometric mean speed-up {mean:.2f}x.{rest}")
        elif tunings:
            output.say("Nothing beat the default, so it stays.")


COMMANDS = (devices, tune)
