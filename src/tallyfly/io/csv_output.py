"""Writing CSV in which text stays text, in a spreadsheet and in a terminal."""

import csv
import re
from collections.abc import Sequence
from typing import Any, TextIO

import numpy as np

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[=@＝＠]|\s*[-+－＋](?!([\d.]+([eE][-+]?\d+)?)?\Z)")  # noqa: RUF001 (full-width signs work too)
_INNER_FORMULA = re.compile(r"(?<=;)(?=[\s\"]*[=@+-])")  # some spreadsheets split lines at semicolons


def printable(text: str) -> str:
    """With control characters spelled out, so that none moves the cursor or reorders the line."""
    return text if text.isprintable() else _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def inert(text: str) -> str:
    text = _INNER_FORMULA.sub("'", printable(text)) if ";" in text else printable(text)
    return "'" + text if _FORMULA.match(text) else text


class CsvOutput:
    def __init__(self, file: TextIO, header: Sequence[str], separator: str = ",") -> None:
        self._writer = csv.writer(file, delimiter=separator, lineterminator="\n")
        self._writer.writerow(map(inert, header))

    def write(self, columns: Sequence[np.ndarray]) -> None:
        self._writer.writerows(zip(*map(_cells, columns), strict=True))


def _cells(column: np.ndarray) -> list[Any]:
    values = column.tolist()
    if column.dtype.kind == "f":
        return [f"{value:.8g}" for value in values]
    if column.dtype.kind not in "OU":
        return values
    safe = {text: inert(text) for text in set(values)}
    return [safe[text] for text in values]
