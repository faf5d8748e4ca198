"""Lines of CSV that need no mending, from which each column is read only when it is wanted, and in the form wanted."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from tallyfly.base import threads
from tallyfly.base.matching import USUAL_MISSING
from tallyfly.kernels.cpu import delimited as kernels
from tallyfly.rows.distinct import secret_salt

_LEAST_TASK = 2**17  # fields
_MISSING = np.array([kernels.short_key(text) for text in sorted({*USUAL_MISSING, "."})])


class RegularLines(Sequence[pa.Array]):
    """As a sequence, it has the text of each column."""

    def __init__(self, data: np.ndarray, marks: np.ndarray, width: int, columns: Sequence[int]) -> None:
        self._data = data
        self._words = np.ndarray(len(data) - 7, "<i8", data, strides=1)
        self._marks = marks
        self._width = width
        self._columns = columns
        self.n_rows = (len(marks) - 1) // width

    @classmethod
    def of(cls, lines: bytes, separator: str, width: int) -> "RegularLines | None":
        """None unless every line has `width` fields, and a quote is around a whole field within a line, or doubled."""
        if not lines.endswith(b"\n") or separator == "\0":
            return None
        data = np.concatenate([np.frombuffer(lines, np.uint8), np.zeros(kernels.PADDING, np.uint8)])
        marks = np.empty(len(data), np.int32)
        n_fields, n_lines = kernels.find_marks(data, ord(separator), marks)
        marks = marks[: n_fields + 1]
        if n_fields != n_lines * width or (data[marks[width::width]] != kernels.NEWLINE).any():
            return None
        return cls(data, marks, width, range(width))

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, i: Any) -> Any:
        return self._texts(self._columns[i] + self._width * np.arange(self.n_rows))

    def only(self, wanted: Sequence[int]) -> "RegularLines":
        return RegularLines(self._data, self._marks, self._width, [self._columns[i] for i in wanted])

    def last_row(self) -> list[str]:
        return self._texts(np.array(self._columns) + self._width * (self.n_rows - 1)).to_pylist()

    def are_surely_filled(self) -> bool:
        """Whether each row has a field that starts with a visible ASCII character."""
        rows = np.arange(self.n_rows)
        for column in self._columns:
            fields = rows * self._width + column
            starts = self._marks[fields] + 1
            is_quoted = self._data[starts] == kernels.QUOTE
            is_empty = self._marks[fields + 1] - starts == 2 * is_quoted
            firsts = self._data[starts + is_quoted]
            rows = rows[is_empty | (firsts < ord("!")) | (firsts > ord("~"))]
            if not len(rows):
                return True
        return False

    def read(
        self, decimals: Mapping[int, str | None], codes: Sequence[float] = (), n_threads: int = 1
    ) -> tuple[dict[int, np.ndarray], list[pa.Array]]:
        """The numbers of those columns in `decimals` that are all plain, with NaN for no value; and the others' text.

        `decimals` gives each its decimal mark, or None if that is in doubt. A number among the `codes` is not plain.
        """
        numbers = self._numbers(decimals, codes, n_threads) if decimals else {}
        others = [i for i in range(len(self)) if i not in numbers]
        return numbers, [self[i] if i in decimals else self._encoded(self._columns[i]) for i in others]

    def _numbers(
        self, decimals: Mapping[int, str | None], codes: Sequence[float], n_threads: int
    ) -> dict[int, np.ndarray]:
        columns = np.array([self._columns[i] for i in decimals])
        points = np.array([ord(mark) if mark else kernels.NO_POINT for mark in decimals.values()])
        values = np.empty((len(columns), self.n_rows))
        is_plain = np.ones(len(columns), bool)

        def fill(span: slice) -> None:
            rows = span.start, span.stop
            kernels.read_numbers(
                self._data, self._words, self._marks, columns, points, _MISSING, rows, values, is_plain
            )

        spans = threads.even_spans(self.n_rows, _LEAST_TASK // len(columns), self.n_rows, n_threads)
        threads.run(fill, spans, n_threads)
        for code in codes:
            is_plain &= (values != code).all(axis=1)
        return dict(compress(zip(decimals, values, strict=True), is_plain.tolist()))

    def _encoded(self, column: int) -> pa.DictionaryArray:
        slots = np.full(2 << self.n_rows.bit_length(), -1, np.int32)
        positions = np.empty(self.n_rows, np.int32)
        firsts = np.empty(self.n_rows, np.int64)
        keys = np.empty((self.n_rows, 2), np.int64)
        n_distinct = kernels.number_texts(
            self._data, self._words, self._marks, column, secret_salt(), slots, keys, positions, firsts
        )
        texts = self._texts(firsts[:n_distinct])
        return pa.DictionaryArray.from_arrays(pa.array(positions), texts, safe=False)

    def _texts(self, fields: np.ndarray) -> pa.Array:
        n_bytes = int((self._marks[fields + 1] - self._marks[fields]).sum())
        ends = np.empty(len(fields) + 1, np.int32)
        out = np.empty(n_bytes, np.uint8)
        kernels.copy_texts(self._data, self._marks, fields, ends, out)
        return pa.StringArray.from_buffers(len(fields), pa.py_buffer(ends), pa.py_buffer(out[: ends[-1]]))
