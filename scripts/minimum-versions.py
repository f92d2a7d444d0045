"""Prints the lowest version that pyproject.toml allows of each dependency, as constraints for pip."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
for requirement in project["dependencies"]:
    if ">=" not in requirement:
        sys.exit(f"pyproject.toml: {requirement} has no minimum version; give one with >=")
    print(requirement.replace(">=", "=="))
