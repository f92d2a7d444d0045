"""`doctor`."""

import sys

import click

from lwstune.cli import options, output


@click.command()
@click.option("--device", type=options.TEXT, metavar="NAME", help="Only this device: an index or part of a name.")
@options.on_each
@options.as_json
def doctor(device: str | None, targets: tuple[str, ...], as_json: bool) -> None:
    """Try what works on each device, usually in under a minute. Paste the output into a bug report."""
    from lwstune.doctor import examine, versions
    from lwstune.measure.session import devices_on

    reports = [(each, examine(each)) for on in targets for each in devices_on(on, device or "all")]
    if as_json:
        output.print_json(
            each.id._asdict() | {"versions": versions(), "trials": [result._asdict() for result in results]}
            for each, results in reports
        )
    else:
        output.say(versions())
        for each, results in reports:
            output.say()
            output.say(each.where)
            output.say(f"Driver: {each.id.driver}")
            rows = [[result.trial, "ok" if result.works else "FAILED", result.detail] for result in results]
            output.print_table(["trial", "result", ""], rows, left=3)
    sys.exit(not all(result.works for _, results in reports for result in results))
