"""A tally's counts as they travel: only the entries that are not zero, in one canonical order."""

import hashlib
from dataclasses import dataclass
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from tallyfly import limits
from tallyfly.encoders.spec import Positive, require, require_at_most
from tallyfly.io import container

Rows = Annotated[int, Meta(ge=0, le=limits.MAX_ROWS)]


class Layout(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What two tallies must have in common to be added, and enough to add them without the plan."""

    n_classes: Annotated[int, Meta(ge=1, le=limits.MAX_CLASSES)]
    n_cells: Annotated[int, Meta(ge=1, le=limits.MAX_CELLS)] | None  # None: a dict, which grows
    n_partitions: Annotated[int, Meta(ge=1, le=limits.MAX_RAMS * limits.MAX_DEPTH)]  # equal, disjoint runs of cells
    cells_each: Positive  # how many cells a row counts in, in each partition
    skips_zero: bool = False  # a row counts in none where its address is zero
    by_class: bool = False  # or where the RAM is another class's
    one_bit: bool = False  # a Bloom filter, which says only whether a count is above zero
    key_bits: Annotated[int, Meta(ge=0, le=limits.MAX_WIRES)] = 0  # the length of a dict's addresses

    @property
    def key_words(self) -> int:
        return -(-self.key_bits // 32)

    def __post_init__(self) -> None:
        require((self.n_cells is None) == (self.key_words > 0), "a dict, and only a dict, has keys")
        require((self.n_cells or 0) % self.n_partitions == 0, "the cells must divide into the partitions")


class Extent(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The sizes that a file declares for its counts, checked before they are expanded."""

    n_cells: Annotated[int, Meta(ge=0, le=limits.MAX_CELLS)]
    class_rows: tuple[Rows, ...]


@dataclass(frozen=True)
class Counts:
    layout: Layout
    class_rows: np.ndarray
    places: np.ndarray  # cell × n_classes + class, ascending
    values: np.ndarray
    keys: np.ndarray | None = None  # a dict's addresses, [word, cell], sorted within each RAM
    starts: np.ndarray | None = None  # a dict's first cell of each RAM, then the number of cells

    @property
    def n_cells(self) -> int:
        return self.layout.n_cells or (0 if self.keys is None else self.keys.shape[1])

    @property
    def extent(self) -> Extent:
        return Extent(self.n_cells, tuple(self.class_rows.tolist()))

    def dense(self) -> np.ndarray:
        n_classes = self.layout.n_classes
        limits.require_memory(8 * self.n_cells * n_classes, "the table of counts", "merge the share instead")
        table = np.zeros(self.n_cells * n_classes, np.int64)
        table[self.places] = self.values
        return table.reshape(self.n_cells, n_classes)

    def digest(self) -> str:
        digest = hashlib.sha256()
        for part in (self.class_rows, self.places, self.values, self.keys, self.starts):
            if part is not None:
                digest.update(np.ascontiguousarray(part, part.dtype.newbyteorder("<")).data)
        return digest.hexdigest()[:32]

    def to_arrays(self) -> container.Arrays:
        """A bit for each entry that says whether it is there, then the values a byte plane at a time."""
        present = np.zeros(-(-self.n_cells * self.layout.n_classes // 8), np.uint8)
        np.add.at(present, self.places >> 3, np.uint8(1) << (self.places & 7).astype(np.uint8))
        arrays = {"present": present, "values": _to_planes(self.values - 1)}
        if self.keys is not None and self.starts is not None:
            keys = self.keys.astype("<u4")[..., None].view(np.uint8)
            arrays |= {"keys": keys.transpose(0, 2, 1), "ram_sizes": np.diff(self.starts).astype(np.uint32)}
        return arrays

    @staticmethod
    def most_bytes(layout: Layout, extent: Extent) -> int:
        """The most that `to_arrays` can return for counts of this size."""
        require(len(extent.class_rows) == layout.n_classes, "it has the wrong number of classes")
        require_at_most(sum(extent.class_rows), limits.MAX_ROWS, "the number of rows")
        entries, touched = extent.n_cells * layout.n_classes, sum(extent.class_rows) * layout.n_partitions
        require(extent.n_cells == (layout.n_cells or min(extent.n_cells, touched)), "it has the wrong number of cells")
        values = min(entries, touched * layout.cells_each) * _n_planes(max(extent.class_rows))
        return entries // 8 + 1 + values + 4 * (layout.key_words * extent.n_cells + layout.n_partitions)

    @classmethod
    def from_arrays(cls, arrays: container.Arrays, layout: Layout, extent: Extent) -> "Counts":
        entries = extent.n_cells * layout.n_classes
        present = container.array(arrays, "present", np.uint8, -(-entries // 8))
        planes = container.array(arrays, "values", np.uint8, None, int(np.bitwise_count(present).sum()))
        require(len(planes) <= _n_planes(limits.MAX_ROWS), "its counts are too large")
        limits.require_memory(48 * planes.shape[1], "its table of counts", "open it on a larger machine")
        occupied = np.flatnonzero(present)
        bits = np.flatnonzero(np.unpackbits(present[occupied], bitorder="little").view(bool))
        places = occupied[bits >> 3] << 3 | bits & 7
        require(not len(places) or places[-1] < entries, "it has a count outside the tally")
        keys = starts = None
        if layout.key_words:
            key_bytes = container.array(arrays, "keys", np.uint8, layout.key_words, 4, extent.n_cells)
            keys = key_bytes.transpose(0, 2, 1).copy().view("<u4")[..., 0]
            require(int(keys[-1].max(initial=0)) >> (layout.key_bits - 1) % 32 <= 1, "an address is too long")
            sizes = container.array(arrays, "ram_sizes", np.uint32, layout.n_partitions)
            starts = np.append(0, np.cumsum(sizes, dtype=np.int64))
            require(starts[-1] == extent.n_cells, "its keys do not match its cells")
        counts = cls(layout, np.array(extent.class_rows, np.int64), places, _from_planes(planes) + 1, keys, starts)
        counts._require_possible()
        return counts

    def _require_possible(self) -> None:
        """Refuses counts that no set of rows could give."""
        layout, n = self.layout, self.layout.n_classes
        cells, classes = np.divmod(self.places, n)
        most = np.minimum(self.class_rows, 1) if layout.one_bit else self.class_rows
        require((self.values <= most[classes]).all(), "a count is larger than its class's number of rows")
        if self.keys is None or self.starts is None:
            partitions = cells // (self.n_cells // layout.n_partitions)
        else:
            rams = np.repeat(np.arange(layout.n_partitions), np.diff(self.starts))
            require(_strictly_sorted([rams, *self.keys[::-1]]), "its keys are repeated or out of order")
            partitions = rams[cells]
        limits.require_memory(16 * layout.n_partitions * n, "its table of counts", "open it on a larger machine")
        sums = np.bincount(partitions * n + classes, self.values, layout.n_partitions * n).reshape(-1, n)
        expected = self.class_rows * float(layout.cells_each)
        least = 0 if layout.skips_zero or layout.by_class else most if layout.one_bit else expected * (1 - 1e-15)
        agree = (sums >= least) & (sums <= expected * (1 + 1e-15))
        require(agree.all(), "its counts do not add up to its number of rows")


def _strictly_sorted(columns: list[np.ndarray]) -> bool:
    rising = np.zeros(max(len(columns[0]) - 1, 0), bool)
    for column in reversed(columns):
        rising = np.where(column[1:] == column[:-1], rising, column[1:] > column[:-1])
    return bool(rising.all())


def _n_planes(largest: int) -> int:
    return max(1, -(-int(largest).bit_length() // 8))


def _to_planes(values: np.ndarray) -> np.ndarray:
    return np.array([values >> 8 * i for i in range(_n_planes(values.max(initial=0)))]).astype(np.uint8)


def _from_planes(planes: np.ndarray) -> np.ndarray:
    values = np.zeros(planes.shape[1], np.int64)
    for i, plane in enumerate(planes):
        values |= plane.astype(np.int64) << 8 * i
    return values
