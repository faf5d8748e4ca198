"""Measures every party against the rest, and finds who stands out beyond how far the rest differ among themselves."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tallyfly.base import threads
from tallyfly.sharing.audit.gauges import Comparison, Estimate, Gauge
from tallyfly.sharing.audit.profiles import Profiles, Shelf

LEAST_DISTANCE = 0.2  # Cohen's "small": less is not worth a word, however sure
_TIMES_USUAL = 3  # how many times further out than the rest a party must be
_USUAL = 0.75  # the quantile of the rest that is taken as usual
_SUSPECTS = 5  # at most one party in so many is kept out of the others
_MOST_PEERS = 256  # enough to tell what is usual


class Measures(NamedTuple):
    """For each party. Both are 0 where it is like the others."""

    columns: Estimate  # [party, column]
    labels: Estimate  # [party]: 1 less its agreement

    @classmethod
    def of(cls, gauge: Gauge, both: Comparison) -> "Measures":
        by_class = gauge.distances(both.seen, both.expected)
        overall = gauge.distances(both.seen, both.whatever_the_class)  # so that wrong labels are not laid to a column
        distances = np.minimum(by_class.value, overall.value)
        distances = np.maximum(distances, gauge.in_correlations(both)) * both.has_rows[:, None]
        agreement = gauge.agreement(both)
        errors = np.maximum(by_class.error, overall.error)
        return cls(Estimate(distances, errors), Estimate(1 - agreement.value, agreement.error))

    def worst(self) -> np.ndarray:
        return np.maximum(self.columns.least().max(axis=1), self.labels.least())


class Outlier(NamedTuple):
    at: int
    both: Comparison  # of it alone
    measures: Measures
    columns: list[int]  # in which it stands out, the furthest first
    has_odd_labels: bool
    n_witnesses: int  # the parties that it is compared with, if they agree on what tells the classes apart; else 0


class Panel:
    """No party has more weight among the others than the median one, so that a flood cannot make them all look odd."""

    def __init__(self, gauge: Gauge, shelf: Shelf, keys: Sequence[Hashable], n_rows: np.ndarray) -> None:
        self._gauge = gauge
        self._shelf = shelf
        self._keys = keys
        n_rows = np.maximum(n_rows, 1)
        self._full_weights = np.minimum(np.median(n_rows) / n_rows, 1)
        self._set_aside(np.arange(0))

    def outliers(self) -> Iterator[Outlier]:
        everyone = np.arange(len(self._keys))
        worst = np.concatenate([each.worst() for each in self._measured(everyone)])
        candidates = everyone[worst > LEAST_DISTANCE]
        if not len(candidates):
            return
        candidates = candidates[np.argsort(-worst[candidates], kind="stable")]
        n_suspects = len(everyone) // _SUSPECTS
        if n_suspects > 1 or len(everyone) == 2:
            self._set_aside(candidates[: max(n_suspects, 1)])
        else:  # among so few, one bad party can make an honest one look worse than itself
            self._set_aside(min(candidates[:, None], key=self._discord_without))
        peers = everyone[self._weights > 0]
        peers = peers[:: -(-len(peers) // _MOST_PEERS)]
        columns, labels = zip(*self._measured(peers), strict=True)
        usual_labels = _joined(labels)
        column_limits = _limits(_joined(columns))
        label_limit = _limits(usual_labels)[0]
        n_witnesses = len(peers) if _is_surely_small(usual_labels) else 0
        for span in threads.spans(len(candidates), self._shelf.n_at_once):
            measures = Measures.of(self._gauge, self._compared(candidates[span]))
            excess = measures.columns.least() - column_limits
            has_odd_labels = measures.labels.least() > label_limit
            for i in np.flatnonzero(has_odd_labels | (excess > 0).any(axis=1)):
                both = self._compared(candidates[span][[i]])
                odd = [int(column) for column in np.argsort(-excess[i], kind="stable") if excess[i, column] > 0]
                own = Measures.of(self._gauge, both)
                yield Outlier(int(candidates[span][i]), both, own, odd, bool(has_odd_labels[i]), n_witnesses)

    def _discord_without(self, suspects: np.ndarray) -> float:
        self._set_aside(suspects)
        discord = 0.0
        for columns, labels in self._measured(np.flatnonzero(self._weights)):
            discord += np.maximum(columns.least().max(axis=1), 0).sum() + np.clip(labels.least(1), 0, 2).sum()
        return discord

    def _set_aside(self, suspects: np.ndarray) -> None:
        self._weights = self._full_weights.copy()
        self._weights[suspects] = 0
        self._total = self._weighted_total(np.flatnonzero(self._weights))

    def _weighted(self, own: Profiles, parties: np.ndarray) -> Profiles:
        weights = self._weights[parties, None]
        return Profiles(
            own.rows * weights,
            own.sums * weights[:, :, None],
            own.squares * weights,
            own.products * weights[:, :, None],
            own.sampling * weights**2,
            own.noise * weights**2,
        )

    def _weighted_total(self, parties: np.ndarray) -> list[np.ndarray]:
        total = [np.zeros(())] * len(Profiles._fields)
        for some in self._in_turn(parties):
            weighted = self._weighted(self._profiles(some), some)
            total = [so_far + part.sum(axis=0) for so_far, part in zip(total, weighted, strict=True)]
        return total

    def _in_turn(self, parties: np.ndarray) -> Iterator[np.ndarray]:
        return (parties[span] for span in threads.spans(len(parties), self._shelf.n_at_once))

    def _profiles(self, parties: np.ndarray) -> Profiles:
        return self._shelf.get([self._keys[at] for at in parties])

    def _compared(self, parties: np.ndarray) -> Comparison:
        own = self._profiles(parties)
        rest = Profiles(*(whole - part for whole, part in zip(self._total, self._weighted(own, parties), strict=True)))
        return Comparison(own, rest._replace(sampling=np.abs(rest.sampling), noise=np.abs(rest.noise)))  # for rounding

    def _measured(self, parties: np.ndarray) -> Iterator[Measures]:
        return (Measures.of(self._gauge, self._compared(some)) for some in self._in_turn(parties))


def _joined(estimates: Sequence[Estimate]) -> Estimate:
    return Estimate(*map(np.concatenate, zip(*estimates, strict=True)))


def _limits(peers: Estimate) -> np.ndarray:
    """For each measure, the distance past which a party stands out. What chance would give the peers is taken off.

    Where each peer is far out in some measure of its own, that too is usual.
    """
    beyond_chance = np.maximum(peers.value - 2 * peers.error, 0).reshape(len(peers.value), -1)
    usual = np.quantile(beyond_chance, _USUAL, axis=0, method="higher")
    usual_worst = np.quantile(beyond_chance.max(axis=1), _USUAL, method="higher")
    return LEAST_DISTANCE + _TIMES_USUAL * np.maximum(usual, usual_worst / 2)


def _is_surely_small(disagreements: Estimate) -> bool:
    """Whether the peers' pooled agreement is surely above 0."""
    precisions = 1 / np.maximum(disagreements.error, 1e-3) ** 2
    if not precisions.any():
        return False
    pooled = Estimate(np.average(disagreements.value, weights=precisions), precisions.sum() ** -0.5)
    return bool(pooled.most() < 1)
