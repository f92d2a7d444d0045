"""Tests run on a real OpenCL device, chosen as the command chooses it. With none, they fail."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

# One compile serves every local size: right for checking behaviour, though wrong for finding the fastest.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
# Tests assert no timings, so parallel test processes need not queue for the device.
_locks = tempfile.TemporaryDirectory(prefix="lwstune-test-locks-")
os.environ["LWSTUNE_LOCK_DIR"] = _locks.name
# Made-up verdicts must not reach the user's cache. The drivers keep theirs, which saves many compiles.
os.environ.setdefault("POCL_CACHE_DIR", str(user_cache_path("pocl") / "kcache"))
os.environ.setdefault("MESA_SHADER_CACHE_DIR", str(user_cache_path()))
_cache = tempfile.TemporaryDirectory(prefix="lwstune-test-cache-")
os.environ["XDG_CACHE_HOME"] = _cache.name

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
def queue(session):
    platform, device = session.device.address
    # Intel's runtime frees a context that only a queue refers to.
    context = cl.Context([cl.get_platforms()[platform].get_devices()[device]])
    yield cl.CommandQueue(context)


@pytest.fixture(scope="session")
def scripted_driver(tmp_path_factory):
    """The layer of tests/agent/scripted_driver.c."""
    from stand_in import compile_c

    source = Path(__file__).with_name("agent") / "scripted_driver.c"
    return str(compile_c(tmp_path_factory.mktemp("scripted") / "driver.so", source, "-shared", "-fPIC", "-lm"))


@pytest.fixture
def scripted(session, scripted_driver, monkeypatch):
    """Makes a session on that layer, with these of its settings."""
    with ExitStack() as stack:

        def start(**settings):
            for name, value in {"OPENCL_LAYERS": scripted_driver, **settings}.items():
                monkeypatch.setenv(name, str(value))
            started = stack.enter_context(DeviceSession())
            started.use(session.device)
            return started

        yield start


@pytest.fixture(autouse=True)
def db(tmp_path, tmp_path_factory, monkeypatch):
    """The path of this test's database, which is also the default one. Its cache of verdicts is its own too."""
    path = tmp_path / "tunings.db"
    monkeypatch.setenv("LWSTUNE_DB", str(path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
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


@pytest.fixture
def phone(tmp_path, monkeypatch):
    """A device behind the STAND-IN for adb, on which no test may leave anything but the agent."""
    import boards

    board = boards.behind_adb(tmp_path, monkeypatch)
    yield board
    assert board.is_left_clean()


@pytest.fixture
def there(phone):
    """Makes a session on it."""

    def start():
        session = DeviceSession(on=phone.on)
        session.use(session.devices()[0])
        return session

    return start
