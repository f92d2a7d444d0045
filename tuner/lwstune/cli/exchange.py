"""`export` and `import`."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import click

from lwstune.cli import options, output
from lwstune.errors import InputError
from lwstune.runtime.dbfile import database_path
from lwstune.textfile import refuse_overwriting, replace_text
from lwstune.workload.acl import TARGETS


@contextmanager
def _text_output(file: Path) -> Iterator[TextIO]:
    if str(file) != "-":
        with replace_text(file) as stream:
            yield stream
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # whatever the terminal's is, the formats are UTF-8
    yield sys.stdout


@click.command()
@click.option("-o", "--output", "file", type=options.FILE, default="-", help="Default: standard output.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "acl", "t4", "plan"], case_sensitive=False),
    help="Default: acl for a .csv file, plan for a .plan file, else jsonl.",
)
@click.option(
    "--suite", "suites", multiple=True, type=options.TEXT, help="Only this suite's workloads. May be repeated."
)
@click.option("--slim", is_flag=True, help="For shipping: served sizes only, with no samples or source.")
@click.option(
    "--target",
    type=click.Choice(TARGETS, case_sensitive=False),
    metavar="GPU",
    help="For acl: the target in its keys, such as g71. Default: from the device's name.",
)
@click.option(
    "--compute-units", type=click.IntRange(1, 10**6), help="For acl: the count in its keys. Default: the device's."
)
@click.option("--replace-imported", is_flag=True, help="For acl: let another device's sizes replace imported rows.")
@options.database
@options.stored_device
def export(
    file: Path, form: str | None, suites: tuple[str, ...], slim: bool, db: str | None, device: str | None, **acl: Any
) -> None:
    """Write tunings as JSON Lines, as ACL's acl_tuner.csv, as T4 results, or as a plan for the C library.

    A plan for `--device any` holds no sizes, only what the library needs to learn them on each machine.
    """
    from lwstune.store import acl_export, acl_file, exchange, jsonl, plan, t4
    from lwstune.store.database import read_store
    from lwstune.store.selection import Selection
    from lwstune.suite import load_suites

    form = form or {".csv": "acl", ".plan": "plan"}.get(file.suffix.lower(), "jsonl")
    if form == "plan" and str(file) == "-" and sys.stdout.isatty():
        raise InputError("a plan is not text; name a file with -o")
    if form != "acl" and any(acl.values()):
        raise InputError("--target, --compute-units and --replace-imported belong to --format acl; add that")
    any_device = form == "plan" and (device or "").lower() == "any"
    device = None if any_device else device
    selection = Selection(options.stored_name(device), load_suites(suites) if suites else None)
    inputs = [("an input", name) for workload in selection.workloads or () for name in workload.files]
    refuse_overwriting({"-o": file}, [("the database itself", database_path(db)), *inputs])
    with read_store(db) as store:
        if (device or suites) and not any(map(selection, store.tunings())) and not selection.acl_rows(store):
            raise InputError(f"nothing in {store.path} matches --device and --suite; `lwstune list` shows what it has")
        with _text_output(file) as stream:
            if form == "jsonl":
                jsonl.write(exchange.entries(store, selection, slim), stream)
            elif any_device:
                contents, count = plan.for_any_device(store, selection if suites else None)
                if not count:
                    raise InputError(
                        f"{store.path} knows no group-blind kernel; first use `lwstune run` on the program"
                    )
                stream.buffer.write(contents)
            elif form == "plan":
                stream.buffer.write(plan.for_devices(store, selection))
            elif form == "t4":
                t4.write(filter(selection, store.tunings(served=True, full=not slim)), stream)
            else:
                chosen = acl_export.select(store, selection, acl_export.AclKeys(**acl))
                acl_file.write(chosen.rows, stream)
    if form == "acl":
        for line in chosen.summary():
            output.notify(line)


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@options.override(help="Declare that the files' checked sizes are right for these kernels. May be repeated.")
@options.database
@options.as_json
def import_(files: tuple[Path, ...], overrides: tuple[str, ...], db: str | None, as_json: bool) -> None:
    """Merge FILES into the database: all of them or, if a line is malformed, none.

    Each is an lwstune export, another lwstune database, ACL's acl_tuner.csv, or a folder that LWSTUNE_LEARN named.
    `-` is standard input.
    """
    from lwstune.capture import learned
    from lwstune.store.database import open_store
    from lwstune.store.exchange import import_files

    folders = {folder: learned.read_folder(folder) for folder in files if folder.is_dir()}
    paths = [Path("/dev/stdin") if str(file) == "-" else file for file in files if file not in folders]
    added, unproven = import_files(paths, db, overrides)
    for folder, results in folders.items():
        with open_store(db) as store:
            new, doubted = learned.store_results(store, folder, results)
        added += new
        if doubted:
            output.notify(
                f"{folder}: left out, as no source here shows them to be group-blind: {', '.join(sorted(doubted)[:10])}"
            )
    if unproven:
        output.notify(
            f"No source here shows these kernels to be group-blind: {', '.join(sorted(unproven)[:10])}. Tune them here "
            "or, if you trust the files' checks, import them with --override GLOB."
        )
    if as_json:
        output.print_json([{"database": database_path(db), "added": added}])
    else:
        output.say(f"Added {added} new sizes to {database_path(db)}")
