"""What an honest party's counts must satisfy. A liar who keeps to these cannot be told from the counts."""

import math

import numpy as np

from tallyfly.errors import require
from tallyfly.kernels.cpu.bitmaps import first_impossible, partition_totals
from tallyfly.sums.counts import Counts
from tallyfly.sums.layout import Layout
from tallyfly.sums.privacy import Noise

FALSE_ALARM = 1e-10  # the most chance that an honest noisy share is refused


def require_possible(counts: Counts) -> None:
    layout = counts.layout
    memory = layout.memory
    if counts.keys is None or counts.starts is None:
        partition_ends = np.arange(1, layout.n_partitions + 1) * (counts.n_cells // layout.n_partitions)
    else:
        _require_sound_keys(counts.keys, counts.starts, layout)
        partition_ends = counts.starts[1:]
    least_sums = memory.least_sums(counts.class_rows)
    may_not_be_empty = float(least_sums.any())
    faulty = first_impossible(
        counts.places,
        counts.values,
        partition_ends * layout.n_classes,
        memory.largest_counts(counts.class_rows),
        np.append(least_sums, may_not_be_empty),
        memory.largest_sums(counts.class_rows),
    )
    require(faulty < 0, "its counts do not agree with its number of rows")


def _require_sound_keys(keys: np.ndarray, starts: np.ndarray, layout: Layout) -> None:
    rams = np.repeat(np.arange(layout.n_partitions), np.diff(starts))
    require(_strictly_sorted([rams, *keys[::-1]]), "its keys are repeated or out of order")
    top_bit = (layout.key_bits - 1) % 32
    require(int(keys[-1].max(initial=0)) >> top_bit <= 1, "an address is too long")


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
    disagreement = np.ptp(sums, axis=0).max()
    require(disagreement <= layout.memory.widest_disagreement(many), "its RAMs disagree about their rows" + beyond)


def chance_of_equal(counts: Counts, n_rows: int) -> float:
    """That another sample of so many rows fills a typical partition as these do, however rows are distributed.

    No distribution makes a multinomial outcome likelier than that of its own frequencies.
    """
    typical = np.sort(counts.values[counts.values > 0])[:: counts.layout.k]
    return chance_of_outcome(typical, n_rows / max(counts.n_rows, 1))


def chance_of_outcome(counts: np.ndarray, scale: float) -> float:
    """Of a multinomial with the outcome's own frequencies."""
    scaled = np.rint(counts * scale)
    sizes, repeats = np.unique(scaled[scaled > 0], return_counts=True)
    total = float((sizes * repeats).sum())
    if not total:
        return 1.0
    log_chance = math.lgamma(total + 1)
    for size, repeat in zip(sizes.tolist(), repeats.tolist(), strict=True):
        log_chance += repeat * (size * math.log(size / total) - math.lgamma(size + 1))
    return math.exp(min(log_chance, 0))
