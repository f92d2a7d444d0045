"""`show`."""

from typing import TYPE_CHECKING

import click

from lwstune.cli import options, output
from lwstune.errors import InputError, LwstuneError
from lwstune.textfile import one_line
from lwstune.workload import sizes

if TYPE_CHECKING:
    from lwstune.report.candidates import Cell
    from lwstune.store.selection import History
    from lwstune.workload.results import Tuning

_AXES = ("x", "y \\ x", "y, z \\ x")
_SHADES = ((1.03, "green"), (1.15, "bright_green"), (1.5, "yellow"), (float("inf"), "red"))


@click.command()
@click.argument("config_id", type=options.TEXT)
@click.option("--source", "as_source", is_flag=True, help="Print the source of its variant instead.")
@options.database
@options.stored_device
@options.as_json
def show(config_id: str, as_source: bool, db: str | None, device: str | None, as_json: bool) -> None:
    """Show the sizes tried for CONFIG_ID, those rejected, and its history."""
    import msgspec

    from lwstune.cli.results import tuning_json
    from lwstune.report.variants import source_listing
    from lwstune.store.database import read_store
    from lwstune.store.selection import Selection, namer_of

    if as_source and as_json:
        raise InputError("--source: prints OpenCL C; leave out --json")
    with read_store(db) as store:
        histories = list(Selection(options.stored_name(device)).histories(store, config_id=config_id, full=True))
        if histories and as_source:
            listing = source_listing(store, [each.tuning for history in histories for each in history.served])
            for line in listing.expandtabs(4).split("\n"):
                output.say(line)
            return
    if not histories:
        raise LwstuneError(f"{store.path} has no tuning of {one_line(config_id)}; `lwstune list` shows what it has")
    name = namer_of(histories)
    if as_json:
        output.print_json(
            tuning_json(served.tuning)
            | {
                "name": name(served.tuning),
                "current": not history.served_to(served),
                "candidates": msgspec.to_builtins(served.tuning.candidates),
                "history": [tuning_json(run.tuning) for run in history.runs],
            }
            for history in histories
            for served in history.listed
        )
        return
    for index, history in enumerate(histories):
        if index:
            output.say()
        for served in history.listed:
            _print_result(served.tuning, name(served.tuning), history.served_to(served))
            _print_candidates(served.tuning)
        _print_history(history)


def _print_result(tuning: "Tuning", name: str, served_to: str) -> None:
    from lwstune.report import wording
    from lwstune.report.variants import variant_details, variant_line

    heading = f"{name} on {tuning.device}, global size {wording.global_size(tuning)}"
    output.say(one_line(f"{heading}, {served_to}" if served_to else heading))
    if particulars := wording.options_and_integers(tuning):
        output.say(one_line(particulars))
    bandwidth = f"{rate:.1f} GB/s" if (rate := wording.gigabytes_per_second(tuning)) else ""
    if share := wording.copy_share(tuning):
        bandwidth += f", {share:.0%} of copy bandwidth"
    output.say(f"{wording.result(tuning)} {'; '.join(filter(None, [bandwidth, *wording.caveats(tuning)]))}".strip())
    lines = wording.faster_than_copy(tuning), wording.group_verdict(tuning), variant_line(tuning)
    for line in filter(None, [*lines, *(f"    {detail}" for detail in variant_details(tuning))]):
        output.say(one_line(line))
    for note in filter(None, [wording.output_check(tuning), tuning.kept_because]):
        output.say(note)


def _shaded(cell: "Cell | None") -> str | output.Coloured:
    if cell is None:
        return ""
    if cell.relative is None:
        return "X" if cell.mark == "rejected" else "."
    if cell.timed_once:  # a colour would draw a cliff where one launch was merely disturbed
        return _figure(cell)
    return output.Coloured(_figure(cell), next(shade for most, shade in _SHADES if cell.relative < most))


def _figure(cell: "Cell") -> str:
    return {"winner": "*", "today": "t"}.get(cell.mark, "~" if cell.timed_once else "") + f"{cell.relative:.2f}"


def _print_candidates(tuning: "Tuning") -> None:
    from lwstune.report import candidates, wording

    tried = candidates.compare(tuning)
    columns, rows, cells = candidates.grid(tuning, tried)
    settings = candidates.best_of_each_build(tried)
    if not tried:
        output.say("It was imported without its samples, so there is no heat map.")
    if cells or settings:
        output.say()
        output.say("Time over the winner's (* winner, t today's, X rejected, ~ launched only once, so rough)")
    if cells:
        output.print_table(
            [_AXES[len(rows[0])], *map(str, columns)],
            [[sizes.show(rest) if rest else "", *(_shaded(cells.get((x, rest))) for x in columns)] for rest in rows],
        )
        if unplaced := candidates.drivers_choice(tuning, tried):
            output.say(f"The driver's choice: {_figure(unplaced)}")
        if any(cell.relative is None and cell.mark != "rejected" for cell in cells.values()):
            output.say("A dot is a size whose output was checked, but which was not timed.")
    if cells and settings:
        output.say()
    if settings:
        output.print_table(["best size of each setting", ""], [[str(c.candidate.config), _shaded(c)] for c in settings])
    if any(cell.relative and cell.relative < 0.995 for cell in tried):
        output.say("A figure under 1 was noise, or too small a gain to be sure of in the final round.")
    if warning := wording.unchecked_losers(tuning):
        output.say(warning)
    for configs, status, reason in wording.rejections(tuning):
        output.say(f"Rejected {configs} ({status}): {reason}")
    output.say()


def _print_history(history: "History") -> None:
    from lwstune.cli.results import tuning_cells
    from lwstune.report import wording

    output.say("History")
    rows = []
    for run in history.runs:
        tuning = run.tuning
        search = tuning.tuned_at[:19], tuning.mode, tuning.code[:8]
        rows.append([*search, *tuning_cells(tuning)[:3], wording.driver(tuning), wording.standing(run)])
    output.print_table(["when", "search", "code", "local size", "time", "speed-up", "driver", ""], rows, left=8)
