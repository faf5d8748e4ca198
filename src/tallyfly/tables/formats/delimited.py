"""CSV and TSV, also gzipped. Every cell is read as text: only the plan says what a column is."""

import csv
import gzip
import io
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, count, islice, repeat
from typing import BinaryIO, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from tallyfly.base import files
from tallyfly.errors import InvalidFileError, InvalidValueError
from tallyfly.tables.formats.arrow_types import plain
from tallyfly.tables.formats.header import HEAD_ROWS, find_header, names_found
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.formats.table import Grid, RawPiece

PIECE_CHARACTERS = 2**22  # the first piece, which shows the table's conventions; a wide table's others are larger
MAX_ROW_CHARACTERS = 2**24
_MOST_GROWTH = 8
_HEAD_CHARACTERS = 2**20
_SEPARATORS = ",;\t|"
_END = "end"
_PADDED_QUOTE = r'("[^"]*(?:""[^"]*)*")|(?<={0}) +(?=")'  # the first part skips what is inside quotes


class DelimitedTable(Grid):
    separator: str

    def __init__(self, path: files.Path, reading: Reading, expected: Sequence[str]) -> None:
        self._path, self.title, self.reading = path, os.fspath(path), reading
        with self._opened() as (_, text):
            lines = io.StringIO(self._lines(text, _HEAD_CHARACTERS).removeprefix("\ufeff")).readlines()
        if any("\0" in line[:2] for line in lines[:2]):
            raise self._encoding_refusal()
        heads = {mark: _head(lines, mark) for mark in reading.separator or _SEPARATORS}
        self.separator = max(heads, key=lambda mark: _fit(heads[mark][0], expected))
        rows, ends = heads[self.separator]
        header = find_header(rows, expected, self.title)
        self._n_skipped_lines, self._first_row = ends[header], header + 2
        names = list(rows[header])
        while not names[-1].strip():
            names.pop()
        self._n_fields = len(rows[header])
        widths = Counter(len(row) for row in rows[header + 1 :] if any(map(str.strip, row)))
        self._width = max([len(names), *(width for width, _ in widths.most_common(1))])
        super().__init__(self.title, names, reading)

    def _encoding_refusal(self) -> InvalidValueError:
        return InvalidFileError(
            f"{self.title} is not {self.reading.encoding or 'UTF-8'} text; name its encoding with --encoding, such as "
            "cp1252 (Excel's CSV in the West) or utf-16 (its Unicode text)"
        )

    @contextmanager
    def _opened(self) -> Iterator[tuple[BinaryIO, TextIO]]:
        with files.access("read", self._path), open(self._path, "rb") as raw:
            stream = gzip.GzipFile(fileobj=raw) if self.title.lower().endswith(".gz") else raw
            try:
                text = io.TextIOWrapper(stream, self.reading.encoding or "utf-8")
            except LookupError:
                raise InvalidValueError(f"--encoding {self.reading.encoding!r} is not a known encoding") from None
            try:
                yield raw, text
            except UnicodeError:
                raise self._encoding_refusal() from None
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise InvalidFileError(f"{self.title} is damaged or cut short: {error}") from None

    def _lines(self, text: TextIO, n_characters: int) -> str:
        """About so many characters, up to the end of a line."""
        start, rest = text.read(n_characters), text.readline(MAX_ROW_CHARACTERS)
        if len(rest) == MAX_ROW_CHARACTERS:
            raise InvalidFileError(f"{self.title} has a line of over {MAX_ROW_CHARACTERS:,} characters: not a table")
        return start + rest

    def _grid_pieces(self) -> Iterator[RawPiece]:
        return self.made_ahead(self._parsed_pieces())

    def _parsed_pieces(self) -> Iterator[RawPiece]:
        with self._opened() as (raw, text):
            size, first_row = os.fstat(raw.fileno()).st_size, self._first_row
            for _ in range(self._n_skipped_lines):
                text.readline()
            later_size = PIECE_CHARACTERS * min(1 + self._width // 128, _MOST_GROWTH)
            sizes = chain([PIECE_CHARACTERS], repeat(later_size))
            while lines := self._lines(text, next(sizes)):
                lines += self._rest_of_quote(text, lines)
                while (parsed := self._parse(lines, first_row)) is None:  # a stray quote misled the count
                    more = self._lines(text, len(lines))
                    if not more or len(lines) > later_size + MAX_ROW_CHARACTERS:
                        rows, _ = _head(io.StringIO(lines), self.separator, None)
                        raise self._open_quote_refusal(first_row + len(rows) - 1)
                    lines += more
                arrays, row_numbers, first_row = parsed
                yield RawPiece(arrays, row_numbers, raw.tell() / size)

    def _rest_of_quote(self, text: TextIO, lines: str) -> str:
        """The further lines that close a quoted cell, if the piece seems to end inside one."""
        rest: list[str] = []
        is_open = '"' in lines and lines.count('"') % 2
        while is_open and len(rest) < 1000 and (line := self._lines(text, 0)):
            rest.append(line)
            is_open ^= line.count('"') % 2
        return "".join(rest)

    def _open_quote_refusal(self, row: int) -> InvalidValueError:
        return InvalidFileError(f"{self.place(row)} opens a quote that is never closed; close or remove it")

    def _refuse_swallowed_rows(self, lines: str, first_row: int) -> None:
        """Arrow lets a stray quote close an earlier one, which would turn the rows between them into one cell."""
        reader = csv.reader(io.StringIO(lines), delimiter=self.separator, strict=True)
        for row in count(first_row):
            start = reader.line_num
            try:
                if next(reader, None) is None:
                    return
            except csv.Error:
                if reader.line_num > start + 1:
                    raise self._open_quote_refusal(row) from None

    def _parse(self, lines: str, first_row: int) -> tuple[list[pa.Array], np.ndarray, int] | None:
        """The named columns, their row numbers and the next one; None if the lines end inside a quote."""
        if '"' in lines and f'{self.separator} "' in lines:
            lines = re.sub(_PADDED_QUOTE.format(re.escape(self.separator)), r"\1", lines)
        # A last row of our own, one field too wide: it is reported below unless an open quote has swallowed it.
        end = _END + self.separator * self._width
        data = "".join([lines, "" if lines.endswith("\n") else "\n", end]).encode()
        names, uneven = list(map(str, range(self._width))), []

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            uneven.append(row)
            return "skip"

        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
        if not uneven or uneven.pop().text != end:
            return None
        n_rows = table.num_rows + len(uneven)
        if '"' in lines and lines.count("\n") > n_rows:
            self._refuse_swallowed_rows(lines, first_row)
        row_numbers = first_row + np.delete(np.arange(n_rows), [row.number - 1 for row in uneven])
        arrays = [plain(column) for column in table.columns]
        for array in arrays[len(self.names) :] if self._width > self._n_fields else ():
            if any(beyond := [bool(text.strip()) for text in array.to_pylist()]):
                raise self._width_refusal(row_numbers[beyond.index(True)], self._width)
        return *self._with_uneven(arrays[: len(self.names)], row_numbers, uneven, first_row), first_row + n_rows

    def _with_uneven(
        self, arrays: list[pa.Array], row_numbers: np.ndarray, uneven: list[pyarrow.csv.InvalidRow], first_row: int
    ) -> tuple[list[pa.Array], np.ndarray]:
        """Puts back the rows that differ from the rest only in empty fields after the last named column."""
        n, found = len(self.names), {}
        for row in uneven:
            (fields,), _ = _head([row.text], self.separator)
            if any(map(str.strip, fields)):
                if len(fields) < n or any(map(str.strip, fields[n:])):
                    raise self._width_refusal(first_row + row.number - 1, len(fields))
                found[first_row + row.number - 1] = fields[:n]
        if not found:
            return arrays, row_numbers
        row_numbers = np.append(row_numbers, list(found))
        order, added = np.argsort(row_numbers), zip(*found.values(), strict=True)
        arrays = [pa.concat_arrays([old, pa.array(new)]).take(order) for old, new in zip(arrays, added, strict=True)]
        return arrays, row_numbers[order]

    def _width_refusal(self, row: int, n_fields: int) -> InvalidValueError:
        return InvalidFileError(
            f"{self.place(row)} has {n_fields} field(s) where the header has {len(self.names)}; mend or remove it, put "
            f"quotes around values that hold {self.separator!r}, or name another --separator"
        )


def _head(lines: Iterable[str], mark: str, most: int | None = HEAD_ROWS) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the number of lines up to the end of each."""
    csv.field_size_limit(max(csv.field_size_limit(), 8 * MAX_ROW_CHARACTERS))
    reader, rows, ends = csv.reader(lines, delimiter=mark, skipinitialspace=True), [], []
    with suppress(csv.Error):
        for row in islice(reader, most):
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


def _fit(rows: Sequence[Sequence[str]], expected: Sequence[str]) -> tuple[int, int, int]:
    """How well a separator suits: the expected names that it gives, then how many rows it cuts alike."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width, n_rows = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
    return max((names_found(row, expected) for row in rows), default=0), n_rows, width
