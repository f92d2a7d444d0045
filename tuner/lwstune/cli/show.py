"""`show`."""

from typing import TYPE_CHECKING

import click

from lwstune.cli import options, output
from lwstune.errors import LwstuneError
from lwstune.textfile import one_line
from lwstune.workload import sizes

if TYPE_CHECKING:
    from lwstune.report.landscape import Cell
    from lwstune.store.selection import History
    from lwstune.workload.results import Tuning

_SHADES = ((1.03, "green"), (1.15, "bright_green"), (1.5, "yellow"), (float("inf"), "red"))
_DRIVER_WIDTH = 40


@click.command()
@click.argument("config_id", type=options.TEXT)
@options.database
@options.stored_device
@options.as_json
def show(config_id: str, db: str | None, device: str | None, as_json: bool) -> None:
    """Show the sizes tried for CONFIG_ID, those rejected, and its history."""
    import msgspec

    from lwstune.cli.results import tuning_json
    from lwstune.store.database import read_store
    from lwstune.store.selection import Selection

    with read_store(db) as store:
        histories = list(Selection(options.stored_name(device)).histories(store, config_id=config_id, full=True))
    if not histories:
        raise LwstuneError(f"{store.path} has no tuning of {one_line(config_id)}; `lwstune list` shows what it has")
    if as_json:
        output.print_json(
            tuning_json(served.tuning)
            | {
                "current": not history.served_to(served),
                "candidates": msgspec.to_builtins(served.tuning.candidates),
                "history": [tuning_json(run.tuning) for run in history.runs],
            }
            for history in histories
            for served in history.served
        )
        return
    for history in histories:
        for served in history.served:
            _print_result(served.tuning, history.served_to(served))
            _print_candidates(served.tuning)
        _print_history(history)


def _print_result(tuning: "Tuning", served_to: str) -> None:
    from lwstune.report import landscape

    heading = f"{tuning.config_id} on {tuning.device}, global size {sizes.show(tuning.global_size)}"
    output.say(one_line(f"{heading}, {served_to}" if served_to else heading))
    today = f"{landscape.today(tuning)} takes {landscape.duration(tuning.default_time_ns)}"
    result = f"{tuning.config} takes {landscape.duration(tuning.time_ns)}, and {today}"
    bandwidth = f"{landscape.gigabytes_per_second(tuning):.1f} GB/s"
    if share := landscape.copy_share(tuning):
        bandwidth += f", {share:.0%} of copy bandwidth"
    output.say(
        "; ".join([f"{today} and stays" if tuning.kept_default else result, bandwidth, *landscape.caveats(tuning)])
    )
    output.say(landscape.group_verdict(tuning))
    if tuning.kept_because:
        output.say(tuning.kept_because)


def _shaded(cell: "Cell | None") -> str | output.Coloured:
    if cell is None or cell.relative is None:
        return "" if cell is None else "X"
    mark = {"winner": "*", "default": "t"}.get(cell.mark, "")
    return output.Coloured(f"{mark}{cell.relative:.2f}", next(shade for most, shade in _SHADES if cell.relative < most))


def _print_candidates(tuning: "Tuning") -> None:
    from lwstune.report import landscape

    columns, rows, cells = landscape.grid(tuning)
    if cells:
        output.say()
        output.say("Time over the winner's (* winner, t today's size, X rejected)")
        output.print_table(
            ["y, z \\ x", *map(str, columns)],
            [[sizes.show(rest), *(_shaded(cells.get((x, rest))) for x in columns)] for rest in rows],
        )
    for candidate in tuning.rejected:
        output.say(f"Rejected {candidate.config} ({candidate.status}): {candidate.reason}")
    output.say()


def _print_history(history: "History") -> None:
    from lwstune.cli.results import tuning_cells

    output.say("History")
    rows = []
    for tuning, standing, *_ in history.runs:
        state = "served" if standing else "withdrawn" if tuning.withdrawn else ""
        driver = tuning.driver.partition(" | ")[0][:_DRIVER_WIDTH]
        rows.append([tuning.tuned_at[:19], tuning.mode, tuning.code[:8], *tuning_cells(tuning)[1:4], driver, state])
    output.print_table(["when", "search", "code", "local size", "time", "speed-up", "driver", ""], rows, left=8)


COMMANDS = (show,)
