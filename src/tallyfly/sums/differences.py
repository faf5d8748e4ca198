"""What is left of a model's sums without some of their rows."""

from dataclasses import replace

import numpy as np

from tallyfly.errors import require
from tallyfly.sums import moment_checks, plausibility
from tallyfly.sums.counts import Counts
from tallyfly.sums.moment_payload import JointSums

Learned = Counts | JointSums
_NOT_HELD = "it has counts that the sum does not"


def counts_of(sums: Learned) -> Counts:
    return sums if isinstance(sums, Counts) else sums.counts


def difference(sums: Learned, part: Learned) -> Learned:
    """The part must be exact. Refuses what no rows could have left."""
    if isinstance(sums, Counts):
        assert isinstance(part, Counts)
        return _counts_left(sums, part)
    assert isinstance(part, JointSums)
    counts = _counts_left(sums.counts, part.counts)
    moments = sums.moments.plus(part.moments, -1)
    moment_checks.require_possible(moments)
    return JointSums(counts, moments)


def _counts_left(counts: Counts, part: Counts) -> Counts:
    layout = counts.layout
    values = counts.values.copy()
    values[_positions(_places_among(part, counts), counts.places)] -= part.values
    if counts.noise:
        table = values.reshape(-1, layout.n_classes)
        plausibility.require_within_noise(table, layout, counts.noise)
        return Counts.from_noisy(table, layout, counts.noise)
    class_rows = counts.class_rows - part.class_rows
    require(values.min(initial=0) >= 0 and class_rows.min() >= 0, _NOT_HELD)
    if layout.one_bit:
        values[_witnesses(counts, values, class_rows)] = 1
    kept = values > 0
    left = _without_empty_keys(replace(counts, class_rows=class_rows, places=counts.places[kept], values=values[kept]))
    plausibility.require_possible(left)
    return left


def _positions(wanted: np.ndarray, in_order: np.ndarray) -> np.ndarray:
    positions = np.searchsorted(in_order, wanted)
    require(positions.max(initial=-1) < len(in_order) and (in_order[positions] == wanted).all(), _NOT_HELD)
    return positions


def _places_among(part: Counts, counts: Counts) -> np.ndarray:
    """Each dict numbers its own cells."""
    if part.keys is None:
        return part.places
    n_classes = part.layout.n_classes
    cells = _positions(_sortable_keys(part), _sortable_keys(counts))
    return cells[part.places // n_classes] * n_classes + part.places % n_classes


def _sortable_keys(counts: Counts) -> np.ndarray:
    """Each cell's RAM and address, as bytes that are in the cells' order."""
    assert counts.keys is not None and counts.starts is not None
    rams = np.repeat(np.arange(counts.layout.n_partitions), np.diff(counts.starts))
    words = np.ascontiguousarray(np.column_stack([rams, *counts.keys[::-1]]), ">u4")
    return words.view(f"V{4 * words.shape[1]}").ravel()


def _without_empty_keys(counts: Counts) -> Counts:
    if counts.keys is None or counts.starts is None:
        return counts
    n_classes = counts.layout.n_classes
    occupied, cells = np.unique(counts.places // n_classes, return_inverse=True)
    places = cells * n_classes + counts.places % n_classes
    return replace(
        counts, places=places, keys=counts.keys[:, occupied], starts=np.searchsorted(occupied, counts.starts)
    )


def _witnesses(bits: Counts, new_values: np.ndarray, new_rows: np.ndarray) -> np.ndarray:
    """A Bloom filter's rows have a bit in every partition. Where they set no new one, an old one stands for it."""
    layout = bits.layout
    cells, classes = np.divmod(bits.places, layout.n_classes)
    groups = cells // (bits.n_cells // layout.n_partitions) * layout.n_classes + classes
    _, firsts = np.unique(groups, return_index=True)
    has_new_bit = np.isin(groups[firsts], groups[new_values > 0])
    return firsts[~has_new_bit & (new_rows[classes[firsts]] > 0)]
