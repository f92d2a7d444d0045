"""`lookup`, `list`, `report` and `prune`."""

import gc
import sys
import warnings
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lwstune.cli import options, output
from lwstune.errors import InputError, TuningWarning
from lwstune.runtime.dbfile import database_path
from lwstune.textfile import refuse_overwriting, replace_text
from lwstune.workload import sizes
from lwstune.workload.acl import split_acl_key

if TYPE_CHECKING:
    from lwstune.workload.results import AclRow

_HIT_FIELDS = ("status", "local_size", "global_size", "reason", "time_ns", "default_time_ns")


def _extents(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    parts = [] if text is None else [part.strip() for part in text.replace("x", ",").split(",")]
    if len(parts) > 3 or not all(part.isdecimal() and len(part) < 19 and int(part) for part in parts):
        raise click.BadParameter("give one to three whole numbers above 0, as in 1920,1080")
    return tuple(map(int, parts)) or None


@click.command()
@click.argument("config_id", type=options.TEXT)
@click.option(
    "--global-size", metavar="X,Y,Z", callback=_extents, help="Narrows a config_id that several launches share."
)
@click.option("--parameters", is_flag=True, help="With --json: the caller builds with the parameters that it is given.")
@options.database
@options.device
@options.as_json
def lookup(
    config_id: str,
    global_size: tuple[int, ...] | None,
    parameters: bool,
    db: str | None,
    device: str | None,
    as_json: bool,
) -> None:
    """Print the size that a program would get for CONFIG_ID. A miss exits 1."""
    from lwstune.measure.devices import choose
    from lwstune.measure.session import DeviceSession
    from lwstune.runtime.tunings import Tunings

    with DeviceSession() as session, warnings.catch_warnings(action="ignore", category=TuningWarning):
        from lwstune.store.database import refuse_unusable

        refuse_unusable(db)
        hit = Tunings(db).lookup(choose(session.devices(), device), config_id, global_size, parameters or not as_json)
    if as_json:
        output.print_json(
            [
                {
                    "config_id": config_id,
                    **{name: getattr(hit, name) for name in _HIT_FIELDS},
                    "parameters": hit.parameters,
                    "build_options": hit.build_options,
                }
            ]
        )
    elif hit.status == "miss":
        output.say(f"miss: {hit.reason}")
    elif hit.parameters:
        groups = f"groups of {sizes.show(hit.local_size)}" if hit.local_size else "the driver's choice of groups"
        output.say(f"{hit.status} with build options: {' '.join(hit.build_options)}")
        output.say(f"Launch {groups} over global size {sizes.show(hit.global_size)}")
        output.say(hit.reason)
    else:
        size = f"local size {sizes.show(hit.local_size)}" if hit.local_size else "the driver's choice of local size"
        output.say(
            f"{hit.status}: {size}" + (f", global size {sizes.show(hit.global_size)}" if hit.global_size else "")
        )
        output.say(hit.reason)
    sys.exit(hit.status == "miss")


def _imported_json(row: "AclRow") -> dict[str, Any]:
    size = row.local_size if any(row.local_size) else None
    unmeasured = dict.fromkeys(("global_size", "time_ns", "default_time_ns")) | {"mode": "unmeasured"}
    return {"config_id": split_acl_key(row.key)[0], "acl_key": row.key, "local_size": size, **unmeasured}


@click.command("list")
@options.database
@options.stored_device
@options.as_json
def list_(db: str | None, device: str | None, as_json: bool) -> None:
    """List the sizes that a program can get, and the launches to tune again, for every device in the database."""
    from lwstune.cli.results import TUNING_HEADINGS, tuning_cells, tuning_json
    from lwstune.report.wording import caveats
    from lwstune.store.database import read_store
    from lwstune.store.selection import Selection, namer_of

    selection = Selection(options.stored_name(device))
    gc.disable()  # it would walk the growing list of rows again and again
    click.get_current_context().call_on_close(gc.enable)
    with read_store(db) as store:
        histories = list(selection.histories(store, listed=True))
        name = namer_of(histories)
        served = [(run.tuning, history.served_to(run)) for history in histories for run in history.listed]
        imported = list(map(_imported_json, selection.acl_rows(store)))
    if as_json:
        output.print_json([*(tuning_json(t) | {"name": name(t), "current": not to} for t, to in served), *imported])
        return
    for index, (heading, group) in enumerate(groupby(served, lambda pair: str(pair[0].device))):
        if index:
            output.say()
        output.say(heading)
        rows = [[name(t), *tuning_cells(t), ", ".join([t.mode, *caveats(t)]), t.tuned_at[:10], to] for t, to in group]
        output.print_table([*TUNING_HEADINGS, "search", "date", ""], rows)
    if imported:
        output.say("Imported from ACL, unmeasured")
        output.print_table(["key", "local size"], [[row["acl_key"], sizes.show(row["local_size"])] for row in imported])
    elif not served:
        output.say(f"No tunings{' for that device' * bool(device)} in {store.path}")


@click.command()
@click.option("-o", "--output", "file", type=options.FILE, default="lwstune-report.html", show_default=True)
@options.database
@options.stored_device
def report(file: Path, db: str | None, device: str | None) -> None:
    """Write one HTML page of everything measured. It works offline."""
    from lwstune.report.page import render
    from lwstune.store.database import read_store
    from lwstune.store.selection import Selection

    refuse_overwriting({"-o": file}, [("the database itself", database_path(db))])
    with read_store(db) as store:
        selection = Selection(options.stored_name(device))
        histories = [history for history in selection.histories(store) if history.listed]
        programs = list(selection.programs(store).values())
        if not (histories or programs):
            raise InputError(
                f"{store.path} has no tunings{' for that device' * bool(device)}; use `lwstune run` or `tune` first"
            )
        with replace_text(file) as page:
            page.write(render(store, histories, programs))
    output.notify(f"Wrote {file}")


@click.command()
@click.option("--older-than", type=float, metavar="DAYS", help="Only tunings made before then.")
@click.option("--superseded", is_flag=True, help="Also remove tunings for earlier code and other drivers.")
@click.option("--served", "served_too", is_flag=True, help="Remove served tunings too. Needs --older-than or --device.")
@click.option("--dry-run", is_flag=True, help="Only say how many would go.")
@options.database
@options.stored_device
def prune(
    older_than: float | None, superseded: bool, served_too: bool, dry_run: bool, db: str | None, device: str | None
) -> None:
    """Remove history: the tunings that no program can get."""
    from lwstune.runtime.serving import Standing
    from lwstune.store import pruning
    from lwstune.store.database import open_store, read_store
    from lwstune.store.selection import Selection

    if served_too and older_than is None and device in (None, "all"):
        raise InputError("--served alone would remove everything; add --older-than, or name a --device")
    up_to = Standing.CURRENT if served_too else Standing.SERVED if superseded else Standing.HISTORY
    wanted = pruning.Pruning(Selection(options.stored_name(device)), older_than, up_to)
    with read_store(db) if dry_run else open_store(db) as store:
        count = len(wanted.doomed(store)) if dry_run else pruning.prune(store, wanted)
    output.say(f"{'Would remove' if dry_run else 'Removed'} {count} tunings from {store.path}")
