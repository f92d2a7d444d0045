"""Tests run on a real OpenCL device, chosen as the command chooses it. With none, they fail."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from typing import NamedTuple

# One compile serves every local size: right for checking behaviour, though wrong for finding the fastest.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
# Tests assert no timings, so parallel test processes need not queue for the device.
_locks = tempfile.TemporaryDirectory(prefix="lwstune-test-locks-")
os.environ["LWSTUNE_LOCK_DIR"] = _locks.name

import pyopencl as cl
import pytest
from hypothesis import settings

from lwstune.measure.devices import choose
from lwstune.measure.session import DeviceSession
from lwstune.store.database import open_store

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def session():
    with DeviceSession() as session:
        session.use(choose(session.devices(), None))
        yield session


@pytest.fixture(scope="session")
def queue():
    from lwstune.measure.child import all_devices
    from lwstune.measure.devices import describe

    devices = all_devices()
    chosen = choose([describe(device, address) for address, device in devices.items()], None)
    context = cl.Context([devices[chosen.address]])  # Intel's runtime frees one that only a queue refers to
    yield cl.CommandQueue(context)


@pytest.fixture(autouse=True)
def db(tmp_path, monkeypatch):
    """The path of this test's database, which is also the default one."""
    path = tmp_path / "tunings.db"
    monkeypatch.setenv("LWSTUNE_DB", str(path))
    return path


@pytest.fixture
def store(db):
    with open_store(db, create=True) as store:
        yield store


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(tmp_path):
    """Runs the command in a new process, in the test's folder."""

    def run(*args, status=0, **environment):
        done = subprocess.run(
            [sys.executable, "-m", "lwstune", *map(str, args)],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return Ran(done.returncode, done.stdout, done.stderr)

    return run


WITHOUT_LIBRARY = """
from lwstune.capture import native
native.LIBRARY = native.LIBRARY.with_name("absent")
"""


@pytest.fixture(params=["library", "hooks"])
def either_cli(request, cli, tmp_path):
    """The command as installed with a C compiler, and without one."""
    if request.param == "library":
        return cli
    (tmp_path / "no-compiler").mkdir()
    (tmp_path / "no-compiler" / "sitecustomize.py").write_text(WITHOUT_LIBRARY)
    return partial(cli, PYTHONPATH=str(tmp_path / "no-compiler"))
