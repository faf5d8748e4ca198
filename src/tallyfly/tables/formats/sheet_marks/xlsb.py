"""The marks in an xlsb workbook, whose records are described in Microsoft's [MS-XLSB]."""

import struct
import zipfile
from collections.abc import Iterator

from tallyfly.tables.formats.sheet_marks.marks import Marks
from tallyfly.tables.formats.sheet_marks.package import related_part, required_part

_ROW = 0  # BrtRowHdr
_SHEET = 156  # BrtBundleSh
_ROW_AND_FLAGS = struct.Struct("<I7xB")
_HIDDEN = 0x10


def marks_of(archive: zipfile.ZipFile, sheet: str) -> Marks:
    relations = {}
    for record in _records(archive.read(required_part(archive, "xl/workbook.bin")), _SHEET):
        relation, rest = _text(record[8:])
        name, _ = _text(rest)
        relations[name] = relation
    marks = Marks()
    for record in _records(archive.read(related_part(archive, "workbook.bin", relations[sheet])), _ROW):
        row, flags = _ROW_AND_FLAGS.unpack_from(record)
        if flags & _HIDDEN:
            marks.hidden_rows.append(range(row, row + 1))
    return marks


def _records(data: bytes, wanted: int) -> Iterator[bytes]:
    at = 0
    while at < len(data):
        kind = data[at]
        size = data[at + 1]
        if kind < 128 and size < 128:  # as for nearly every cell
            at += 2
        else:
            kind, at = _number(data, at)
            size, at = _number(data, at)
        if kind == wanted:
            yield data[at : at + size]
        at += size


def _number(data: bytes, at: int) -> tuple[int, int]:
    """Seven bits to a byte, lowest first; and where it ends."""
    number = 0
    for shift in (0, 7, 14, 21):
        number |= (data[at] & 127) << shift
        at += 1
        if data[at - 1] < 128:
            break
    return number, at


def _text(data: bytes) -> tuple[str, bytes]:
    """The text at the start, and what follows it."""
    end = 4 + 2 * int.from_bytes(data[:4], "little")
    return data[4:end].decode("utf-16-le", "replace"), data[end:]
