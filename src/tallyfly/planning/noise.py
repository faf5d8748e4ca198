"""How the rows that are expected compare with the noise that is planned."""

import math
import warnings
from dataclasses import dataclass

from tallyfly.errors import TallyflyWarning
from tallyfly.plans.drowning import FEWEST_GAUSSIAN_UNITS, FEWEST_LAPLACE_UNITS
from tallyfly.sums.privacy import Privacy, Sensitivity

MOST_ENTRIES = 2**18  # cells × classes: OpenDP draws this much noise in a few seconds
_FAINT = 4.0


@dataclass(frozen=True)
class NoiseLevel:
    privacy: Privacy
    n_parties: int
    class_rows: float
    percent: int = 100  # of the budget

    def signal(self, k: int) -> float:
        """A class's rows, in deviations of a merged count's noise, if each row counts in k cells."""
        sensitivity = Sensitivity.of_ones(k).for_part(self.percent)
        deviation = math.sqrt(self.n_parties) * self.privacy.noise(sensitivity).deviation
        return min(self.class_rows / max(deviation, 1e-100), 1e12)

    def units(self) -> float:
        """Laplace noise grows with k, so few units do best; Gaussian noise only with √k, which more units repay."""
        root = math.sqrt(self.signal(1))
        if self.privacy.delta:
            return max(FEWEST_GAUSSIAN_UNITS, 2.5 * root)
        return max(FEWEST_LAPLACE_UNITS, 0.7 * root)

    def warn_if_faint(self, k: int) -> None:
        if self.signal(k) < _FAINT:
            needed = math.ceil(_FAINT / self.signal(k) * self.class_rows)
            warnings.warn(
                f"the rows are too few for the noise: {self.class_rows:,.0f} for each class among {self.n_parties} "
                f"parties at epsilon={self.privacy.epsilon:g}, where a useful model takes {needed:,} or more; "
                "expect it to be little better than guessing",
                TallyflyWarning,
                stacklevel=7,
            )
