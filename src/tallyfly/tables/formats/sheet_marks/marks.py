"""What is marked on one sheet. Rows and columns count from 0."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field

Place = tuple[int, int]  # row, column


@dataclass
class Marks:
    hidden_rows: list[range] = field(default_factory=list)  # by hand, by a filter or in a closed group
    uncalculated: list[Place] = field(default_factory=list)  # formulas that have no result, or a stand-in for one
    merges: list[tuple[Place, Place]] = field(default_factory=list)  # first and last cell, where calamine has none
    errors: dict[Place, str] = field(default_factory=dict)  # those stored as 0, which calamine takes for numbers


def blocks_of(archive: zipfile.ZipFile, part: str) -> Iterator[bytes]:
    """They overlap, so that every XML tag is whole in one. Searching them is far quicker than parsing them."""
    tail = b""
    with archive.open(part) as stream:
        while block := stream.read(2**22):
            yield tail + block
            tail = block[-1024:]


def local_name(name: str) -> str:
    """Of an XML element or attribute, without its prefix or namespace."""
    return name.rpartition("}")[2].rpartition(":")[2]
