"""From a row's counts to votes. A readout can be changed with no refit."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from tallyfly.base.limits import MAX_ROWS
from tallyfly.base.records import Within
from tallyfly.kernels.cells import BAYES, BLEACH, CLASS_LANES, DECAY
from tallyfly.sums.count_table import CountTable
from tallyfly.sums.noisy_tally import NoisyTally
from tallyfly.sums.privacy import Noise

Kind = Literal["decay", "bleach", "bayes"]
NOISE_TO_PSEUDO_COUNT = 0.25  # for a class of the mean size
_UNLEVELLED_NOISE_TO_PSEUDO_COUNT = 0.15
NOISE_TO_DECAY = 2.0  # a count of this many deviations of the noise weighs as a clean count of 1
_NOTICEABLE_NOISE = 0.2
_NOTICEABLE_SHARE = 0.01  # of the rows
_NEGLIGIBLE = 2.0**-60


class Rule(NamedTuple):
    """A readout as the kernels take it; see `sum_votes`."""

    kind: int
    terms: np.ndarray
    most: int
    rising: bool = False
    fall_back: bool = True  # see `break_ties`; raw votes do not, as published


@dataclass(frozen=True, kw_only=True)
class Readout:
    """With c the count of a row's cell for a class, the class's vote from that cell is:

    decay: 1 - decay^c. bleach: 1 if c ≥ bleach, else 0. bayes: log(1 + c / (smoothing × the class's rows)).
    """

    kind: Kind
    decay: Annotated[float, Within(least=0, below=1)] = 0.5
    decay_rows: Annotated[int, Within(least=1, most=MAX_ROWS)] | None = None  # see `decay_at`
    bleach: Annotated[int, Within(least=1, most=MAX_ROWS)] | Literal["rising"] = "rising"
    smoothing: Annotated[float, Within(least=1e-15, most=1e6)] = 1e-4
    sharpness: Annotated[float, Within(above=0, most=1e12)] = 1.0  # log-odds for each unit of evidence
    prior_weight: Annotated[float, Within(least=-10, most=10)] = 0.0  # how much the classes' sizes count by default
    fixed: bool = False  # the caller chose this kind, so it is used under noise too; see `readout_for`
    levelled: bool = False  # whether it makes up for a class's size; see voting.py
    most_vote: Annotated[float, Within(above=0, below=1)] | None = None  # a levelled decay slows to keep under this
    most_rows: int | None = None  # a larger tally fades to the plan's next readouts; see `weight_at`
    most_imbalance: float | None = None  # in older plans, the largest ratio of two classes' rows that it suits

    def weight_at(self, n_rows: int) -> float:
        """1 up to `most_rows`, falling to 0 at twice as many."""
        return min(max(2 - n_rows / self.most_rows, 0.0), 1.0) if self.most_rows else 1.0

    def decay_at(self, n_rows: int | np.ndarray, noise: Noise = Noise()) -> np.ndarray:
        """A decay chosen for `decay_rows` rows is slowed for more, and for noise, so that votes stay as they were."""
        if not self.decay_rows:
            return np.array(self.decay)
        loss = (1 - self.decay) * np.minimum(1, self.decay_rows / np.maximum(n_rows, 1))
        return 1 - np.minimum(loss, 1 / max(1, NOISE_TO_DECAY * noise.deviation))

    def pseudo_counts(self, tally: CountTable) -> np.ndarray:
        """Levelled ones are in proportion to the classes, so that they draw a cell toward saying nothing."""
        deviation = tally.noise.deviation
        if self.levelled and isinstance(tally, NoisyTally):
            rows = tally.likely_rows
            return rows * (self.smoothing + NOISE_TO_PSEUDO_COUNT * deviation / rows.mean())
        return self.smoothing * np.maximum(tally.class_rows, 1) + _UNLEVELLED_NOISE_TO_PSEUDO_COUNT * deviation

    def rule(self, tally: CountTable) -> Rule:
        most = tally.most
        if self.kind == "bayes":
            gains = np.zeros(tally.layout.n_classes + CLASS_LANES)
            gains[:-CLASS_LANES] = 1 / self.pseudo_counts(tally)
            return Rule(BAYES, gains, most)
        if self.kind == "bleach":
            above_noise = max(1, round(NOISE_TO_DECAY * tally.noise.deviation))
            level = above_noise if self.bleach == "rising" else self.bleach
            if level > most:  # it may not fit the counts' type, and no count reaches it
                return Rule(BLEACH, np.ones(1), 0, self.bleach == "rising")
            return Rule(BLEACH, np.array([level], np.float64), most, self.bleach == "rising" and level == 1)
        squares = self.squares(tally)
        if squares[0] == 0:  # the same votes, with less work
            return Rule(BLEACH, np.ones(1), most)
        return Rule(DECAY, squares, min(most, 2 ** len(squares) - 1))

    def squares(self, tally: CountTable) -> np.ndarray:
        """decay^1, decay^2, decay^4…, as far as the counts reach or until it is negligible."""
        most = tally.most
        squares = [float(self.decay_at(tally.class_rows.sum(), tally.noise))]
        while 2 ** len(squares) <= most and squares[-1] > _NEGLIGIBLE:
            squares.append(squares[-1] ** 2)
        return np.array(squares)


def prior_offsets(class_rows: np.ndarray, weights: np.ndarray, power: float) -> np.ndarray:
    """A class with no rows or no weight is ruled out, but its score stays finite."""
    possible = (class_rows > 0) & (weights > 0)
    return np.where(possible, power * np.log(np.where(possible, weights, 1) / max(weights.max(), 1e-300)), -1e30)


def is_noisy(tally: CountTable) -> bool:
    """Whether the noise changes more than a rare count."""
    return tally.noise.deviation > _NOTICEABLE_NOISE


def readout_for(readouts: tuple[Readout, ...], tally: CountTable) -> Readout:
    """The first. If it was only suggested, private shares take bayes, since noise leaves no cell empty."""
    first = readouts[0]
    if first.fixed or not (is_noisy(tally) or _is_too_uneven(first, tally.class_rows)):
        return first
    return next(readout for readout in readouts if readout.kind == "bayes")


def _is_too_uneven(readout: Readout, class_rows: np.ndarray) -> bool:
    """For an older plan's readout. A few rows of a new class do not count."""
    if not readout.most_imbalance:
        return False
    too_small = class_rows * readout.most_imbalance < class_rows.max()
    return bool(class_rows[too_small].sum() > _NOTICEABLE_SHARE * class_rows.sum())


def chosen_readouts(
    suggested: tuple[Readout, ...], kind: str, decay: float | str, bleach: int | str
) -> tuple[Readout, ...]:
    """The suggested readouts with the caller's choices in place of "auto", and the one to use first.

    Setting `bleach` or `decay` alone chooses that kind.
    """
    changes: dict[str, dict[str, Any]] = {}
    if decay != "auto":
        changes["decay"] = {"decay": decay, "decay_rows": None}
    if bleach != "auto":
        changes["bleach"] = {"bleach": bleach}
    if not changes and kind == "auto":
        return suggested
    first = kind if kind != "auto" else next(reversed(changes))
    changes.setdefault(first, {})["fixed"] = True
    readouts = (_as_chosen(readout, changes.get(readout.kind, {})) for readout in suggested)
    return tuple(sorted(readouts, key=lambda readout: readout.kind != first))


def _as_chosen(readout: Readout, changes: dict[str, Any]) -> Readout:
    """A decay that the caller asks for is the published one, in which the most votes win."""
    if changes and readout.levelled and readout.kind == "decay":
        readout = replace(readout, levelled=False, most_vote=None, prior_weight=0.0)
    return replace(readout, **changes)
