"""`scheduler` and `worker`."""

import click

from lwstune.cli import options, output


@click.command()
@click.argument("address", type=options.TEXT, default="tcp://127.0.0.1:8786")
def scheduler(address: str) -> None:
    """Start a Dask scheduler at ADDRESS, by default on loopback.

    Whoever reaches it can run code on its workers, so beyond loopback use tls://.
    """
    from lwstune.tuning.worker import serve_scheduler

    serve_scheduler(address, output.notify)


@click.command()
@click.argument("address", type=options.TEXT)
@click.option("--device", type=options.TEXT, metavar="NAME", help="Only this device: an index or part of a name.")
@click.option(
    "--host",
    type=options.TEXT,  # an empty one would listen on every interface
    default="127.0.0.1",
    show_default=True,
    help="Where to listen. A scheduler on another machine must reach it.",
)
@options.on_each
def worker(address: str, device: str | None, host: str, targets: tuple[str, ...]) -> None:
    """Start a Dask worker for each device of this machine, or of those named, and join the scheduler at ADDRESS."""
    from lwstune.measure.session import devices_on
    from lwstune.tuning.worker import serve_workers

    serve_workers(address, [each for on in targets for each in devices_on(on, device or "all")], host, output.notify)
