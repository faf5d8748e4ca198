"""A table's text, decoded and perhaps gzipped, read in whole lines."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, AnyStr

from tallyfly.errors import InvalidFileError, InvalidValueError
from tallyfly.tables.formats.table_file import TableFile

MAX_ROW_CHARACTERS = 2**24


class Text:
    def __init__(self, file: TableFile, raw: IO[bytes], encoding: str | None) -> None:
        self._name = file.name
        self._size = file.size()
        self._raw = raw
        stream: Any = gzip.GzipFile(fileobj=raw, mode="rb") if file.is_named(".gz") else raw
        self._stream = stream
        self._is_utf8 = encoding is None or encoding.lower() in ("utf-8", "utf8")
        try:
            self._text = io.TextIOWrapper(stream, encoding or "utf-8")
        except LookupError:
            raise InvalidValueError(f"`encoding={encoding!r}` is not a known encoding") from None

    @property
    def done(self) -> float:
        """The part of the file that has been read."""
        return self._raw.tell() / self._size

    @property
    def is_plain(self) -> bool:
        """Whether it is UTF-8, and no line so far has ended in a lone carriage return."""
        return self._is_utf8 and self._text.newlines in ("\n", "\r\n", ("\n", "\r\n"))

    def lines(self, n_characters: int) -> str:
        """About so many characters, up to the end of a line. With 0, one line."""
        return self._whole_lines(self._text, n_characters)

    def encoded_lines(self, size: int) -> bytes:
        """Like `lines`, in UTF-8."""
        return self.lines(size).encode()

    def _whole_lines(self, source: IO[AnyStr], size: int) -> AnyStr:
        start = source.read(size)
        rest = source.readline(MAX_ROW_CHARACTERS)
        if len(rest) == MAX_ROW_CHARACTERS:
            raise InvalidFileError(f"{self._name} has a line of over {MAX_ROW_CHARACTERS:,} characters: not a table")
        return start + rest


class PlainText(Text):
    """One that `is_plain`, so that its bytes need not be decoded and encoded again."""

    def lines(self, n_characters: int) -> str:
        return self.encoded_lines(n_characters).decode()

    def encoded_lines(self, size: int) -> bytes:
        lines: bytes = self._whole_lines(self._stream, size)
        if not lines.isascii():
            lines.decode()  # which refuses what is not UTF-8
        return lines.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in lines else lines


@contextmanager
def opened_text(file: TableFile, encoding: str | None, is_plain: bool = False) -> Iterator[Text]:
    with file.streamed() as raw:
        try:
            yield (PlainText if is_plain else Text)(file, raw, encoding)
        except UnicodeError:
            raise encoding_refusal(file, encoding) from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InvalidFileError(f"{file.name} is damaged or cut short: {error}") from None


def encoding_refusal(file: TableFile, encoding: str | None) -> InvalidFileError:
    return InvalidFileError(
        f"{file.name} is not {encoding or 'UTF-8'} text; name its encoding with `encoding=`, such as "
        "cp1252 (Excel's CSV in the West) or utf-16 (its Unicode text)"
    )
