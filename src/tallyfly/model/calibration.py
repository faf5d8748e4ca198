"""A correction of a classifier's scores, fitted on rows that it did not learn, and its decision threshold."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from tallyfly.base.records import Within
from tallyfly.model.scorers import Scorer
from tallyfly.sharing.contribution import Contribution
from tallyfly.sums.counts import RowCount
from tallyfly.sums.score_bins import LogOdds


def threshold_of(cut: float, positive: int) -> float:
    return float(np.exp(-np.logaddexp(0, -cut if positive else cut)))


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """Scores are scaled by `slope`. The other figures are for two classes, and of the second's log-odds."""

    settings: dict[str, Any]  # the model's, under which alone it holds
    slope: Annotated[float, Within(least=1e-9, most=1e9)] = 1.0
    offset: Annotated[float, Within(least=-1e9, most=1e9)] = 0.0
    cut: LogOdds = 0.0  # the second class is predicted above it, once corrected
    positive: Annotated[int, Within(least=0, most=1)] = 1  # the class whose probability the threshold is stated for
    sensitivity: Annotated[float, Within(above=0, below=1)] | None = None  # that the threshold was chosen for
    rows: RowCount = 0  # that it was fitted on; an estimate, if they were noisy
    scores: tuple[Contribution, ...] = ()  # every score file that it, or one that it builds on, was fitted on
    has_own_rows: bool = False  # whether a table was, too

    @property
    def is_private(self) -> bool:
        return not self.has_own_rows and all(part.is_private for part in self.scores)

    @property
    def threshold(self) -> float:
        """The positive class is predicted above this probability."""
        return threshold_of(self.cut, self.positive)

    def applied_to(self, scorer: Scorer) -> Scorer:
        offsets = scorer.offsets * self.slope
        offsets[-1] += self.offset
        return replace(scorer, sharpness=scorer.sharpness * self.slope, offsets=offsets)
