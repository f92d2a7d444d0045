"""Where workloads are tuned: on one device, on several, or on a fleet."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass

from lwstune.measure.devices import choose
from lwstune.measure.lock import Notify
from lwstune.measure.session import DeviceSession, devices_on
from lwstune.store.database import open_store
from lwstune.tuning.here import tune
from lwstune.tuning.jobs import Options, Outcome
from lwstune.tuning.measuring import check_fit
from lwstune.workload.problem import Workload


@dataclass(frozen=True)
class Placement:
    database: str | None = None
    device: str | None = None  # as --device takes it, or "all"
    scheduler: str | None = None
    patience: float = 20.0  # seconds to wait for absent workers
    also_on: tuple[str, ...] = ()  # TARGETs beside the session's

    @property
    def on_one_device(self) -> bool:
        return self.scheduler is None and self.device != "all" and not self.also_on


def tune_at(
    where: Placement, session: DeviceSession | None, workloads: Sequence[Workload], options: Options, notify: Notify
) -> Generator[Outcome, None, None]:
    """A fleet needs no `session`. Bad input is refused before a database is created."""
    if session is None:
        from lwstune.tuning.fleet import tune_fleet

        with open_store(where.database, create=True) as store:
            yield from tune_fleet(str(where.scheduler), store, workloads, options, where.patience, notify)
        return
    found = session.devices()
    device = choose(found, None if where.device == "all" else where.device)
    others = [each for on in where.also_on for each in devices_on(on, where.device)]
    check_fit(workloads, device)
    with open_store(where.database, create=True) as store:
        if where.on_one_device:
            notify(f"Tuning on {device.where} into {store.path}")
            yield from tune(session, device, store, workloads, options, notify)
        else:
            from lwstune.tuning.all_devices import tune_all

            session.close()
            yield from tune_all(
                [*(found if where.device == "all" else [device]), *others], store.path, workloads, options, notify
            )
