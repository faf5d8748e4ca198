"""SPSS, Stata and SAS files, a chunk of rows at a time. What such a file declares to be missing is missing."""

import warnings
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallyfly.errors import InvalidFileError, TallyflyWarning, how_to_install
from tallyfly.tables.formats import statistical_dates
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.formats.table import PIECE_FIELDS, RawPiece, Table
from tallyfly.tables.formats.table_file import TableFile

# For each suffix: the program, and pyreadstat's function.
_FORMATS = {
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS", "read_por"),
    ".dta": ("Stata", "read_dta"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}
_TYPES = {"string": pa.string(), "int8": pa.int64(), "int16": pa.int64(), "int32": pa.int64()}


class StatisticalTable(Table):
    """How a column is read follows from the file's description of it, and never from its rows."""

    def __init__(self, file: TableFile, reading: Reading) -> None:
        self._file = file
        self._program, self._function = next(found for suffix, found in _FORMATS.items() if file.is_named(suffix))
        self._options: dict[str, Any] = {"output_format": "dict", "disable_datetime_conversion": True}
        if reading.encoding and self._function != "read_por":
            self._options["encoding"] = reading.encoding
        # Asked to keep missing codes, pyreadstat lists them.
        listing = {"user_missing": True} if self._function == "read_sav" else {}
        with file.seekable() as stream:
            _, description = self._read(stream, metadataonly=True, **listing)
        super().__init__(file.name, description.column_names, reading)
        self._n_rows = description.number_rows or 0  # not every format states it
        self._variables = [_Variable(name, description, self._program) for name in self.names]
        self.categorical = frozenset(at for at, variable in enumerate(self._variables) if variable.is_coded)

    def _read(self, stream: IO[bytes], **options: Any) -> tuple[dict[str, list[Any]], Any]:
        name = self._file.name
        try:
            import pyreadstat
        except ImportError:
            message = f"reading {name} needs the extra for SPSS, Stata and SAS files; {how_to_install('stats')}"
            raise InvalidFileError(message) from None
        stream.seek(0)
        try:
            return getattr(pyreadstat, self._function)(stream, **self._options, **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
            message = f"{name} is not a sound {self._program} file: {error}"
            if isinstance(error, UnicodeError) or "encoding" in str(error):
                message += "; name the encoding of its text, such as `encoding='cp1252'`"
            raise InvalidFileError(message) from None

    def _raw_pieces(self, wanted: Sequence[int]) -> Iterator[RawPiece]:
        variables = [self._variables[at] for at in wanted]
        for variable in variables:
            variable.note_unused_labels(self.title, self.reading.missing)
        names = [variable.name for variable in variables]
        height = max(256, PIECE_FIELDS // len(wanted))
        n_read = 0
        with self._file.seekable() as stream:
            while True:
                columns, _ = self._read(stream, usecols=names, row_offset=n_read, row_limit=height)
                arrays = [variable.array(columns[variable.name]) for variable in variables]
                row_numbers = n_read + 1 + np.arange(len(arrays[0]))
                n_read += len(row_numbers)
                yield RawPiece(arrays, row_numbers, n_read / self._n_rows if self._n_rows else 0.0)
                if len(row_numbers) < height or n_read == self._n_rows:
                    break
        if n_read < self._n_rows:
            raise InvalidFileError(f"{self.title} is cut short: it has {n_read:,} of its {self._n_rows:,} rows")


class _Variable:
    def __init__(self, name: str, description: Any, program: str) -> None:
        self.name = name
        self._type = _TYPES.get(description.readstat_variable_types[name], pa.float64())
        is_text = self._type == pa.string()
        display = description.original_variable_types[name] or ""
        self._clock = None if is_text else statistical_dates.clock_of(program, display)
        missing = description.missing_ranges.get(name, ())
        self._labels = {
            code: label
            for code, label in description.variable_value_labels.get(name, {}).items()
            if isinstance(code, str) == is_text  # the labels of Stata's .a and .b have letters for codes
            and not any(span["lo"] <= code <= span["hi"] for span in missing)
            and label.strip()
        }
        is_nominal = description.variable_measure.get(name) == "nominal" and len(self._labels) > 1
        # Labels on an amount mark its ends or its odd values: 1 and 5, or 98 and 99. A list of codes has its first two.
        is_listed = {0, 1} <= self._labels.keys() or {1, 2} <= self._labels.keys()
        self.is_coded = bool(self._labels) and not self._clock and (is_text or is_nominal or is_listed)

    def array(self, values: list[Any]) -> pa.Array:
        array = pa.array(values, self._type)
        if self._clock:
            return self._clock.timestamps(array)
        if not self.is_coded:
            return array
        coded = pc.dictionary_encode(array)
        texts = [self._labels.get(code) or _text_of_code(code) for code in coded.dictionary.to_pylist()]
        return pa.array(texts, pa.string()).take(coded.indices)

    def note_unused_labels(self, title: str, missing: Sequence[str]) -> None:
        if self.is_coded or self._clock:
            return
        labels = {_text_of_code(code): label for code, label in self._labels.items()}
        unused = [f"{code} is {label!r}" for code, label in labels.items() if code not in missing]
        if unused:
            message = (
                f"{title}: column {self.name!r} is read as numbers, though some have labels ({', '.join(unused[:4])}); "
                "name any that stand for no value with `missing=`"
            )
            warnings.warn(message, TallyflyWarning, stacklevel=2)


def _text_of_code(code: str | float) -> str:
    return code if isinstance(code, str) else str(code).removesuffix(".0")
