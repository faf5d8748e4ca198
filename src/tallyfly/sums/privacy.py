"""Differential privacy: noise on sums that one row can move only so far.

Neighbouring data sets differ by one person, added or removed, who has at most N rows (1 unless rows are grouped).
So the sums move by at most N times a row's `Sensitivity`. docs/privacy.md has the argument in full.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import numpy as np

from tallyfly.base import limits, threads
from tallyfly.base.packages import needing_packages
from tallyfly.base.records import Within
from tallyfly.errors import require

MOST_EPSILON = 20  # past these, noise protects no one
MOST_DELTA = 1e-3
MAX_NOISE_SCALE = 1e13
_ROUNDING = 1 + 1e-9  # covers OpenDP's outward rounding
_LARGEST_CONVERTED_EPSILON = 100  # OpenDP's conversion from zCDP overflows a little above this
_DRAWS_AT_ONCE = 2**14
Epsilon = Annotated[float, Within(above=0, most=1e300)]
Delta = Annotated[float, Within(least=0, below=1)]
RowsPerPerson = Annotated[int, Within(least=1, most=limits.MAX_ROWS_PER_PERSON)]


class Sensitivity(NamedTuple):
    """The most that one row can move the sums, whatever its values."""

    l1: int
    l2: float

    @classmethod
    def of_ones(cls, k: int) -> "Sensitivity":
        """For a row that adds 1 in at most k places."""
        return cls(k, math.nextafter(math.sqrt(k), math.inf))

    def for_part(self, percent: int) -> "Sensitivity":
        """Raised, so that noise fitted to it spends only this part of ε (Laplace) or of zCDP's rho (Gaussian)."""
        if percent == 100:
            return self
        return Sensitivity(-(-self.l1 * 100 // percent), self.l2 * math.sqrt(100 / percent) * (1 + 1e-15))


class Noise(NamedTuple):
    """The noise in each count, from any number of independent sources."""

    variance: float = 0.0
    laplace_variance: float = 0.0  # the part of `variance` that has heavy tails
    widest_laplace: float = 0.0

    def plus(self, other: "Noise") -> "Noise":
        return Noise(
            self.variance + other.variance,
            self.laplace_variance + other.laplace_variance,
            max(self.widest_laplace, other.widest_laplace),
        )

    def times(self, n_draws: float) -> "Noise":
        return Noise(self.variance * n_draws, self.laplace_variance * n_draws, self.widest_laplace)

    def rescaled(self, before: Sensitivity, after: Sensitivity) -> "Noise":
        """What the same parties add to sums of another sensitivity."""
        for_laplace = after.l1 / before.l1
        laplace = self.laplace_variance * for_laplace**2
        gaussian = max(self.variance - self.laplace_variance, 0) * (after.l2 / before.l2) ** 2
        return Noise(gaussian + laplace, laplace, self.widest_laplace * for_laplace)

    @property
    def deviation(self) -> float:
        return math.sqrt(self.variance)

    @property
    def whole_variance(self) -> float:
        """As drawn: in whole numbers, narrow Laplace noise varies less than `variance`, which is a bound."""
        if not self.widest_laplace:
            return self.variance
        half_step = min(0.5 / self.widest_laplace, 100)
        return self.variance - self.laplace_variance * (1 - min(half_step / math.sinh(half_step), 1) ** 2)

    @property
    def is_negligible(self) -> bool:
        """Whether it is all but certain to be 0. Noise is whole numbers, and this leaves 1 a chance under 1e-20."""
        return self.variance < 0.01 and self.widest_laplace < 0.02

    def bound(self, n_summed: int, chance: float) -> float:
        """The sum of the noise in `n_summed` counts is further than this from 0 with at most this chance.

        Bernstein's bound: a discrete Gaussian is sub-Gaussian, and a discrete Laplace of scale b has a moment
        generating function under exp(2b²t²) for |t| ≤ 1 / (√2 b).
        """
        surprise = math.log(2 / chance)
        spread = n_summed * (self.variance + self.laplace_variance)
        return max(math.sqrt(2 * spread * surprise), 2 * math.sqrt(2) * self.widest_laplace * surprise)


@dataclass(frozen=True)
class Privacy:
    epsilon: Epsilon
    delta: Delta = 0.0
    rows_per_person: RowsPerPerson | None = None  # None: protects a row

    @property
    def protects(self) -> bool:
        return self.epsilon <= MOST_EPSILON and self.delta <= MOST_DELTA

    def scale(self, sensitivity: Sensitivity) -> float:
        """The Laplace scale, or the Gaussian's standard deviation."""
        distance = self._distance(sensitivity)
        if self.delta:
            return distance / math.sqrt(2 * _largest_rho(self.epsilon, self.delta)) * _ROUNDING
        return distance / self.epsilon * _ROUNDING

    def _distance(self, sensitivity: Sensitivity) -> float:
        """Between the sums of neighbouring data sets, in the norm that the noise is fitted to."""
        for_a_row = sensitivity.l2 if self.delta else sensitivity.l1
        return (self.rows_per_person or 1) * for_a_row

    def noise(self, sensitivity: Sensitivity) -> Noise:
        scale = self.scale(sensitivity)
        require(scale <= MAX_NOISE_SCALE, f"epsilon={self.epsilon:g} is too small: nothing but noise would be left")
        return Noise(scale**2) if self.delta else Noise(2 * scale**2, 2 * scale**2, scale)

    def if_replaced(self) -> tuple[float, float]:
        """The (ε, δ) that the same noise gives for one unit replaced: a removal and an addition."""
        if not self.delta:
            return 2 * self.epsilon, 0.0
        rho = 4 * _largest_rho(self.epsilon, self.delta)
        return _epsilon_of(rho, self.delta), self.delta

    def measurement(self, sensitivity: Sensitivity) -> Any:
        """OpenDP's mechanism, once its accounting has confirmed that the scale is enough."""
        with needing_packages("drawing noise", "or seal the share under a plan with keyholders, who draw it"):
            from opendp import combinators, domains, measurements, metrics, mod  # slow to import

        mod.enable_features("contrib")
        self.noise(sensitivity)
        counts = domains.vector_domain(domains.atom_domain(T="i64"))
        distance = self._distance(sensitivity)
        if not self.delta:
            mechanism = measurements.make_laplace(counts, metrics.l1_distance(T="i64"), self.scale(sensitivity))
            spent = mechanism.map(distance)
        else:
            mechanism = measurements.make_gaussian(counts, metrics.l2_distance(T="f64"), self.scale(sensitivity))
            if self.epsilon <= _LARGEST_CONVERTED_EPSILON:
                converted = combinators.make_zCDP_to_approxDP(mechanism)
                spent = combinators.make_fix_delta(converted, self.delta).map(distance)[0]
            else:
                spent = _epsilon_of(mechanism.map(distance), self.delta)
        require(spent <= self.epsilon, f"OpenDP does not confirm epsilon={self.epsilon:g}, delta={self.delta:g}")
        return mechanism

    def release(self, table: np.ndarray, sensitivity: Sensitivity, n_threads: int) -> np.ndarray:
        """The table with noise on every entry, from the system's randomness."""
        mechanism = self.measurement(sensitivity)
        flat = table.ravel()
        noisy = np.empty(len(flat), np.int64)

        def draw(span: slice) -> None:  # the noise is independent, so drawing it in pieces changes nothing
            noisy[span] = mechanism(flat[span].astype(np.int64))

        threads.run(draw, threads.spans(len(flat), _DRAWS_AT_ONCE), n_threads)
        return noisy.reshape(table.shape)


# rho-zCDP gives (α·rho + cost(α), δ)-DP at every Rényi order α > 1 (Canonne, Kamath and Steinke 2020, corollary 13).
_ORDERS = 1 + np.geomspace(1e-2, 1e15, 2000)


def _order_costs(delta: float) -> np.ndarray:
    return np.log1p(-1 / _ORDERS) - (math.log(delta) + np.log(_ORDERS)) / (_ORDERS - 1)


@lru_cache(1024)
def _largest_rho(epsilon: float, delta: float) -> float:
    return max(float(np.max((epsilon - _order_costs(delta)) / _ORDERS)), 1e-300)


def _epsilon_of(rho: float, delta: float) -> float:
    with np.errstate(over="ignore"):
        return max(0.0, float(np.min(_ORDERS * rho + _order_costs(delta))))
