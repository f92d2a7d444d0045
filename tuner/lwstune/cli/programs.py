"""`record` and `run`."""

import os
import signal
import sys
from pathlib import Path

import click

from lwstune.cli import options, output
from lwstune.runtime.dbfile import database_path

_PASS_THROUGH = {"allow_interspersed_args": False}
_command = click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)


@click.command(context_settings=_PASS_THROUGH)
@click.option("-o", "--output", "folder", required=True, type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--max-size",
    type=options.Positive(),
    default=1024,
    show_default=True,
    metavar="MIB",
    help="The cap on recorded buffers.",
)
@click.option("--force", is_flag=True, help="Replace the folder's suite.toml.")
@click.option("--db", hidden=True, expose_value=False)
@_command
def record(folder: Path, max_size: float, force: bool, command: tuple[str, ...]) -> None:
    """Run a pyopencl program and write its launches as a suite.

    \b
    lwstune record -o DIR -- python app.py
    """
    from lwstune.capture import recording

    result = recording.record(command, folder, int(max_size * 2**20), force, output.notify)
    for reason, count in result.skipped.items():
        output.notify(f"lwstune: skipped {count} of {reason}")
    if result.workloads:
        output.notify(
            f"lwstune: recorded {result.launches} launches as {result.workloads} workloads. "
            f"Next: lwstune tune {folder / 'suite.toml'}"
        )
    else:
        output.notify(
            "lwstune: recorded no launches, so wrote no suite. "
            "It sees Python programs on pyopencl, started without -I, -E or -S."
        )
    if (number := -result.exit_status) > 0:  # die as the program did
        if number != signal.SIGKILL:
            signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
    sys.exit(result.exit_status)


@click.command(context_settings=_PASS_THROUGH)
@options.database
@_command
def run(db: str | None, command: tuple[str, ...]) -> None:
    """Run a pyopencl program with the stored sizes.

    \b
    lwstune run -- python app.py
    """
    from lwstune.capture import recording

    recording.run_tuned(command, database_path(db))


COMMANDS = (record, run)
