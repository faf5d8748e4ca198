"""Rows of one class, and the rest, counted by the log-odds that the model gave to that class."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy  # its parts are slow to import, and so load when first used

from tallyfly.judging.estimate import Estimate

SUREST = 36.0  # log-odds past which a probability rounds to 1


@dataclass(frozen=True)
class Ranking:
    """Counts are [is of the class, bin]. A bin is one place, unless `spread` divides it among several."""

    log_odds: np.ndarray  # of each place, rising
    binned: np.ndarray
    noise: float = 0.0  # the variance in each count
    spread: np.ndarray | None = None  # [bin, place]; the first and last places then stand for all beyond them

    @cached_property
    def counts(self) -> np.ndarray:
        """[is of the class, place]. With noise, some are negative."""
        return self.binned.astype(float) if self.spread is None else self.binned @ self.spread

    @cached_property
    def risks(self) -> np.ndarray:
        return scipy.special.expit(self.log_odds)

    @property
    def n_rows(self) -> float:
        return float(self.binned.sum())

    @property
    def class_rows(self) -> tuple[float, float]:
        """The rest, and the class's own."""
        return float(self.binned[0].sum()), float(self.binned[1].sum())

    @property
    def doubt_in_class_rows(self) -> float:
        """The standard deviation of the noise in each."""
        return (self.noise * self.binned.shape[1]) ** 0.5

    def by_bin(self, gradient: np.ndarray) -> np.ndarray:
        return gradient if self.spread is None else gradient @ self.spread.T

    def estimate(self, value: float, gradient: np.ndarray) -> Estimate:
        """By the delta method. `gradient` is how far one more row would move the value, in the shape of `counts`."""
        squares = self.by_bin(gradient) ** 2
        return Estimate(float(value), float((self.binned * squares).sum()), self.noise * float(squares.sum()))

    def ratio(self, above: np.ndarray | float, below: np.ndarray | float) -> Estimate:
        """Of two weighed sums of the counts."""
        whole = (self.counts * below).sum()
        value = (self.counts * above).sum() / whole
        return self.estimate(value, np.broadcast_to((above - value * below) / whole, self.counts.shape))

    def mirrored(self) -> "Ranking":
        """That of the other of two classes."""
        spread = None if self.spread is None else self.spread[::-1, ::-1]
        return Ranking(-self.log_odds[::-1], self.binned[::-1, ::-1], self.noise, spread)

    def corrected(self, slope: float, offset: float) -> "Ranking":
        return replace(self, log_odds=self.log_odds * slope + offset)

    def divided_by(self, divisor: float) -> "Ranking":
        return replace(self, binned=self.binned / divisor, noise=self.noise / divisor**2)

    def folded(self) -> "Ranking":
        """That of whichever side the model favoured. Its bins must lie alike on both sides of 0."""
        if self.spread is None:
            is_against = self.log_odds <= 0
            order = np.argsort(np.abs(self.log_odds), kind="stable")
            binned = np.where(is_against, self.binned[::-1], self.binned)
            return Ranking(np.abs(self.log_odds)[order], binned[:, order], self.noise)
        first_place = len(self.log_odds) // 2
        binned = self.binned + self.binned[::-1, ::-1]
        return Ranking(self.log_odds[first_place:], binned, self.noise, self.spread[:, first_place:])
