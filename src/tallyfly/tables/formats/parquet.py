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
from tallyfly.tables.formats.table import PIECE_FIELDS, RawPiece, Table


class ParquetTable(Table):
    def __init__(self, path: files.Path, reading: Reading) -> None:
        self._path = path
        with self._opened() as file:
            super().__init__(os.fspath(path), file.schema_arrow.names, reading)

    @contextmanager
    def _opened(self) -> Iterator[pyarrow.parquet.ParquetFile]:
        try:
            # Opened here, since Arrow would take a name such as s3://… for an address.
            with (
                pa.OSFile(os.fspath(self._path)) as raw,
                pyarrow.parquet.ParquetFile(raw, buffer_size=2**18, pre_buffer=False) as file,
            ):
                yield file
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InvalidFileError(f"{os.fspath(self._path)} is not a sound Parquet file: {error}") from None

    def _raw_pieces(self, wanted: Sequence[int]) -> Iterator[RawPiece]:
        return self._pieces_of(wanted, None)

    def _pieces_of(self, wanted: Sequence[int], groups: range | None) -> Iterator[RawPiece]:
        names = [self.names[i] for i in wanted]
        height = min(2**17, max(256, PIECE_FIELDS // len(wanted)))
        with self._opened() as file:
            n_read = sum(file.metadata.row_group(group).num_rows for group in range(groups.start if groups else 0))
            for batch in file.iter_batches(height, groups, list(dict.fromkeys(names)), use_threads=False):
                row_numbers, n_read = n_read + 1 + np.arange(len(batch)), n_read + len(batch)
                yield RawPiece(list(map(batch.column, names)), row_numbers, n_read / max(file.metadata.num_rows, 1))
