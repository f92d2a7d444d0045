"""`check`."""

import sys
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lwstune.cli import options, output
from lwstune.errors import InputError
from lwstune.runtime.dbfile import database_path
from lwstune.textfile import one_line, refuse_overwriting, replace_text

if TYPE_CHECKING:
    from lwstune.check.gate import Finding


def _report(findings: list["Finding"], as_json: bool, junit: Path | None, markdown: Path | None) -> None:
    from lwstune.check import formats

    if as_json:
        output.print_json(map(formats.as_json, findings))
    else:
        output.print_table(formats.HEADINGS, map(formats.cells, findings), left=2)
        for finding in findings:
            for note in finding.notes:
                output.say(f"{one_line(formats.label(finding))}: {note}")
        output.say(formats.summary(findings))
    for path, render in ((junit, formats.as_junit), (markdown, formats.as_markdown)):
        if path:
            with replace_text(path) as file:
                file.write(render(findings))


@click.command()
@click.argument("suites", nargs=-1, required=True, type=options.TEXT)
@click.option("--baseline", type=options.FILE, help="Read baselines from this JSON Lines file, not the database.")
@click.option("--update", is_flag=True, help="Check nothing: tune today's code and make it the baseline.")
@options.mode
@click.option("--specialize", is_flag=True, help="With --update, also search for variants.")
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
@click.option("--junit", type=options.FILE, help="Also write JUnit XML here.")
@click.option("--markdown", type=options.FILE, help="Also write a Markdown summary here.")
@options.timeout
@options.database
@options.device
@options.on_each
@options.as_json
def check(suites: tuple[str, ...], baseline: Path | None, db: str | None, device: str | None, **settings: Any) -> None:
    """Fail if the kernels of SUITES got slower or wrong, or their stored sizes went bad.

    It runs the kernel source held in the baseline. Exits 1 on a finding, and 3 if it could not judge.
    """
    from lwstune.measure.session import DeviceSession, devices_on

    update, as_json, junit, markdown, targets = map(settings.pop, ("update", "as_json", "junit", "markdown", "targets"))
    with DeviceSession(on=targets[0]) as session:  # first: drivers are slow to load
        from lwstune.check import gate
        from lwstune.check.baselines import open_baselines
        from lwstune.check.update import update_file
        from lwstune.cli.results import report_outcomes
        from lwstune.measure.devices import choose
        from lwstune.suite import load_suites
        from lwstune.tuning.jobs import Options, Outcome
        from lwstune.tuning.placement import Placement, tune_at

        workloads, mode = load_suites(suites), settings.pop("mode")
        if (specialize := settings.pop("specialize")) and not update:
            raise InputError("--specialize: goes with --update; a stored variant is checked without it")
        inputs = [("the database", database_path(db)), *(("an input", file) for w in workloads for file in w.files)]
        refuse_overwriting({"--baseline": baseline, "--junit": junit, "--markdown": markdown}, inputs)
        chosen = [choose(session.devices(), device), *(devices_on(on, device)[0] for on in targets[1:])]
        if update:
            tuning = Options(
                mode, timeout=settings["timeout"], force=True, unchangeable_too=True, specialize=specialize
            )
            if baseline:
                kinds = {each.id: each for each in chosen}.values()  # identical devices have one baseline
                updates = (update_file(baseline, session, each, workloads, tuning, output.notify) for each in kinds)
                outcomes: Iterable[Outcome] = chain.from_iterable(updates)
            else:
                outcomes = tune_at(
                    Placement(db, device, also_on=targets[1:]), session, workloads, tuning, output.notify
                )
            done = report_outcomes(outcomes, workloads, None if targets[1:] else len(workloads), as_json)
            sys.exit(any(outcome.status == "failed" for outcome in done))
        with open_baselines(baseline, db) as store:
            judging = gate.Settings(settings.pop("limit") / 100, **settings)
            findings: list[Finding] = []
            for each in chosen:
                output.notify(f"Checking on {each.where} against {store.path}")
                stream = gate.check(session, each, store, workloads, judging, output.notify)
                findings += output.with_progress(stream, len(workloads), lambda f: [f"{f.name}: {f.verdict}"])
    _report(findings, as_json, junit, markdown)
    sys.exit(gate.exit_status(findings))
