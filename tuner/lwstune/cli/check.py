"""`check`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from lwstune.cli import options, output
from lwstune.cli.tune import report_outcomes
from lwstune.textfile import replace_text


@click.command()
@click.argument("suites", nargs=-1, required=True)
@click.option(
    "--baseline", type=options.OUTPUT_FILE, help="Read baselines from this JSON Lines file, not the database."
)
@click.option("--update", is_flag=True, help="Check nothing: tune today's code and make it the baseline.")
@options.mode
@click.option(
    "--limit",
    type=options.Positive(),
    default=10.0,
    show_default=True,
    metavar="PERCENT",
    help="The slowdown that fails.",
)
@click.option("--any-device", is_flag=True, help="Where this device has no baseline, judge the code against another's.")
@click.option("--code-only", is_flag=True, help="Ask only whether the code got slower or wrong.")
@click.option("--dedicated", is_flag=True, help="Also fail when the time moved and the code did not.")
@click.option("--junit", type=options.OUTPUT_FILE, help="Also write JUnit XML here.")
@click.option("--markdown", type=options.OUTPUT_FILE, help="Also write a Markdown summary here.")
@options.timeout
@options.database
@options.device
@options.as_json
def check(
    suites: tuple[str, ...],
    baseline: Path | None,
    update: bool,
    mode: Any,
    limit: float,
    junit: Path | None,
    markdown: Path | None,
    db: str | None,
    device: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Fail if the kernels of SUITES got slower or wrong, or their stored sizes went bad.

    It runs the kernel source held in the baseline. Exits 1 on a finding, and 3 if it could not judge.
    """
    from lwstune.measure.session import DeviceSession

    with ExitStack() as stack:
        session = stack.enter_context(DeviceSession())
        from lwstune import tuning
        from lwstune.check import formats, gate
        from lwstune.check.update import update_file
        from lwstune.measure.devices import choose
        from lwstune.runtime.dbfile import database_path
        from lwstune.store import jsonl
        from lwstune.store.database import open_store, scratch_store
        from lwstune.suite import load_suites

        workloads = load_suites(suites)
        chosen = choose(session.devices(), device)
        if update:
            job = workloads, tuning.Options(mode, timeout=settings["timeout"], force=True), output.notify
            if baseline:
                outcomes = update_file(baseline, session, chosen, *job)
            else:
                outcomes = tuning.tune(session, chosen, stack.enter_context(open_store(db, create=True)), *job)
            report_outcomes(outcomes, workloads, len(workloads), as_json)
        if baseline or not Path(database_path(db)).exists():
            store = stack.enter_context(scratch_store(str(baseline or f"{database_path(db)}, which does not exist")))
            store.merge(jsonl.read(baseline) if baseline else ())
        else:
            store = stack.enter_context(open_store(db))
        output.notify(f"Checking on {chosen.id} against {store.path}")
        stream = gate.check(session, chosen, store, workloads, gate.Settings(limit / 100, **settings), output.notify)
        findings = list(output.with_progress(stream, len(workloads), lambda f: f"{f.config_id}: {f.verdict}"))
    if as_json:
        output.print_json(map(formats.as_json, findings))
    else:
        output.print_table(formats.HEADINGS, map(formats.cells, findings), left=2)
        for finding in findings:
            for note in finding.notes:
                output.say(f"{finding.config_id}: {note}")
        output.say(formats.summary(findings))
    for path, render in ((junit, formats.as_junit), (markdown, formats.as_markdown)):
        if path:
            with replace_text(path) as file:
                file.write(render(findings))
    sys.exit(gate.exit_status(findings))


COMMANDS = (check,)
