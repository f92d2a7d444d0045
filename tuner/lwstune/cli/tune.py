"""`devices` and `tune`."""

import sys
import time
from contextlib import closing, nullcontext
from typing import Any

import click

from lwstune.cli import options, output
from lwstune.errors import InputError


@click.command()
@options.as_json
@click.option("--probe", is_flag=True, help="Also prove that the chosen device launches a kernel.")
@options.device
@options.on_each
def devices(as_json: bool, probe: bool, device: str | None, targets: tuple[str, ...]) -> None:
    """List the OpenCL devices. A star marks the one that commands use."""
    from lwstune.measure.devices import choose
    from lwstune.measure.session import DeviceSession

    listed = []
    for on in targets:
        with DeviceSession(on=on) as session:
            found = session.devices()
            chosen = choose(found, device)
            if probe:
                session.use(chosen)
                session.probe()
        listed += [(index, info, info is chosen) for index, info in enumerate(found)]
    if as_json:
        output.print_json(
            {"index": index, "name": info.name, "type": info.type_name, "default": is_chosen, **info.id._asdict()}
            | ({"on": info.on} if info.on else {})
            for index, info, is_chosen in listed
        )
        return
    rows = [
        [
            f"{info.on} {index}{'*' * is_chosen}".lstrip(),
            info.name,
            info.type_name,
            info.platform.name,
            info.driver_version,
            str(info.max_compute_units),
        ]
        for index, info, is_chosen in listed
    ]
    output.print_table(["", "name", "type", "platform", "driver", "compute units"], rows, left=5)


@click.command()
@click.argument("suites", nargs=-1, type=options.TEXT)
@options.mode
@options.specialize
@click.option("--budget", type=options.Positive(), metavar="SECONDS", help="The most searching for each workload.")
@click.option(
    "--total-budget", type=options.Positive(), metavar="SECONDS", help="For all workloads, largest share first."
)
@options.timeout
@click.option("--force", is_flag=True, help="Measure again what is already stored.")
@click.option("--cold-cache", is_flag=True, help="Evict the device's caches before each timed launch.")
@click.option(
    "--kernel", "kernels", multiple=True, type=options.TEXT, metavar="GLOB", help="Only these kernels. May be repeated."
)
@click.option(
    "--min-share",
    type=click.FloatRange(0, 100),
    default=0.0,
    metavar="PERCENT",
    help="Only recorded launches with this much of their program's device time.",
)
@click.option("--all", "unchangeable_too", is_flag=True, help="Also recorded launches that `run` could not change.")
@click.option("--op", metavar="NAME", help="Tune one built-in operator, given --shape.")
@click.option("--dtype", type=options.TEXT, metavar="TYPE", help="The operator's type.  [default: f32]")
@click.option("--shape", metavar="N,...", help="The operator's shape, in NumPy order.")
@click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="Any other key of the operator's suite entry."
)
@click.option("--scheduler", type=options.TEXT, metavar="ADDRESS", help="Tune on the workers of this Dask scheduler.")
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
@options.on_each
@options.as_json
def tune(suites: tuple[str, ...], scheduler: str | None, device: str | None, as_json: bool, **given: Any) -> None:
    """Find and store the fastest local sizes.

    SUITES are TOML files or bundled suites: smoke, resnet50, vgg16, mobilenet_v3, bert_base, inception_v3,
    mobilenet_v3_quantized. `--device all` tunes every device of the machine. Several `--on` run side by side.
    """
    from lwstune.measure.session import DeviceSession

    started, targets = time.monotonic(), given.pop("targets")
    if scheduler and (flag := "--device" if device else "--on" if any(targets) else ""):
        raise InputError(f"{flag}: a fleet's devices are chosen by `lwstune worker {flag}`; leave it out here")
    with nullcontext() if scheduler else DeviceSession(on=targets[0]) as session:  # first: drivers are slow to load
        from lwstune.cli.results import report_outcomes, report_programs
        from lwstune.suite import bundled_suites, load_suites
        from lwstune.suite.command_line import load_operator
        from lwstune.tuning.choosing import narrow
        from lwstune.tuning.jobs import Options
        from lwstune.tuning.placement import Placement, tune_at

        workloads = load_suites(suites) + load_operator(*map(given.pop, ("op", "dtype", "shape", "settings")))
        if not workloads:
            bundled = ", ".join(bundled_suites())
            raise InputError(f"nothing to tune; name a suite file, give --op and --shape, or use one of {bundled}")
        chosen = narrow(workloads, given.pop("kernels"), given.pop("min_share") / 100)
        where = Placement(given.pop("db"), device, scheduler, given.pop("wait"), targets[1:])
        with closing(tune_at(where, session, chosen, Options(**given, started=started), output.notify)) as outcomes:
            done = report_outcomes(outcomes, chosen, len(chosen) if where.on_one_device else None, as_json)
    for line in report_programs(where.database, workloads, done):
        (output.notify if as_json else output.say)(line)
    sys.exit(any(outcome.status == "failed" for outcome in done))
