"""From a row's counts to votes, and from votes to scores. A readout can be changed with no refit."""

from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from tallyfly.kernels.cells import BAYES, BLEACH, CLASS_LANES, DECAY
from tallyfly.limits import MAX_ROWS

Kind = Literal["decay", "bleach", "bayes"]
_NEGLIGIBLE = 2.0**-60


class Rule(NamedTuple):
    """A readout as the kernels take it; see `sum_votes`."""

    kind: int
    terms: np.ndarray
    most: int
    rising: bool = False
    fall_back: bool = True  # see `break_ties`; raw votes do not, as published


class Readout(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """With c the count of a row's cell for a class, the class's vote from that cell is:

    decay: 1 - decay^c. bleach: 1 if c ≥ bleach, else 0. bayes: log(1 + c / (smoothing × the class's rows)).
    """

    kind: Kind
    decay: Annotated[float, Meta(ge=0, lt=1)] = 0.5
    decay_rows: Annotated[int, Meta(ge=1, le=MAX_ROWS)] | None = None  # see `decay_at`
    bleach: Annotated[int, Meta(ge=1, le=MAX_ROWS)] | Literal["rising"] = "rising"
    smoothing: Annotated[float, Meta(ge=1e-15, le=1e6)] = 1e-4
    sharpness: Annotated[float, Meta(gt=0, le=1e12)] = 1.0  # log-odds for each vote
    prior_weight: Annotated[float, Meta(ge=-10, le=10)] = 0.0  # how much the classes' sizes count by default

    def decay_at(self, n_rows: int | np.ndarray) -> np.ndarray:
        """A decay chosen for `decay_rows` rows is slowed for more, so that twice the counts give the same votes."""
        return np.power(self.decay, self.decay_rows / np.maximum(n_rows, 1) if self.decay_rows else 1.0)

    def rule(self, class_rows: np.ndarray, most: int) -> Rule:
        """No count is read as more than `most`."""
        if self.kind == "bayes":
            gains = np.zeros(len(class_rows) + CLASS_LANES)
            gains[: len(class_rows)] = 1 / (self.smoothing * np.maximum(class_rows, 1))
            return Rule(BAYES, gains, most)
        if self.kind == "bleach":
            level = 1 if self.bleach == "rising" else self.bleach
            if level > most:  # it may not fit the counts' type, and no count reaches it
                level, most = 1, 0
            return Rule(BLEACH, np.array([level], np.float64), most, self.bleach == "rising")
        powers = [float(self.decay_at(class_rows.sum()))]
        while 2 ** len(powers) <= most and powers[-1] > _NEGLIGIBLE:
            powers.append(powers[-1] ** 2)
        return Rule(DECAY, np.array(powers), min(most, 2 ** len(powers) - 1))

    def log_prior(self, class_rows: np.ndarray, prior: np.ndarray | None) -> np.ndarray:
        """What is added to each class's score. A class with no rows is ruled out, but stays finite."""
        weights, power = (class_rows, self.prior_weight) if prior is None else (prior, 1.0)
        possible = (class_rows > 0) & (weights > 0)
        logs = np.log(np.where(possible, weights, 1) / max(weights.max(), 1e-300))
        return np.where(possible, power * logs, -1e30)

    def scores(self, votes: np.ndarray, log_prior: np.ndarray) -> np.ndarray:
        """Log-probabilities, up to a constant in each row."""
        return votes * self.sharpness + log_prior


def chosen_readouts(
    suggested: tuple[Readout, ...], kind: str, decay: float | str, bleach: int | str
) -> tuple[Readout, ...]:
    """The suggested readouts with the caller's choices in place of "auto", and the one to use first.

    Setting `bleach` or `decay` alone chooses that kind.
    """
    changes: dict[str, dict[str, object]] = {}
    if decay != "auto":
        changes["decay"] = {"decay": decay, "decay_rows": None}
    if bleach != "auto":
        changes["bleach"] = {"bleach": bleach}
    first = kind if kind != "auto" else next(reversed(changes), suggested[0].kind)
    readouts = (msgspec.structs.replace(readout, **changes.get(readout.kind, {})) for readout in suggested)
    return tuple(sorted(readouts, key=lambda readout: readout.kind != first))
