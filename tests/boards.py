"""Boards that are this machine: behind real ssh, or behind the stand-in for adb."""

import os
import shlex
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parent.parent
_INHERITED = "POCL_CACHE_DIR", "POCL_WORK_GROUP_SPECIALIZATION", "OCL_ICD_VENDORS", "LP_CL", "RUSTICL_ENABLE"


class Board:
    def __init__(self, folder, on):
        self.folder, self.on = folder, on
        (folder / "tmp").mkdir(parents=True)
        self.set()

    def set(self, **settings):
        """Its environment. Each board has its own locks."""
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        settings = inherited | {"LWSTUNE_LOCK_DIR": self.folder / "locks"} | settings
        lines = [f"export {name}={shlex.quote(str(value))}\n" for name, value in settings.items()]
        (self.folder / "environment").write_text("".join(lines))

    def tool(self, name, script):
        """A command of its own. Returns a PATH that finds it first."""
        (self.folder / "bin").mkdir(exist_ok=True)
        (self.folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / "bin" / name).chmod(0o755)
        return f"{self.folder / 'bin'}:{os.environ['PATH']}"

    def processes(self):
        """All that runs on it, or leads to it."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                words = [*process.cmdline(), process.environ().get("LWSTUNE_LOCK_DIR", "")]
                found += [process] * any(f"{self.folder}/" in word for word in words)
        return found

    def is_left_clean(self):
        """No process, and no file but the agent."""
        end, empty_looks = time.monotonic() + 20, 0
        while empty_looks < 3 and time.monotonic() < end:  # one look can miss a process that forks or execs just then
            empty_looks = 0 if self.processes() else empty_looks + 1
            time.sleep(0.02)
        files = [path.name for path in self.folder.glob("**/lwstune-agent-*/*")]
        return empty_looks == 3 and all(name.startswith("agent-") and "." not in name for name in files)


def behind_adb(folder, monkeypatch, serial="phone", state="device"):
    """Behind the STAND-IN for adb."""
    words = sys.executable, "-S", "-E", ROOT / "tests" / "agent" / "adb_stand_in.py", folder / "adb"
    monkeypatch.setenv("LWSTUNE_ADB", shlex.join(map(str, words)))
    monkeypatch.delenv("ANDROID_SERIAL", raising=False)
    board = Board(folder / "adb" / serial, f"adb:{serial}")
    (board.folder / "state").write_text(state)
    return board


def over_ssh(folder, monkeypatch, *added_ms):
    words = "sh", ROOT / "scripts" / "ssh-board.sh", folder / "board", *added_ms
    monkeypatch.setenv("LWSTUNE_SSH", shlex.join(map(str, words)))
    return Board(folder / "board", "ssh:board")
