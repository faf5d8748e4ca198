"""How a column's values fall among the classes: enough to tell which columns matter, the same for any split."""

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tallyfly.tables.columns.histogram import Histogram

MOST_BUCKETS = 64


class RowLabels(NamedTuple):
    names: tuple[str, ...]  # sorted
    numbers: np.ndarray  # each row's place among them


def text_key(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:8], "little")


@dataclass(frozen=True)
class ByClass:
    """Rows by key and label. A key is a histogram's, less `shift` bits, or else a text's."""

    keys: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))  # ascending
    labels: tuple[str, ...] = ()  # sorted
    counts: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.int64))
    shift: int = 0

    @classmethod
    def of_values(cls, values: np.ndarray, labels: RowLabels, seen: Histogram) -> "ByClass":
        """A value for each row, or NaN. `seen` includes them."""
        is_missing = np.isnan(values)
        present = ~is_missing if is_missing.any() else slice(None)
        coarse = Histogram(MOST_BUCKETS) + seen
        places = coarse.places_of(values[present])
        return cls(coarse.keys, labels.names, _count(places, len(coarse.keys), labels, present), coarse.shift)

    @classmethod
    def of_texts(cls, texts: dict[int, str], positions: np.ndarray, labels: RowLabels) -> "ByClass":
        """Of the rows whose position is among those of `texts`."""
        keys, places = np.unique(np.array([text_key(text) for text in texts.values()], np.uint64), return_inverse=True)
        place_of = np.full(positions.max(initial=0) + 1, -1)
        place_of[list(texts)] = places
        present = place_of[positions] >= 0
        return cls(keys, labels.names, _count(place_of[positions[present]], len(keys), labels, present))

    def __add__(self, other: "ByClass") -> "ByClass":
        if not len(other.keys):
            return self
        shift = max(self.shift, other.shift)
        keys = np.union1d(self.keys >> (shift - self.shift), other.keys >> (shift - other.shift))
        labels = tuple(sorted({*self.labels, *other.labels}))
        return ByClass(keys, labels, self.at(keys, labels, shift) + other.at(keys, labels, shift), shift)

    def as_coarse_as(self, seen: Histogram) -> "ByClass":
        """With the buckets that it would have if all of the values that were `seen` had come at once."""
        shift = max(self.shift, (Histogram(MOST_BUCKETS) + seen).shift)
        keys = np.unique(self.keys >> (shift - self.shift))
        return ByClass(keys, self.labels, self.at(keys, self.labels, shift), shift)

    def at(self, keys: np.ndarray, labels: tuple[str, ...], shift: int) -> np.ndarray:
        """The counts among these keys and labels, which include its own."""
        place_of = {label: place for place, label in enumerate(labels)}
        counts = np.zeros((len(keys), len(labels)), np.int64)
        rows = np.searchsorted(keys, self.keys >> (shift - self.shift))
        columns = np.array([place_of[label] for label in self.labels], np.int64)
        np.add.at(counts, (rows[:, None], columns), self.counts)
        return counts


def _count(places: np.ndarray, n_places: int, labels: RowLabels, present: np.ndarray | slice) -> np.ndarray:
    n_labels = len(labels.names)
    counts = np.bincount(places * n_labels + labels.numbers[present], minlength=n_places * n_labels)
    return counts.reshape(n_places, n_labels)
