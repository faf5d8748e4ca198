"""Prints requirements that pin each dependency to its declared minimum, then the tools that the tests use."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text("utf-8"))["project"]
for requirement in project["dependencies"] + project["optional-dependencies"]["plot"]:
    print(requirement.replace(">=", "=="))
for requirement in project["optional-dependencies"]["dev"]:
    if not requirement.startswith(("tallyfly", "numba-cuda", "nvidia", "mypy", "ruff")):
        print(requirement)
