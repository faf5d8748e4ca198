"""The folder in which the coordinator keeps what it has received, so that a restart loses nothing."""

import hashlib
import json
from pathlib import Path
from typing import Any

from tallyfly.base import files


class Received:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _inside(self, name: str) -> Path:
        with files.access("make", self._folder / name):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            (self._folder / name).mkdir(0o700, exist_ok=True)
        return self._folder / name

    def share(self, fingerprint: str, party: str) -> Path:
        return self._inside(fingerprint) / f"{files.name_for(party)}.share"

    def shares(self, fingerprint: str) -> list[Path]:
        return sorted(self._inside(fingerprint).glob("*.share"))

    def sums(self, fingerprint: str) -> Path:
        """It has a folder for each sum of sealed shares."""
        return self._inside(f"{fingerprint}-sums")

    def survey(self, party: str) -> Path:
        return self._inside("surveys") / f"{files.name_for(party)}.survey"

    def plan(self, made_with: Any) -> Path:
        digest = hashlib.sha256(json.dumps(made_with, sort_keys=True, default=str).encode()).hexdigest()
        return self._inside("surveys") / f"plan-{digest[:16]}.json"
