"""`export` and `import`."""

import sys
from contextlib import nullcontext
from itertools import chain
from pathlib import Path

import click

from lwstune.cli import options, output
from lwstune.errors import InputError


@click.command()
@click.option("-o", "--output", "file", type=options.OUTPUT_FILE, default="-", help="Default: standard output.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "acl", "t4"], case_sensitive=False),
    help="Default: acl for a .csv file, else jsonl.",
)
@click.option("--suite", "suites", multiple=True, metavar="SUITE", help="Only this suite's workloads. May be repeated.")
@click.option("--slim", is_flag=True, help="For shipping: served sizes only, with no samples or source.")
@click.option(
    "--target", metavar="GPU", help="For acl: the target in its keys, such as g71. Default: from the device's name."
)
@click.option(
    "--compute-units", type=click.IntRange(1, 10**6), help="For acl: the count in its keys. Default: the device's."
)
@options.database
@options.stored_device
def export(
    file: Path,
    form: str | None,
    suites: tuple[str, ...],
    slim: bool,
    target: str | None,
    compute_units: int | None,
    db: str | None,
    device: str | None,
) -> None:
    """Write tunings as JSON Lines, as ACL's acl_tuner.csv, or as T4 results."""
    from lwstune.families.plan import check_choice
    from lwstune.store import acl, exchange, jsonl, t4
    from lwstune.store.database import open_store
    from lwstune.suite import load_suites

    form = form or ("acl" if file.suffix.lower() == ".csv" else "jsonl")
    if form != "acl" and (target or compute_units):
        raise InputError("--target and --compute-units belong to --format acl; add that, or leave them out")
    targets = {name.lower(): name for name in acl.TARGETS}
    target = target and targets[check_choice(target, targets, "--target")]
    selection = exchange.Selection(options.stored_name(device), load_suites(suites) if suites else None)
    with open_store(db) as store:
        if (device or suites) and not any(map(selection, store.tunings())) and not selection.acl_rows(store):
            raise InputError(f"nothing in {store.path} matches --device and --suite; `lwstune list` shows what it has")
        with nullcontext(sys.stdout) if str(file) == "-" else store.output(file) as stream:
            if form == "jsonl":
                jsonl.write(exchange.entries(store, selection, slim), stream)
            elif form == "t4":
                t4.write(filter(selection, store.tunings(served=True, full=not slim)), stream)
            else:
                measured, left_out = acl.from_tunings(
                    filter(selection, store.tunings(served=True)), target, compute_units
                )
                rows = list({row.key: row for row in (*selection.acl_rows(store), *measured)}.values())
                acl.write(rows, stream)
                reasons = "".join(f"\n  {count}: {reason}" for reason, count in left_out.items())
                output.notify(f"Wrote {len(rows)} rows and left out {left_out.total()}{reasons}")


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=click.Path(dir_okay=False, path_type=Path))
@options.database
@options.as_json
def import_(files: tuple[Path, ...], db: str | None, as_json: bool) -> None:
    """Merge FILES into the database: all of them or, if a line is malformed, none.

    Each is an lwstune export, another lwstune database, or ACL's acl_tuner.csv.
    """
    from lwstune.store import exchange
    from lwstune.store.database import open_store

    for _ in chain.from_iterable(map(exchange.read, files)):
        pass  # a bad file is refused before a database is created or locked
    with open_store(db, create=True) as store:
        added = store.merge(chain.from_iterable(exchange.read(file) for file in files if not file.samefile(store.path)))
    if as_json:
        output.print_json([{"database": store.path, "added": added}])
    else:
        output.say(f"Added {added} new sizes to {store.path}")


COMMANDS = (export, import_)
