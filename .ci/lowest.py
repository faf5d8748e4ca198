"""Prints requirements that pin each dependency to its declared minimum, then the tools that the tests use."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text("utf-8"))["project"]
extras = project["optional-dependencies"]
for requirement in project["dependencies"] + extras["plot"] + extras["stats"]:
    print(requirement.replace(">=", "=="))
for requirement in extras["dev"]:
    if not requirement.startswith(("tallyfly", "numba-cuda", "nvidia", "mypy", "ruff")):
        print(requirement)
