"""The container of surveys, shares and models: a JSON header and named arrays, compressed and checksummed.

magic (8 bytes) | version (u16) | kind (8 bytes) | header's size (u32) | zstd(JSON) | zstd(safetensors) | SHA-256

Its libraries are imported late, so that fitting arrays runs on a machine with only the numerical stack.
"""

import hashlib
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

import numpy as np

from tallyfly.base import files, limits, records
from tallyfly.errors import InvalidFileError

MAGIC = b"\x89tallyfl"
FORMAT_VERSION = 1
_PREFIX = struct.Struct("<8sH8sI")
_CHECKSUM_SIZE = 32
_ARRAYS_HEADER_BYTES = 2**12  # room for safetensors' list of names and shapes
Header = TypeVar("Header")
Arrays = dict[str, np.ndarray]
_IN_WORDS = {
    "sealed": "a sealed share",
    "unseal": "a keyholder's answer",
    "envelope": "a batch of envelopes",
    "request": "a request in a round of refinement",
    "finished": "the mark of a finished refinement",
    "state": "the saved state of a refinement",
}


class Container(NamedTuple):
    kind: str
    packed_header: bytes
    payload: bytes

    @property
    def what(self) -> str:
        return _in_words(self.kind)

    def header(self, kind: str, schema: type[Header]) -> Header:
        if kind != self.kind:
            raise InvalidFileError(f"it is {self.what}, not {_in_words(kind)}")
        return records.decode(_expand(self.packed_header, limits.MAX_HEADER_BYTES), schema)


def _in_words(kind: str) -> str:
    return _IN_WORDS.get(kind, f"a {kind}")


def is_json(start: bytes) -> bool:
    return start[:256].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")


def read(source: files.Source) -> bytes:
    """A plan or a container; of any other file, however large, only enough to refuse it."""
    return files.read(source, _most_bytes)


@contextmanager
def opening(source: files.Source) -> Iterator[Container]:
    """What goes wrong with its contents, here or in the block, is laid to the file by name."""
    data = read(source)
    with files.blame(files.name_of(source)):
        yield unwrap(data)


def _most_bytes(start: bytes) -> int:
    if is_json(start):
        return limits.MAX_HEADER_BYTES
    return limits.MAX_FILE_BYTES if start.startswith(MAGIC) else 0


def kind_of(source: files.Source) -> str:
    """What its first bytes say, unverified."""
    start = files.read(source, lambda _: _PREFIX.size)[: _PREFIX.size].ljust(_PREFIX.size)
    return _PREFIX.unpack(start)[2].rstrip(b"\0").decode(errors="replace")


def wrap(kind: str, header: object, payload: bytes) -> bytes:
    packed_header = _compress(records.encode(header, separators=(",", ":")))
    body = _PREFIX.pack(MAGIC, FORMAT_VERSION, kind.encode(), len(packed_header)) + packed_header + payload
    return body + hashlib.sha256(body).digest()


def unwrap(data: bytes) -> Container:
    if not data:
        raise InvalidFileError("it is empty")
    if is_json(data):
        raise InvalidFileError("it is a plan or other JSON, not a survey, share or model")
    if not data.startswith(MAGIC):
        raise InvalidFileError("it is not a tallyfly file")
    if len(data) < _PREFIX.size + _CHECKSUM_SIZE:
        raise InvalidFileError("it is cut short")
    if len(data) > limits.MAX_FILE_BYTES:
        raise InvalidFileError(f"it is larger than the limit of {limits.MAX_FILE_BYTES:,} bytes")
    _, version, kind, header_size = _PREFIX.unpack_from(data)
    files.require_version(version, FORMAT_VERSION)
    if hashlib.sha256(memoryview(data)[:-_CHECKSUM_SIZE]).digest() != data[-_CHECKSUM_SIZE:]:
        raise InvalidFileError("its checksum does not match: it was damaged or cut short; send it again")
    kind = kind.rstrip(b"\0")
    header_end = _PREFIX.size + header_size
    return Container(
        kind=kind.decode() if kind.isalpha() else "?",
        packed_header=data[_PREFIX.size : header_end],
        payload=data[header_end:-_CHECKSUM_SIZE],
    )


def pack(arrays: Arrays) -> bytes:
    import safetensors.numpy

    return _compress(safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()}))


def unpack(payload: bytes, most_bytes: int) -> Arrays:
    """Refuses a payload that expands past `most_bytes` of arrays."""
    import safetensors.numpy

    try:
        return safetensors.numpy.load(_expand(payload, most_bytes + _ARRAYS_HEADER_BYTES))
    except (safetensors.SafetensorError, KeyError, TypeError, OverflowError) as error:
        raise InvalidFileError(f"its arrays are malformed: {error}") from None


def array(arrays: Arrays, name: str, dtype: type, *shape: int | None) -> np.ndarray:
    """The named array, which must have this type and shape; None stands for any length."""
    found = arrays.get(name)
    if found is None or found.dtype != dtype or found.ndim != len(shape):
        raise InvalidFileError(f"its array {name!r} is missing or of the wrong type")
    if any(wanted not in (None, length) for wanted, length in zip(shape, found.shape, strict=True)):
        raise InvalidFileError(f"its array {name!r} has the wrong shape")
    return found


def _compress(data: bytes) -> bytes:
    import zstandard

    frame = zstandard.ZstdCompressor(level=3, write_checksum=True).compress(data)
    return frame.ljust(_least_size(len(data)), b"\0")


def _least_size(expanded: int) -> int:
    """A small file may not ask for much memory, whatever its header says; so one that compresses too well is padded."""
    return max(0, expanded - limits.FREE_EXPANSION) // limits.MAX_EXPANSION


def _expand(frame: bytes, most_bytes: int) -> bytes:
    import zstandard

    try:
        size = zstandard.frame_content_size(frame)  # -1 if unstated; zstd refuses a frame that outgrows it
        if not 0 <= size <= most_bytes or len(frame) < _least_size(size):
            raise InvalidFileError("it expands to more than its header or its size allows")
        limits.require_memory(3 * size, "its content", "open it on a larger machine")
        return zstandard.ZstdDecompressor().decompress(frame, allow_extra_data=True)  # the padding
    except zstandard.ZstdError as error:
        raise InvalidFileError(f"it cannot be decompressed: {error}") from None
