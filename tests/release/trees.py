"""An earlier release, taken from git's history and ready to run."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path


def unpack(commit, folder):
    """Returns a function that runs Python in `folder`, with that release and its database, `old.db`."""
    archive = subprocess.check_output(["git", "archive", commit], cwd=Path(__file__).parents[2])
    with tarfile.open(fileobj=io.BytesIO(archive)) as tree:
        tree.extractall(folder, filter="data")
    package = folder / "tuner" / "lwstune"
    for name in ("kernels", "tuning_db"):
        shutil.copytree(folder / name, package / name)
    if (layer := folder / "tuner" / "layer").exists():
        subprocess.run(["make", "-s", "-C", layer, f"OUT={package / 'capture' / 'liblwstune.so'}"], check=True)
    environment = os.environ | {"PYTHONPATH": str(folder / "tuner"), "LWSTUNE_DB": str(folder / "old.db")}

    def python(*arguments):
        return subprocess.check_output([sys.executable, *arguments], cwd=folder, env=environment, text=True)

    return python
