"""Writing CSV in which text stays text, in a spreadsheet and in a terminal."""

import re
from collections.abc import Sequence
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallyfly.base.text import printable

_FORMULA = re.compile(r"\s*[=@＝＠]|\s*[-+－＋](?!([\d.]+([eE][-+]?\d+)?)?\Z)")  # noqa: RUF001 (full-width signs work too)
_INNER_FORMULA = re.compile(r"(?<=;)(?=[\s\"]*[=@+-])")  # some spreadsheets split lines at semicolons
_TENS = 10.0 ** np.arange(23)


def inert(text: str) -> str:
    text = _INNER_FORMULA.sub("'", printable(text)) if ";" in text else printable(text)
    return "'" + text if _FORMULA.match(text) else text


class CsvOutput:
    """Arrow joins the cells itself, since its CSV writer would quote all text."""

    def __init__(self, file: TextIO, header: Sequence[str], separator: str = ",") -> None:
        self._file = file
        self._separator = separator
        file.write(separator.join(map(self._field, header)) + "\n")

    def write(self, columns: Sequence[np.ndarray]) -> None:
        lines = pc.binary_join_element_wise(*map(self._cells, columns), self._separator)
        if len(columns) == 1:  # an empty line would pass for no row
            lines = pc.if_else(pc.equal(lines, ""), '""', lines)
        all_lines = pa.ListArray.from_arrays([0, len(lines)], lines)
        self._file.write(pc.binary_join(all_lines, "\n")[0].as_py())
        self._file.write("\n")

    def _field(self, text: str) -> str:
        text = inert(text)
        return '"' + text.replace('"', '""') + '"' if self._separator in text or '"' in text else text

    def _cells(self, column: np.ndarray) -> pa.Array:
        if column.dtype.kind == "f":
            return pa.array(_rounded(column)).cast(pa.string())
        values = column.tolist()
        spell = self._field if column.dtype.kind in "OU" else str
        spelled = {value: spell(value) for value in set(values)}
        return pa.array(map(spelled.__getitem__, values), pa.string(), size=len(values))


def _rounded(values: np.ndarray) -> np.ndarray:
    """Fractions to eight significant digits, where a power of ten is exact enough to scale them by."""
    places = 7 - np.floor(np.log10(np.maximum(np.abs(values), 1e-300)))
    scale = _TENS.take(np.clip(np.nan_to_num(places), 0, 22).astype(np.intp))
    return np.where(places > 22, values, np.rint(values * scale) / scale)
