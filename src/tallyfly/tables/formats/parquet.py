"""Parquet files, of which only the wanted columns are read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from tallyfly.errors import InvalidFileError
from tallyfly.tables.formats.extension_types import UUID, from_storage
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.formats.table import PIECE_FIELDS, Piece, RawPiece, Table
from tallyfly.tables.formats.table_file import TableFile


class ParquetTable(Table):
    """`row_group_sizes` gives the rows in each row group. With `row_groups`, only those are read.

    They are read as in the whole file: with the same row numbers, decimal mark and order of day and month.
    """

    def __init__(self, file: TableFile, reading: Reading, row_groups: range | None = None) -> None:
        self._file = file
        with self._opened() as parquet:
            super().__init__(file.name, parquet.schema_arrow.names, reading)
            self.row_group_sizes = [parquet.metadata.row_group(at).num_rows for at in range(parquet.num_row_groups)]
            self._uuids = {column.path for column in parquet.schema if column.logical_type.type == "UUID"}
        self._row_groups = row_groups

    @contextmanager
    def _opened(self) -> Iterator[pyarrow.parquet.ParquetFile]:
        try:
            with (
                self._file.for_arrow() as raw,
                pyarrow.parquet.ParquetFile(
                    raw,
                    buffer_size=2**18,
                    pre_buffer=False,
                    coerce_int96_timestamp_unit="us",  # in nanoseconds, a year past 2262 would wrap around
                ) as file,
            ):
                yield file
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InvalidFileError(f"{self._file.name} is not a sound Parquet file: {error}") from None

    def pieces(self, wanted: Sequence[int], is_amount: Callable[[int], bool] = lambda _: False) -> Iterator[Piece]:
        pieces = super().pieces(wanted, is_amount)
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
                yield RawPiece([self._column(batch, name) for name in names], row_numbers, n_read / max(n_rows, 1))

    def _column(self, batch: pa.RecordBatch, name: str) -> pa.Array:
        """Arrow gives the bare storage of a type that it does not know: pandas' own, unless pandas has taught it."""
        array = batch.column(name)
        if isinstance(array.type, pa.BaseExtensionType):
            return array
        if name in self._uuids:
            return from_storage(array, UUID, b"")
        notes = batch.schema.field(name).metadata or {}
        extension = notes.get(b"ARROW:extension:name", b"").decode()
        return from_storage(array, extension, notes.get(b"ARROW:extension:metadata", b""))
