"""A table's text, decoded and perhaps gzipped, read in whole lines."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from tallyfly.errors import InvalidFileError, InvalidValueError
from tallyfly.tables.formats.table_file import TableFile

MAX_ROW_CHARACTERS = 2**24


class Text:
    def __init__(self, file: TableFile, raw: IO[bytes], encoding: str | None) -> None:
        self._name = file.name
        self._size = file.size()
        self._raw = raw
        stream: Any = gzip.GzipFile(fileobj=raw, mode="rb") if file.is_named(".gz") else raw
        try:
            self._text = io.TextIOWrapper(stream, encoding or "utf-8")
        except LookupError:
            raise InvalidValueError(f"`encoding={encoding!r}` is not a known encoding") from None

    @property
    def done(self) -> float:
        """The part of the file that has been read."""
        return self._raw.tell() / self._size

    def lines(self, n_characters: int) -> str:
        """About so many characters, up to the end of a line. With 0, one line."""
        start = self._text.read(n_characters)
        rest = self._text.readline(MAX_ROW_CHARACTERS)
        if len(rest) == MAX_ROW_CHARACTERS:
            raise InvalidFileError(f"{self._name} has a line of over {MAX_ROW_CHARACTERS:,} characters: not a table")
        return start + rest


@contextmanager
def opened_text(file: TableFile, encoding: str | None) -> Iterator[Text]:
    with file.streamed() as raw:
        try:
            yield Text(file, raw, encoding)
        except UnicodeError:
            raise encoding_refusal(file, encoding) from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InvalidFileError(f"{file.name} is damaged or cut short: {error}") from None


def encoding_refusal(file: TableFile, encoding: str | None) -> InvalidFileError:
    return InvalidFileError(
        f"{file.name} is not {encoding or 'UTF-8'} text; name its encoding with `encoding=`, such as "
        "cp1252 (Excel's CSV in the West) or utf-16 (its Unicode text)"
    )
