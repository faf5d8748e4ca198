"""Three parties with a third of scikit-learn's wine table each, and the settings to federate them."""

import json
from pathlib import Path

import numpy as np
from sklearn.datasets import load_wine

from tallyfly.base import files
from tallyfly.errors import require

PARTIES = ("north", "south", "west")
_NODE = """\
party = "{party}"
table = "{party}.csv"
label = "cultivar"
columns = {columns}
classes = [0, 1, 2]
no_privacy = true
allow_refinement = true
"""
_RUN = """\
model = "wisard"
output = "model.tally"
min_parties = 2
"""


def write_demo(folder: Path) -> tuple[Path, list[Path]]:
    """Returns the coordinator's file and the nodes'. A quarter of the rows go to test.csv."""
    with files.access("make", folder):
        folder.mkdir(parents=True, exist_ok=True)
    wine = load_wine()
    contents = {"run.toml": _RUN}
    rows = np.column_stack([wine.data, wine.target])
    for i, name in enumerate([*PARTIES, "test"]):
        lines = [[*wine.feature_names, "cultivar"], *([f"{value:g}" for value in row] for row in rows[i::4])]
        contents[f"{name}.csv"] = "".join(",".join(line) + "\n" for line in lines)
    contents |= {
        f"{party}.toml": _NODE.format(party=party, columns=json.dumps(wine.feature_names)) for party in PARTIES
    }
    for name, text in contents.items():
        differs = (folder / name).exists() and files.read(folder / name) != text.encode()
        require(not differs, f"{folder / name} is not the demo's, and would be lost; name another folder")
    for name, text in contents.items():
        files.write(folder / name, text.encode())
    return folder / "run.toml", [folder / f"{party}.toml" for party in PARTIES]
