"""`lookup`, `list`, `show`, `report` and `prune`."""

import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lwstune.cli import options, output
from lwstune.errors import InputError, LwstuneError, TuningWarning
from lwstune.workload import sizes

if TYPE_CHECKING:
    from lwstune.workload.results import Tuning

_SHADES = (
    (1.03, "black on green"),
    (1.15, "black on bright_green"),
    (1.5, "black on yellow"),
    (float("inf"), "black on red"),
)


@click.command()
@click.argument("config_id")
@click.option("--global-size", metavar="X,Y,Z", help="Narrows a config_id that several launches share.")
@options.database
@options.device
@options.as_json
def lookup(config_id: str, global_size: str | None, db: str | None, device: str | None, as_json: bool) -> None:
    """Print the size that a program would get for CONFIG_ID. A miss exits 1."""
    from lwstune.measure.devices import choose
    from lwstune.measure.session import DeviceSession
    from lwstune.runtime.tunings import Tunings

    try:
        extents = global_size and tuple(int(part) for part in global_size.replace("x", ",").split(","))
    except ValueError:
        raise InputError(f"--global-size {global_size}: give whole numbers, as in 1920,1080") from None
    tunings = Tunings(db)
    with DeviceSession() as session, warnings.catch_warnings():
        from lwstune.store.database import open_store

        if Path(tunings.path).exists():
            with open_store(tunings.path):
                pass  # refuses a file that the runtime would only warn about
        warnings.simplefilter("ignore", TuningWarning)
        hit = tunings.lookup(choose(session.devices(), device), config_id, extents or None)
    if as_json:
        output.print_json([{"config_id": config_id, **hit._asdict()}])
    elif hit.status == "miss":
        output.say(f"miss: {hit.reason}")
    else:
        launch = f", global size {sizes.show(hit.global_size)}" if hit.global_size else ""
        output.say(f"{hit.status}: local size {sizes.show(hit.local_size)}{launch}\n{hit.reason}")
    sys.exit(hit.status == "miss")


@click.command("list")
@options.database
@options.stored_device
@options.as_json
def list_(db: str | None, device: str | None, as_json: bool) -> None:
    """List the sizes that are served, for every device in the database."""
    from itertools import groupby

    from lwstune.report.landscape import caveats
    from lwstune.store.database import open_store
    from lwstune.store.exchange import Selection
    from lwstune.store.rows import split_acl_key

    selection = Selection(options.stored_name(device))
    with open_store(db) as store:
        tunings, imported = list(filter(selection, store.tunings(served=True))), selection.acl_rows(store)
    sizes_in = {row.key: row.local_size if any(row.local_size) else None for row in imported}
    if as_json:
        unmeasured = dict.fromkeys(("global_size", "time_ns", "default_time_ns")) | {"mode": "unmeasured"}
        extra = [
            {"config_id": split_acl_key(key)[0], "acl_key": key, "local_size": size, **unmeasured}
            for key, size in sizes_in.items()
        ]
        output.print_json([*map(output.tuning_json, tunings), *extra])
        return
    for name, group in groupby(tunings, lambda tuning: str(tuning.device)):
        output.say(name)
        rows = [[*output.tuning_cells(t), ", ".join([t.mode, *caveats(t)]), t.tuned_at[:10]] for t in group]
        output.print_table([*output.TUNING_HEADINGS, "search", "date"], rows)
    if imported:
        output.say("Imported from ACL, unmeasured")
        output.print_table(["key", "local size"], [[key, sizes.show(size)] for key, size in sizes_in.items()])
    elif not tunings:
        output.say(f"No tunings{' for that device' * bool(device)} in {store.path}")


@click.command()
@click.argument("config_id")
@options.database
@options.stored_device
@options.as_json
def show(config_id: str, db: str | None, device: str | None, as_json: bool) -> None:
    """Show the sizes tried for CONFIG_ID, those rejected, and its history."""
    import msgspec

    from lwstune.store.database import open_store
    from lwstune.store.exchange import Selection, by_launch, served

    with open_store(db) as store:
        histories = list(
            by_launch(filter(Selection(options.stored_name(device)), store.tunings(config_id=config_id, full=True)))
        )
    if not histories:
        raise LwstuneError(f"{store.path} has no tuning of {config_id}; `lwstune list` shows what it has")
    if as_json:
        output.print_json(
            output.tuning_json(tuning := served(history))
            | {
                "candidates": msgspec.to_builtins(tuning.candidates),
                "history": [output.tuning_json(run) for run in history],
            }
            for history in histories
        )
        return
    for history in histories:
        _print_landscape(served(history))
        output.say("\nHistory")
        rows = [
            [run.tuned_at[:19], run.mode, run.code[:8], *output.tuning_cells(run)[1:4], run.driver] for run in history
        ]
        output.print_table(["when", "search", "code", "local size", "time", "speed-up", "driver"], rows, left=7)


def _print_landscape(tuning: "Tuning") -> None:
    from rich.text import Text

    from lwstune.report import landscape

    share = landscape.copy_share(tuning)
    output.say(f"{tuning.config_id} on {tuning.device}, global size {sizes.show(tuning.global_size)}")
    output.say(
        f"{sizes.show(tuning.local_size)} takes {landscape.duration(tuning.time_ns)}, and the default "
        f"{landscape.duration(tuning.default_time_ns)}; {landscape.gigabytes_per_second(tuning):.1f} GB/s"
        + (f", {share:.0%} of copy bandwidth" if share else "")
        + "".join(f"; {note}" for note in landscape.caveats(tuning))
    )

    def shaded(cell: landscape.Cell | None) -> Text:
        if cell is None or cell.relative is None:
            return Text("" if cell is None else "X", "red")
        mark = {"winner": "*", "default": "d"}.get(cell.mark, "")
        return Text(f"{mark}{cell.relative:.2f}", next(style for most, style in _SHADES if cell.relative < most))

    columns, rows, cells = landscape.grid(tuning)
    if cells:
        output.say("\nTime over the winner's (* winner, d default, X rejected)")
        output.print_table(
            ["y, z \\ x", *map(str, columns)],
            [[sizes.show(rest), *(shaded(cells.get((x, rest))) for x in columns)] for rest in rows],
        )
    for candidate in tuning.candidates:
        if candidate.status != "ok":
            output.say(f"Rejected {sizes.show(candidate.local_size)} ({candidate.status}): {candidate.reason}")


@click.command()
@click.option("-o", "--output", "file", type=options.OUTPUT_FILE, default="lwstune-report.html", show_default=True)
@options.database
@options.stored_device
def report(file: Path, db: str | None, device: str | None) -> None:
    """Write one HTML page of everything measured. It works offline."""
    from lwstune.report.page import render
    from lwstune.store.database import open_store
    from lwstune.store.exchange import Selection

    with open_store(db) as store:
        tunings = list(filter(Selection(options.stored_name(device)), store.tunings(full=True)))
        if not tunings:
            raise InputError(
                f"{store.path} has no tunings{' for that device' * bool(device)}; run `lwstune tune` first"
            )
        with store.output(file) as page:
            page.write(render(tunings))
    output.notify(f"Wrote {file}")


@click.command()
@click.option("--older-than", type=click.FloatRange(0, 36500), metavar="DAYS", help="Only tunings made before then.")
@click.option("--served", "served_too", is_flag=True, help="Remove served tunings too. Needs --older-than or --device.")
@click.option("--dry-run", is_flag=True, help="Only say how many would go.")
@options.database
@options.stored_device
def prune(older_than: float | None, served_too: bool, dry_run: bool, db: str | None, device: str | None) -> None:
    """Remove history: the tunings that `list` does not show."""
    from datetime import UTC, datetime, timedelta

    from lwstune.store.database import open_store
    from lwstune.store.exchange import Selection, prunable
    from lwstune.workload.results import TIMESTAMP_FORMAT

    if served_too and older_than is None and device is None:
        raise InputError("--served alone would remove everything; add --older-than or --device")
    cutoff = (datetime.now(UTC) - timedelta(days=older_than)).strftime(TIMESTAMP_FORMAT) if older_than else "9"
    selection = Selection(options.stored_name(device))
    with open_store(db) as store:
        doomed = prunable(store, lambda tuning: selection(tuning) and tuning.tuned_at < cutoff, served_too)
        if not dry_run:
            store.require_writable()
            store.delete(doomed)
    output.say(f"{'Would remove' if dry_run else 'Removed'} {len(doomed)} tunings from {store.path}")


COMMANDS = (lookup, list_, show, report, prune)
