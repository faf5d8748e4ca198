"""What an honest party's counts must satisfy. A liar who keeps to these cannot be told from the counts."""

import numpy as np

from tallyfly.errors import require
from tallyfly.kernels.cpu.bitmaps import first_impossible, partition_totals
from tallyfly.sums.counts import Counts, Layout
from tallyfly.sums.privacy import Noise

FALSE_ALARM = 1e-10  # the most chance that an honest noisy share is refused


def require_possible(counts: Counts) -> None:
    layout = counts.layout
    if counts.keys is None or counts.starts is None:
        ends = np.arange(1, layout.n_partitions + 1) * (counts.n_cells // layout.n_partitions)
    else:
        ends, rams = counts.starts[1:], np.repeat(np.arange(layout.n_partitions), np.diff(counts.starts))
        require(_strictly_sorted([rams, *counts.keys[::-1]]), "its keys are repeated or out of order")
        require(int(counts.keys[-1].max(initial=0)) >> (layout.key_bits - 1) % 32 <= 1, "an address is too long")
    most = np.minimum(counts.class_rows, 1) if layout.one_bit else counts.class_rows
    expected = counts.class_rows * float(layout.cells_each)
    low = (most if layout.one_bit else expected * (1 - 1e-15)) * (not layout.skips_zero and not layout.by_class)
    low = np.append(low, low.any()).astype(np.float64)  # the last entry says whether a partition may not be empty
    faulty = first_impossible(counts.places, counts.values, ends * layout.n_classes, most, low, expected * (1 + 1e-15))
    require(faulty < 0, "its counts do not agree with its number of rows")


def _strictly_sorted(columns: list[np.ndarray]) -> bool:
    rising = np.zeros(max(len(columns[0]) - 1, 0), bool)
    for column in reversed(columns):
        rising = np.where(column[1:] == column[:-1], rising, column[1:] > column[:-1])
    return bool(rising.all())


def require_within_noise(table: np.ndarray, layout: Layout, noise: Noise) -> None:
    """All of these follow if each entry's noise, and each partition's sum of it for each class, is within bounds."""
    by_partition = table.reshape(layout.n_partitions, -1, layout.n_classes)
    sums, peaks = partition_totals(by_partition)
    one = noise.bound(1, FALSE_ALARM / 2 / table.size)
    many = noise.bound(by_partition.shape[1], FALSE_ALARM / 2 / sums.size) + 1e-12 * np.abs(sums).max()
    beyond = ", by more than its noise explains"
    require(table.min() >= -one and sums.min() >= -many, "it has negative counts" + beyond)
    require((peaks <= (sums + many) / layout.cells_each + one).all(), "a count exceeds its class's rows" + beyond)
    if not layout.skips_zero and not layout.by_class:
        require(np.ptp(sums, axis=0).max() <= 2 * many, "its RAMs disagree about the number of rows" + beyond)
