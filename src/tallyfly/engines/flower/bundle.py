"""The folder that `flwr run` takes. Every node receives it, so it holds no more than the way to the installed apps."""

import json
from collections.abc import Sequence
from pathlib import Path

from tallyfly.base import files

_PROJECT = """\
[project]
name = "tallyfly-app"
version = "1.0.0"
description = "Federated classification by counting"
license = "MIT"
dependencies = []

[tool.flwr.app]
publisher = "tallyfly"

[tool.flwr.app.components]
serverapp = "tallyfly_server:app"
clientapp = "tallyfly_client:app"

[tool.flwr.app.config]
settings = {settings}
local-parties = {local_parties}
"""


def toml_text(text: object) -> str:
    return json.dumps(str(text), ensure_ascii=False)


def write_app(folder: Path, settings: Path, local_parties: Sequence[str] = ()) -> None:
    with files.access("make", folder):
        folder.mkdir(exist_ok=True)
    for side in ("server", "client"):
        source = f'from tallyfly.engines.flower.{side}_app import app\n\n__all__ = ["app"]\n'
        files.write(folder / f"tallyfly_{side}.py", source.encode(), public=True)
    parties = json.dumps(local_parties)  # Flower's run config has no lists
    project = _PROJECT.format(settings=toml_text(settings.absolute()), local_parties=toml_text(parties))
    files.write(folder / "pyproject.toml", project.encode(), public=True)
