"""`optimize`, `record`, `run` and `layer`. Standard output is the program's, so they speak on standard error."""

import json
import shlex
import sys
from contextlib import ExitStack, closing, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from lwstune.capture import native, process
from lwstune.cli import options, output
from lwstune.errors import CannotRun
from lwstune.runtime.dbfile import database_path
from lwstune.textfile import refuse_overwriting, replace_text

if TYPE_CHECKING:
    from lwstune.capture.recording import Recording
    from lwstune.tuning.jobs import Options

_PASS_THROUGH = {"allow_interspersed_args": False}
_OPTIMIZE_BUDGET_S = 60
_FOLDER = click.Path(file_okay=False, path_type=Path)
_command = click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
_max_size = click.option(
    "--max-size",
    type=options.Positive(),
    default=1024,
    show_default=True,
    metavar="MIB",
    help="The cap on recorded buffers.",
)
_rebuild = click.option(
    "--rebuild", is_flag=True, help="Refuse the program's cached binaries, so that it builds its source."
)
_override = options.override(
    help="Declare that these kernels may get any size that passes the output check. May be repeated."
)


def _on_option(on: str) -> list[str]:
    return ["--on", on] if on else []


def _record(command: tuple[str, ...], folder: Path, max_size: float, **choices: Any) -> "Recording":
    from lwstune.capture import recording

    result = recording.record(
        command, folder, recording.Options(int(max_size * 2**20), **choices), output.notify_if_possible
    )
    for note in result.notes():
        output.notify_if_possible(f"lwstune: {note}")
    return result


def _tune(recording: "Recording", name: str, folder: Path, db: str | None, search: "Options", on: str) -> None:
    """On each device that the program used."""
    from lwstune.capture.recording import workloads_by_device
    from lwstune.cli.results import part_of, report_outcomes, report_program
    from lwstune.measure.session import DeviceSession
    from lwstune.report.variants import could_gain
    from lwstune.tuning.placement import Placement, tune_at

    with DeviceSession(on=on) as session, redirect_stdout(sys.stderr):
        devices = [device.id for device in session.devices()]
        for index, workloads in workloads_by_device(recording, folder, devices).items():
            with closing(tune_at(Placement(db, str(index)), session, workloads, search, output.notify)) as outcomes:
                done = report_outcomes(outcomes, workloads, len(workloads), as_json=False)
            parts = [*(part_of(outcome.workload, outcome) for outcome in done), *recording.unrecorded]
            for line in report_program(db, name, [devices[index]], parts):
                output.notify_if_possible(line)
            if kernels := could_gain(outcome.served for outcome in done if outcome.served):
                output.notify_if_possible(
                    f"These kernels are group-blind, and could gain from --specialize: {', '.join(kernels)}"
                )


def _tune_nothing(recording: "Recording", name: str, db: str | None) -> None:
    from lwstune.cli.results import report_program

    if recording.entries:
        output.notify_if_possible("Nothing to tune: no kernel is group-blind, and none was declared.")
    devices = sorted({device for entry in recording.entries for device in entry.recorded.devices})
    for line in report_program(
        db, name, devices, [*(e.left_alone() for e in recording.entries), *recording.unrecorded]
    ):
        output.notify_if_possible(line)


@click.command(context_settings=_PASS_THROUGH)
@click.option(
    "--total-budget",
    type=options.Positive(),
    default=_OPTIMIZE_BUDGET_S,
    show_default=True,
    metavar="SECONDS",
    help="For all that is added to the program's run. The launches with most device time go first.",
)
@options.mode
@options.specialize
@_max_size
@_rebuild
@_override
@options.database
@options.on
@_command
def optimize(
    max_size: float, rebuild: bool, overrides: tuple[str, ...], db: str | None, command: tuple[str, ...], **search: Any
) -> None:
    """Run any OpenCL program once, tune what it launched, and say how to run it faster.

    \b
    lwstune optimize -- ./app
    """
    from lwstune.store.database import refuse_unusable
    from lwstune.tuning.jobs import Options

    refuse_unusable(db)
    on = search.pop("on")
    seconds = search["total_budget"] / 2  # the rest is for tuning
    learns = search["mode"] != "exhaustive"  # learning tries few sizes
    learning = {"learn_into": database_path(db), "allowance_s": seconds / 2} if learns else {}
    with TemporaryDirectory(prefix="lwstune-optimize-") as name:
        result = _record(
            command, Path(name), max_size, rebuild=rebuild, overrides=overrides, seconds=seconds, on=on, **learning
        )
        program = process.name_of(command)
        if any(entry.can_change for entry in result.entries):
            _tune(result, program, Path(name), db, Options(**search, started=result.ended_at, trust_learned=learns), on)
            line = shlex.join(["lwstune", "run", *(["--db", db] if db else []), *_on_option(on), "--", *command])
            output.notify_if_possible(f"To run it with these sizes: {line}")
        elif result.entries or result.unrecorded:
            _tune_nothing(result, program, db)
        if not (result.entries or result.exit_status):
            raise CannotRun("there is nothing to tune")
    process.end_like(result.exit_status)


@click.command(context_settings=_PASS_THROUGH)
@click.option("-o", "--output", "folder", required=True, type=_FOLDER)
@_max_size
@_rebuild
@_override
@click.option("--force", is_flag=True, help="Replace the folder's suite.toml and sources.")
@options.on
@_command
def record(
    folder: Path,
    max_size: float,
    rebuild: bool,
    overrides: tuple[str, ...],
    force: bool,
    on: str,
    command: tuple[str, ...],
) -> None:
    """Run any OpenCL program and write its launches as a suite.

    \b
    lwstune record -o DIR -- ./app
    """
    result = _record(command, folder, max_size, overwrite=force, rebuild=rebuild, overrides=overrides, on=on)
    if result.entries:
        output.notify_if_possible(f"Next: lwstune tune {shlex.join([str(folder / 'suite.toml'), *_on_option(on)])}")
    process.end_like(result.exit_status)


@click.command(context_settings=_PASS_THROUGH)
@click.option("--summary", "file", type=options.FILE, help="Write the counts of launches there, as JSON.")
@click.option("--keep-own-sizes", is_flag=True, help="Change only launches that pass no local size.")
@click.option("--no-learn", is_flag=True, help="Use only the sizes that are stored.")
@click.option("--specialize", is_flag=True, help="Also learn rewritten variants of the program's kernels.")
@_rebuild
@options.database
@options.on
@_command
def run(
    file: Path | None,
    keep_own_sizes: bool,
    no_learn: bool,
    specialize: bool,
    rebuild: bool,
    db: str | None,
    on: str,
    command: tuple[str, ...],
) -> None:
    """Run any OpenCL program, and make it faster while it runs.

    \b
    lwstune run -- ./app
    """
    from lwstune.capture import running

    if no_learn and specialize:
        raise click.UsageError("--specialize learns variants, so leave out --no-learn; stored ones need no flag")
    if on and specialize:
        raise click.UsageError("run cannot learn variants on another machine; use `optimize --specialize --on` there")
    database = database_path(db)
    refuse_overwriting({"--summary": file}, [("the database", database)])
    with ExitStack() as stack:
        stream = stack.enter_context(replace_text(file)) if file else None  # a bad path is refused before the run
        result = running.run(
            command,
            database,
            running.Options(not no_learn, keep_own_sizes, rebuild, on, specialize),
            output.notify_if_possible,
        )
        if stream:
            print(json.dumps(result.summary.totals), file=stream)
    for line in result.summary.lines(database) if no_learn else result.summary.story(database):
        output.notify_if_possible(line)
    if not result.summary.totals["launches"]:
        output.notify_if_possible(f"  {native.why_no_launches(result.was_seen)}")
    process.end_like(result.exit_status)


@click.command()
@click.option("--drop-in", is_flag=True, help="Print instead a folder for LD_LIBRARY_PATH, for loaders without layers.")
def layer(drop_in: bool) -> None:
    """Print the path of the C library, which serves a plan with no Python.

    \b
    OPENCL_LAYERS=$(lwstune layer) LWSTUNE_PLAN=app.plan ./app
    """
    output.say(str(native.drop_in_folder(native.user_cache() / "lwstune") if drop_in else native.library()))
