"""Microsoft's compound file ([MS-CFB]), which holds an xls workbook as one of its streams."""

import struct
from collections.abc import Sequence

SIGNATURE = b"\xd0\xcf\x11\xe0"
_LAST_SECTOR = 0xFFFFFFFA  # higher numbers end a chain, or mark a free sector
_SMALL_SECTOR = 64
_SMALL_STREAM = 4096  # shorter ones lie in small sectors, inside the root's stream
_ENTRY = struct.Struct("<64sH50xII4x")  # name, its bytes, first sector, size


class CompoundFile:
    def __init__(self, data: bytes) -> None:
        (shift,) = struct.unpack_from("<H", data, 30)
        directory, small_table, more_tables = struct.unpack_from("<I8xI4xI", data, 48)
        self._sector_size = 2**shift
        self._sectors = memoryview(data)[self._sector_size :]
        self._following = self._allocation_table(struct.unpack_from("<109I", data, 76), more_tables)
        self._small_table = small_table
        entries = list(_ENTRY.iter_unpack(self._chain(directory)))
        self._root = entries[0][2]
        self.streams: dict[str, tuple[int, int]] = {}  # by name in lower case: first sector, and size
        for name, n_bytes, first, size in entries[1:]:
            self.streams.setdefault(name[: max(n_bytes - 2, 0)].decode("utf-16-le", "replace").lower(), (first, size))

    def read(self, name: str) -> bytes:
        first, size = self.streams[name]
        if size >= _SMALL_STREAM:
            return self._chain(first)[:size]
        following = _numbers(self._chain(self._small_table))
        return _joined(memoryview(self._chain(self._root)), _SMALL_SECTOR, following, first)[:size]

    def _sector(self, number: int) -> memoryview:
        return self._sectors[number * self._sector_size : (number + 1) * self._sector_size]

    def _allocation_table(self, listed_in_header: Sequence[int], more: int) -> Sequence[int]:
        """For each sector, the next one of its stream."""
        n_sectors = len(self._sectors) // self._sector_size
        numbers = list(listed_in_header)
        while more <= _LAST_SECTOR and len(numbers) < n_sectors:
            *listed, more = _numbers(self._sector(more))
            numbers += listed
        return _numbers(b"".join(self._sector(number) for number in numbers))

    def _chain(self, first: int) -> bytes:
        return _joined(self._sectors, self._sector_size, self._following, first)


def _numbers(data: bytes | memoryview) -> tuple[int, ...]:
    return struct.unpack_from(f"<{len(data) // 4}I", data)


def _joined(sectors: memoryview, size: int, following: Sequence[int], number: int) -> bytes:
    found = {}
    while number <= _LAST_SECTOR and number not in found:  # a damaged chain may run in a circle
        found[number] = sectors[number * size : (number + 1) * size]
        number = following[number]
    return b"".join(found.values())
