"""A model's sums laid out for other classes. Nothing that a row adds depends on which other classes there are."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tallyfly.base import records
from tallyfly.rows.labels import Label
from tallyfly.sums.counts import Counts
from tallyfly.sums.differences import Learned
from tallyfly.sums.moment_payload import JointSums
from tallyfly.sums.moments import Moments
from tallyfly.sums.privacy import Noise

_ABSENT = -1


def for_classes(sums: Learned, old: Sequence[Label], new: Sequence[Label], seed: object = None) -> Learned:
    """Both lists are sorted. A class that is dropped keeps its part of the products.

    Under noise a new class gets noise too, as if it had been there: every readout allows for the same in each class.
    That noise hides nothing, so it is drawn from `seed`, and all who widen one file get the same.
    """
    if tuple(old) == tuple(new):
        return sums
    move = _Move(old, new, seed)
    if isinstance(sums, Counts):
        return move.counts(sums)
    return JointSums(move.counts(sums.counts), move.moments(sums.moments))


class _Move:
    def __init__(self, old: Sequence[Label], new: Sequence[Label], seed: object) -> None:
        number_of = {label: number for number, label in enumerate(new)}
        self._numbers = np.array([number_of.get(label, _ABSENT) for label in old])
        self._n_classes = len(new)
        self._added = {number_of[label]: label for label in set(new).difference(old)}
        self._seed = seed

    def counts(self, counts: Counts) -> Counts:
        layout = replace(counts.layout, n_classes=self._n_classes)
        if counts.noise:
            table = self._moved(counts.dense().T).T
            for number, label in self._added.items():
                table[:, number] = _balanced_noise(self._draws("cells", label), counts.noise, len(table))
            return Counts.from_noisy(np.ascontiguousarray(table), layout, counts.noise)
        cells, classes = np.divmod(counts.places, counts.layout.n_classes)
        numbers = self._numbers[classes]
        kept = numbers != _ABSENT
        places = cells[kept] * self._n_classes + numbers[kept]
        class_rows = self._moved(counts.class_rows)
        return replace(counts, layout=layout, class_rows=class_rows, places=places, values=counts.values[kept])

    def moments(self, moments: Moments) -> Moments:
        moved = copy.copy(moments)
        moved.layout = replace(moments.layout, n_classes=self._n_classes)
        moved.class_rows = self._moved(moments.class_rows)
        moved.sums = self._moved(moments.sums)
        moved.products = moments.products.copy()
        if moments.is_noisy:
            deviation = moments.noise.sums.whole_variance**0.5
            for number, label in self._added.items():
                moved.sums[number] = np.rint(self._draws("sums", label).normal(0, deviation, moved.layout.n_terms))
        return moved

    def _moved(self, by_class: np.ndarray) -> np.ndarray:
        kept = self._numbers != _ABSENT
        moved = np.zeros((self._n_classes, *by_class.shape[1:]), np.int64)
        moved[self._numbers[kept]] = by_class[kept]
        return moved

    def _draws(self, array: str, label: Label) -> np.random.RandomState:
        """Of NumPy's generators, only this one is the same in every version."""
        digest = bytes.fromhex(records.digest([self._seed, array, label]))
        return np.random.RandomState(np.frombuffer(digest, "<u4"))


def _balanced_noise(draws: np.random.RandomState, noise: Noise, n: int) -> np.ndarray:
    """It sums to 0, so the rows that the counts suggest stay as their parties stated them."""
    half = np.rint(draws.normal(0, (noise.whole_variance / 2) ** 0.5, n))
    return half - draws.permutation(half)
