"""Counts as a file's arrays, and back.

Clear counts are the places that are not zero (a bit for each entry or, if few, the gaps between them), then their
values less 1. Noisy counts are every entry, as 0, -1, 1, -2… → 0, 1, 2, 3… Numbers go a byte plane at a time, which
compresses well.
"""

import numpy as np

from tallyfly.base import container, limits
from tallyfly.errors import require, require_at_most
from tallyfly.kernels.cpu.bitmaps import from_planes, set_bits, where_set
from tallyfly.sums import plausibility
from tallyfly.sums.counts import Counts, Extent
from tallyfly.sums.layout import Layout
from tallyfly.sums.privacy import Noise

_MOST_PLANES = 7
_MOST_GAP_PLANES = 6
_SPARSE = 24  # entries for each one that is not zero, past which gaps are smaller than a bitmap


def to_arrays(counts: Counts) -> container.Arrays:
    if counts.noise:
        return {"values": signed_to_planes(counts.values)}
    arrays = {"values": _to_planes(counts.values - 1)}
    entries = counts.n_cells * counts.layout.n_classes
    if len(counts.places) * _SPARSE < entries:
        arrays["gaps"] = _to_planes(np.diff(counts.places, prepend=-1) - 1)
    else:
        arrays["present"] = np.zeros(-(-entries // 8), np.uint8)
        set_bits(counts.places, arrays["present"])
    if counts.keys is not None and counts.starts is not None:
        keys = counts.keys.astype("<u4")[..., None].view(np.uint8)
        arrays |= {"keys": keys.transpose(0, 2, 1), "ram_sizes": np.diff(counts.starts).astype(np.uint32)}
    return arrays


def most_bytes(layout: Layout, extent: Extent, noise: Noise | None) -> int:
    """The most that `to_arrays` can return for counts of this size."""
    entries = extent.n_cells * layout.n_classes
    require(layout.n_cells in (None, extent.n_cells), "it has the wrong number of cells")
    require((extent.class_rows is None) == (noise is not None), "its counts and its parties disagree about noise")
    if extent.class_rows is None:
        require_at_most(entries, limits.MAX_NOISY_ENTRIES, "the number of noisy counts")
        return entries * _MOST_PLANES
    require(len(extent.class_rows) == layout.n_classes, "it has the wrong number of classes")
    require_at_most(sum(extent.class_rows), limits.MAX_ROWS, "the number of rows")
    touched = sum(extent.class_rows) * layout.k
    require(layout.n_cells or extent.n_cells <= touched, "it has more cells than its rows could fill")
    n_values = min(entries, touched)
    place_bytes = min(entries // 4 + 1, n_values * _MOST_PLANES)
    value_bytes = n_values * _n_planes(max(extent.class_rows))
    key_bytes = 4 * (layout.key_words * extent.n_cells + layout.n_partitions)
    return place_bytes + value_bytes + key_bytes


def from_arrays(arrays: container.Arrays, layout: Layout, extent: Extent, noise: Noise | None) -> Counts:
    """Refuses counts that no honest party could have sent."""
    entries = extent.n_cells * layout.n_classes
    if noise:
        planes = container.array(arrays, "values", np.uint8, None, entries)
        table = signed_from_planes(planes).reshape(-1, layout.n_classes)
        plausibility.require_within_noise(table, layout, noise)
        return Counts.from_noisy(table, layout, noise)
    values = _from_planes(container.array(arrays, "values", np.uint8, None, None), plus=1)
    places = _places(arrays, entries, len(values))
    counts = Counts(layout, np.array(extent.class_rows, np.int64), places, values, *_keys(arrays, layout, extent))
    plausibility.require_possible(counts)
    return counts


def _places(arrays: container.Arrays, entries: int, n: int) -> np.ndarray:
    if "gaps" in arrays:
        places = _from_planes(container.array(arrays, "gaps", np.uint8, None, n), plus=1, running=True)
    else:
        present = container.array(arrays, "present", np.uint8, -(-entries // 8))
        require(np.bitwise_count(present).sum() == n, "its places do not match its counts")
        places = where_set(present, n)
    require(not n or places[-1] < entries, "it has a count outside the tally")
    return places


def _keys(arrays: container.Arrays, layout: Layout, extent: Extent) -> tuple[np.ndarray | None, np.ndarray | None]:
    if not layout.key_words:
        return None, None
    key_bytes = container.array(arrays, "keys", np.uint8, layout.key_words, 4, extent.n_cells)
    sizes = container.array(arrays, "ram_sizes", np.uint32, layout.n_partitions)
    starts = np.append(0, np.cumsum(sizes, dtype=np.int64))
    require(starts[-1] == extent.n_cells, "its keys do not match its cells")
    return key_bytes.transpose(0, 2, 1).copy().view("<u4")[..., 0], starts


def signed_to_planes(values: np.ndarray) -> np.ndarray:
    return _to_planes(values << 1 ^ values >> 63)


def signed_from_planes(planes: np.ndarray) -> np.ndarray:
    folded = _from_planes(planes)
    return folded >> 1 ^ -(folded & 1)


def _n_planes(largest: int) -> int:
    return max(1, -(-int(largest).bit_length() // 8))


def _to_planes(values: np.ndarray) -> np.ndarray:
    return values.astype("<i8", copy=False)[:, None].view(np.uint8)[:, : _n_planes(values.max(initial=0))].T


def _from_planes(planes: np.ndarray, plus: int = 0, running: bool = False) -> np.ndarray:
    require(1 <= len(planes) <= (_MOST_GAP_PLANES if running else _MOST_PLANES), "its counts are too large")
    limits.require_memory(24 * planes.shape[1], "its table of counts", "open it on a larger machine")
    return from_planes(planes, plus, running)
