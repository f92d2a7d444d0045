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
def worker(address: str, device: str | None, host: str) -> None:
    """Start a Dask worker for each device of this machine, and join the scheduler at ADDRESS."""
    from lwstune.measure.devices import choose
    from lwstune.measure.session import DeviceSession
    from lwstune.tuning.worker import serve_workers

    with DeviceSession() as session:
        found = session.devices()
    everything = device in (None, "all")
    chosen = choose(found, None if everything else device)
    serve_workers(address, found if everything else [chosen], host, output.notify)
