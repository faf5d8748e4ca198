"""A classifier's correction and threshold, from how it did on rows that it did not learn."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy  # its parts are slow to import, and so load when first used

from tallyfly.base.matching import listed
from tallyfly.errors import InvalidValueError, TallyflyWarning, require
from tallyfly.judging import measures
from tallyfly.judging.line import fitted_line
from tallyfly.judging.outcomes import Outcomes
from tallyfly.judging.pool import pooled
from tallyfly.judging.ranking import Ranking
from tallyfly.judging.results import FEWEST_ROWS, sure_rows
from tallyfly.model.calibration import Calibration
from tallyfly.model.classifier import Classifier
from tallyfly.plans.parameters import checked
from tallyfly.sharing.contribution import Contribution, party_key
from tallyfly.sharing.sealing.opening import SentSource

_PULL = 4.0  # before any row, the slope is 1 and the offset 0, each give or take a half


@dataclass(frozen=True)
class Wish:
    """The decision threshold that is wanted."""

    positive: int
    threshold: float | None = None
    sensitivity: float | None = None

    @classmethod
    def checked(cls, model: Classifier, positive: Any, threshold: Any, sensitivity: Any) -> "Wish":
        threshold = checked("threshold", threshold)
        sensitivity = checked("sensitivity", sensitivity)
        require(threshold is None or sensitivity is None, "give one of `threshold=` and `sensitivity=`")
        n_classes = model.plan.n_classes
        require(n_classes > 1, "this model has one class, so there is nothing to calibrate")
        require(
            n_classes == 2 or (threshold is None and sensitivity is None),
            f"`threshold=` and `sensitivity=` are for two classes, and this model has {n_classes:,}",
        )
        return cls(min(model.positive_class(positive), 1), threshold, sensitivity)

    def on(self, calibration: Calibration, ranking: Ranking | None) -> Calibration:
        """`ranking` is the second class's, once corrected."""
        cut = 0.0 if self.threshold is None else float(scipy.special.logit(self.threshold))
        if self.sensitivity is not None:
            if ranking is None:
                raise InvalidValueError("`sensitivity=` needs score files, or rows with labels")
            cut = _cut_for(ranking if self.positive else ranking.mirrored(), self.sensitivity)
        cut = cut if self.positive else 0.0 - cut
        return replace(calibration, cut=cut, positive=self.positive, sensitivity=self.sensitivity)


def with_threshold(model: Classifier, wish: Wish) -> Classifier:
    """Its probabilities stay as they are."""
    calibration = wish.on(model.calibration or Calibration(settings=model.saved_settings), None)
    require(wish.threshold is not None, "give score files or rows with labels, or else a `threshold=`")
    return model.with_calibration(calibration)


def calibrated_by_files(model: Classifier, sources: Iterable[SentSource], wish: Wish) -> Classifier:
    pool = pooled(model, sources)
    learned_from = {party_key(part.party) for part in model.contributions}
    if doubtful := [party for party in pool.not_held_out if party_key(party) in learned_from]:
        message = (
            f"{listed(doubtful)} scored with no `holdout=`; if those are rows that the model learned, this correction "
            "is wrong"
        )
        warnings.warn(message, TallyflyWarning, stacklevel=2)
    scored = model.with_calibration(None) if pool.is_before_calibration else model
    return calibrated(scored, pool.whole, wish, pool.contributions)


def calibrated(model: Classifier, outcomes: Outcomes, wish: Wish, scores: tuple[Contribution, ...] = ()) -> Classifier:
    """A copy, corrected on top of any correction that gave these outcomes. With no `scores`, they are a table's."""
    ranking = outcomes.contest or outcomes.rankings[1]
    require(
        sure_rows(ranking) >= FEWEST_ROWS,
        f"there are too few rows to calibrate on: it takes {FEWEST_ROWS} of each class, beyond any noise",
    )
    line = fitted_line(ranking, _PULL)
    if line is None or line.slope.value < 1e-6:
        raise InvalidValueError("the model's scores do not rise with these outcomes, so no correction fits them")
    slope = line.slope.value
    offset = 0.0 if outcomes.contest else line.offset.value
    earlier = model.calibration or Calibration(settings=model.saved_settings)
    calibration = replace(
        earlier,
        slope=earlier.slope * slope,
        offset=earlier.offset * slope + offset,
        rows=max(round(outcomes.confusion.sum()), 0),
        scores=earlier.scores + scores,
        has_own_rows=earlier.has_own_rows or not scores,
    )
    return model.with_calibration(wish.on(calibration, ranking.corrected(slope, offset)))


def _cut_for(ranking: Ranking, sensitivity: float) -> float:
    """The highest that leaves this part of the class's rows above it, halfway between two places."""
    _, caught = measures.roc_curve(ranking)
    lowest_kept = len(ranking.log_odds) - int(np.argmax(caught >= sensitivity - 1e-12))
    if lowest_kept == 0 and ranking.spread is not None:
        raise InvalidValueError(f"noisy scores cannot place a threshold as low as `sensitivity={sensitivity}` needs")
    places = np.append(ranking.log_odds[0] - 1, ranking.log_odds)
    return float(np.clip(places[lowest_kept : lowest_kept + 2].mean(), -1e3, 1e3))
