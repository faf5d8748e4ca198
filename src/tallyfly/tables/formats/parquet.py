"""Parquet files, of which only the wanted columns are read."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from tallyfly.base import files
from tallyfly.errors import InvalidFileError
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.formats.table import PIECE_FIELDS, Piece, RawPiece, Table


class ParquetTable(Table):
    """`row_group_sizes` gives the rows in each row group. With `row_groups`, only those are read.

    They are read as in the whole file: with the same row numbers, decimal mark and order of day and month.
    """

    def __init__(self, path: files.Path, reading: Reading, row_groups: range | None = None) -> None:
        self._path = path
        with self._opened() as file:
            super().__init__(os.fspath(path), file.schema_arrow.names, reading)
            self.row_group_sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        self._row_groups = row_groups

    @contextmanager
    def _opened(self) -> Iterator[pyarrow.parquet.ParquetFile]:
        try:
            # Opened here, since Arrow would take a name such as s3://… for an address.
            with (
                pa.OSFile(os.fspath(self._path)) as raw,
                pyarrow.parquet.ParquetFile(
                    raw,
                    buffer_size=2**18,
                    pre_buffer=False,
                    coerce_int96_timestamp_unit="us",  # in nanoseconds, a year past 2262 would wrap around
                ) as file,
            ):
                yield file
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InvalidFileError(f"{os.fspath(self._path)} is not a sound Parquet file: {error}") from None

    def pieces(self, wanted: Sequence[int]) -> Iterator[Piece]:
        pieces = super().pieces(wanted)
        if self._row_groups is not None:
            next(pieces)  # the file's first piece, read only to show how numbers and dates in text are written
        return pieces

    def _raw_pieces(self, wanted: Sequence[int]) -> Iterator[RawPiece]:
        whole = self._pieces_of(wanted, range(len(self.row_group_sizes)))
        if self._row_groups is None:
            yield from whole
        else:
            yield next(whole)
            yield from self._pieces_of(wanted, self._row_groups)

    def _pieces_of(self, wanted: Sequence[int], row_groups: range) -> Iterator[RawPiece]:
        names = [self.names[i] for i in wanted]
        height = min(2**17, max(256, PIECE_FIELDS // len(wanted)))
        n_rows = sum(self.row_group_sizes)
        n_read = sum(self.row_group_sizes[: row_groups.start])
        with self._opened() as file:
            for batch in file.iter_batches(height, row_groups, list(dict.fromkeys(names)), use_threads=False):
                row_numbers = n_read + 1 + np.arange(len(batch))
                n_read += len(batch)
                yield RawPiece(list(map(batch.column, names)), row_numbers, n_read / max(n_rows, 1))
