"""`doctor`."""

import sys

import click

from lwstune.cli import options, output


@click.command()
@click.option("--device", type=options.TEXT, metavar="NAME", help="Only this device: an index or part of a name.")
@options.as_json
def doctor(device: str | None, as_json: bool) -> None:
    """Try what works on each device, in under a minute each. Paste the output into a bug report."""
    from lwstune.doctor import examine, versions
    from lwstune.measure.devices import choose
    from lwstune.measure.session import DeviceSession

    with DeviceSession() as session:
        found = session.devices()
    everything = device in (None, "all")
    chosen = choose(found, None if everything else device)
    reports = [(each.id, examine(each)) for each in (found if everything else [chosen])]
    if as_json:
        output.print_json(
            identity._asdict() | {"versions": versions(), "trials": [result._asdict() for result in results]}
            for identity, results in reports
        )
    else:
        output.say(versions())
        for identity, results in reports:
            output.say()
            output.say(str(identity))
            output.say(f"Driver: {identity.driver}")
            rows = [[result.trial, "ok" if result.works else "FAILED", result.detail] for result in results]
            output.print_table(["trial", "result", ""], rows, left=3)
    sys.exit(not all(result.works for _, results in reports for result in results))
