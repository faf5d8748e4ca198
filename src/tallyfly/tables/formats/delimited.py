"""CSV and TSV, also gzipped. Every field is read as text: only the plan says what a column is."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, count, islice, repeat
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from tallyfly.errors import InvalidFileError, InvalidValueError
from tallyfly.tables.formats.arrow_types import plain
from tallyfly.tables.formats.extra_headings import count_extra_headings
from tallyfly.tables.formats.header import HEAD_ROWS, find_header, most_names_found
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.formats.regular_lines import RegularLines
from tallyfly.tables.formats.table import Grid, RawPiece
from tallyfly.tables.formats.table_file import TableFile
from tallyfly.tables.formats.text_file import MAX_ROW_CHARACTERS, Text, encoding_refusal, opened_text

PIECE_CHARACTERS = 2**22  # the first piece, which shows the table's conventions; a wide table's others are larger
_MOST_GROWTH = 8
_HEAD_CHARACTERS = 2**20
_SEPARATORS = ",;\t|"
_END = "end"
_PADDED_QUOTE = r'("[^"]*(?:""[^"]*)*")|(?<={0}) +(?=")'  # the first part skips what is inside quotes


class _Head(NamedTuple):
    rows: list[list[str]]
    ends: list[int]  # the number of lines up to the end of each row


class _Parsed(NamedTuple):
    arrays: Sequence[pa.Array]  # the named columns
    row_numbers: np.ndarray
    next_row: int


class DelimitedTable(Grid):
    separator: str

    def __init__(self, file: TableFile, reading: Reading, expected: Sequence[str]) -> None:
        self._file = file
        with opened_text(file, reading.encoding) as text:
            lines = io.StringIO(text.lines(_HEAD_CHARACTERS).removeprefix("\ufeff")).readlines()
            self._is_plain = text.is_plain
        if any("\0" in line[:2] for line in lines[:2]):
            raise encoding_refusal(file, reading.encoding)
        heads = {mark: _head(lines, mark) for mark in reading.separator or _SEPARATORS}
        self.separator = max(heads, key=lambda mark: _fit(heads[mark].rows, expected))
        self._head = heads[self.separator]
        rows = self._head.rows
        header = self._header = find_header(rows, expected, file.name)
        names = list(rows[header])
        while not names[-1].strip():
            names.pop()
        self._n_fields = len(rows[header])
        widths = Counter(len(row) for row in rows[header + 1 :] if any(map(str.strip, row)))
        self._width = max([len(names), *(width for width, _ in widths.most_common(1))])
        super().__init__(file.name, names, reading)

    def _grid_pieces(self) -> Iterator[RawPiece]:
        last_heading = self._header + count_extra_headings(self, self._head.rows, self._header)
        return self.made_ahead(self._pieces_below(last_heading))

    def _pieces_below(self, last_heading: int) -> Iterator[RawPiece]:
        first_row = last_heading + 2
        later_size = PIECE_CHARACTERS * min(1 + self._width // 128, _MOST_GROWTH)
        sizes = chain([PIECE_CHARACTERS], repeat(later_size))
        with opened_text(self._file, self.reading.encoding, self._is_plain) as text:
            for _ in range(self._head.ends[last_heading]):
                text.lines(0)
            while lines := text.encoded_lines(next(sizes)):
                is_first = first_row == last_heading + 2  # Arrow reads that, so a small table needs no kernel
                parsed = None if is_first else self._parse_regular(lines, first_row)
                parsed = parsed or self._parse_with_rest_of_quote(text, lines.decode(), first_row, later_size)
                first_row = parsed.next_row
                yield RawPiece(parsed.arrays, parsed.row_numbers, text.done)

    def _parse_with_rest_of_quote(self, text: Text, lines: str, first_row: int, usual_size: int) -> _Parsed:
        lines += _rest_of_quote(text, lines)
        while (parsed := self._parse(lines, first_row)) is None:  # a stray quote misled the count
            more = text.lines(len(lines))
            if not more or len(lines) > usual_size + MAX_ROW_CHARACTERS:
                n_rows = len(_head(io.StringIO(lines), self.separator, None).rows)
                raise self._open_quote_refusal(first_row + n_rows - 1)
            lines += more
        return parsed

    def _open_quote_refusal(self, row: int) -> InvalidValueError:
        return InvalidFileError(f"{self.place(row)} opens a quote that is never closed; close or remove it")

    def _refuse_swallowed_rows(self, lines: str, first_row: int) -> None:
        """Arrow lets a stray quote close an earlier one, which would turn the rows between them into one field."""
        reader = csv.reader(io.StringIO(lines), delimiter=self.separator, strict=True)
        for row in count(first_row):
            start = reader.line_num
            try:
                if next(reader, None) is None:
                    return
            except csv.Error:
                if reader.line_num > start + 1:
                    raise self._open_quote_refusal(row) from None

    def _parse_regular(self, lines: bytes, first_row: int) -> _Parsed | None:
        """What `_parse` would give, several times as quickly; None unless the lines are regular."""
        regular = RegularLines.of(lines, self.separator, self._width) if self._width <= self._n_fields else None
        if regular is None:
            return None
        next_row = first_row + regular.n_rows
        return _Parsed(regular.only(range(len(self.names))), np.arange(first_row, next_row), next_row)

    def _parse(self, lines: str, first_row: int) -> _Parsed | None:
        """None if the lines end inside a quote."""
        if '"' in lines and f'{self.separator} "' in lines:
            lines = re.sub(_PADDED_QUOTE.format(re.escape(self.separator)), r"\1", lines)
        # A last row of our own, one field too wide: it is reported below unless an open quote has swallowed it.
        end = _END + self.separator * self._width
        data = "".join([lines, "" if lines.endswith("\n") else "\n", end]).encode()
        names = list(map(str, range(self._width)))
        uneven: list[pyarrow.csv.InvalidRow] = []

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
        if self._width > self._n_fields:
            self._refuse_values_in(arrays[len(self.names) :], row_numbers)
        arrays, row_numbers = self._with_uneven(arrays[: len(self.names)], row_numbers, uneven, first_row)
        return _Parsed(arrays, row_numbers, first_row + n_rows)

    def _refuse_values_in(self, beyond_header: Sequence[pa.Array], row_numbers: np.ndarray) -> None:
        for array in beyond_header:
            filled = [bool(text.strip()) for text in array.to_pylist()]
            if any(filled):
                raise self._width_refusal(row_numbers[filled.index(True)], self._width)

    def _with_uneven(
        self, arrays: list[pa.Array], row_numbers: np.ndarray, uneven: list[pyarrow.csv.InvalidRow], first_row: int
    ) -> tuple[list[pa.Array], np.ndarray]:
        """Puts back the rows that differ from the rest only in empty fields after the last named column."""
        n = len(self.names)
        found = {}
        for row in uneven:
            (fields,) = _head([row.text], self.separator).rows
            if any(map(str.strip, fields)):
                if len(fields) < n or any(map(str.strip, fields[n:])):
                    raise self._width_refusal(first_row + row.number - 1, len(fields))
                found[first_row + row.number - 1] = fields[:n]
        if not found:
            return arrays, row_numbers
        row_numbers = np.append(row_numbers, list(found))
        order = np.argsort(row_numbers)
        added = zip(*found.values(), strict=True)
        arrays = [pa.concat_arrays([old, pa.array(new)]).take(order) for old, new in zip(arrays, added, strict=True)]
        return arrays, row_numbers[order]

    def _width_refusal(self, row: int, n_fields: int) -> InvalidValueError:
        return InvalidFileError(
            f"{self.place(row)} has {n_fields} field(s) where the header has {len(self.names)}; mend or remove it, put "
            f"quotes around values that hold {self.separator!r}, or name another `separator=`"
        )


def _rest_of_quote(text: Text, lines: str) -> str:
    """The further lines that close a quoted field, if the piece seems to end inside one."""
    rest: list[str] = []
    is_open = '"' in lines and lines.count('"') % 2
    while is_open and len(rest) < 1000 and (line := text.lines(0)):
        rest.append(line)
        is_open ^= line.count('"') % 2
    return "".join(rest)


def _head(lines: Iterable[str], mark: str, most: int | None = HEAD_ROWS) -> _Head:
    csv.field_size_limit(max(csv.field_size_limit(), 8 * MAX_ROW_CHARACTERS))
    reader = csv.reader(lines, delimiter=mark, skipinitialspace=True)
    head = _Head([], [])
    with suppress(csv.Error):
        for row in islice(reader, most):
            head.rows.append(row)
            head.ends.append(reader.line_num)
    return head


def _fit(rows: Sequence[Sequence[str]], expected: Sequence[str]) -> tuple[int, int, int]:
    """How well a separator suits: the expected names that it gives, then how many rows it cuts alike."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width, n_rows = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
    return most_names_found(rows, expected), n_rows, width
