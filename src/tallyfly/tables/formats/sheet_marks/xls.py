"""The marks in an xls workbook, whose records are described in Microsoft's [MS-XLS]."""

import struct
from collections.abc import Container, Iterator

from tallyfly.tables.formats.sheet_marks.compound import CompoundFile
from tallyfly.tables.formats.sheet_marks.marks import Marks

_FORMULA = 0x0006
_END = 0x000A
_PASSWORD = 0x002F
_SHEET = 0x0085
_CALCULATED_BY = 0x01C1  # RecalcId, which Excel and LibreOffice write
_ROW = 0x0208
_HEAD = struct.Struct("<HH")  # a record's kind and size
_ROW_AND_FLAGS = struct.Struct("<H10xB")
_HIDDEN = 0x20
_PLACE_AND_RESULT = struct.Struct("<HH2x8s")
_STAND_INS = (bytes(8), b"\x03\0\0\0\0\0\xff\xff")  # 0, and an empty text


def is_encrypted(file: CompoundFile) -> bool:
    """An encrypted xlsx is a compound file too."""
    return "encryptedpackage" in file.streams or any(_records(_workbook(file), 0, {_PASSWORD}))


def marks_of(file: CompoundFile, sheet_number: int) -> Marks:
    data = _workbook(file)
    starts = [int.from_bytes(record[:4], "little") for _, record in _records(data, 0, {_SHEET})]
    is_stale = not any(_records(data, 0, {_CALCULATED_BY}))
    marks = Marks()
    for kind, record in _records(data, starts[sheet_number], {_ROW, _FORMULA}):
        if kind == _ROW:
            row, flags = _ROW_AND_FLAGS.unpack_from(record)
            if flags & _HIDDEN:
                marks.hidden_rows.append(range(row, row + 1))
        elif is_stale:
            row, column, result = _PLACE_AND_RESULT.unpack_from(record)
            if result in _STAND_INS:
                marks.uncalculated.append((row, column))
    return marks


def _workbook(file: CompoundFile) -> bytes:
    return file.read("workbook" if "workbook" in file.streams else "book")


def _records(data: bytes, at: int, wanted: Container[int]) -> Iterator[tuple[int, bytes]]:
    """Of the workbook's own part, or of the sheet, that starts there."""
    while at + _HEAD.size <= len(data):
        kind, size = _HEAD.unpack_from(data, at)
        if kind == _END:
            return
        at += _HEAD.size + size
        if kind in wanted:
            yield kind, data[at - size : at]
