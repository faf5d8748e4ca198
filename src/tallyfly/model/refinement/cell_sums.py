"""What a row adds to an exact round, and how the sums are read.

Slopes and weights add up to 0 over the classes, so the last class's are not sent.
"""

from typing import NamedTuple

import numpy as np

from tallyfly.encoders.draws import mix
from tallyfly.model.refinement.support import Support
from tallyfly.model.scorers import log_softmax
from tallyfly.sums.round_payload import MOST_NOTE, RoundLayout

SLOPE_UNIT = 2**10
_MOST_LOSS = 16
_LOSS_UNIT = MOST_NOTE // _MOST_LOSS
_SQUARE_UNIT = MOST_NOTE // _MOST_LOSS**2
_HELD_OUT = 5  # one row in so many
_PRIME = 1_048_573  # under MOST_NOTE


class Notes(NamedTuple):
    """Sums over the rows. In an answer they are whole numbers, and the roll call follows them."""

    n_rows: float
    loss: float  # of the rows that give slopes
    curvature: float  # the chance that two draws of a row's class differ
    n_held_out: float
    gain: float  # how far the weights lower the held-out rows' loss
    squared_gain: float

    @classmethod
    def of(cls, notes: np.ndarray) -> "Notes":
        return cls(*(notes[: len(_UNITS)] / _UNITS).tolist())


_UNITS = np.array(Notes(1, _LOSS_UNIT, _LOSS_UNIT, 1, _LOSS_UNIT, _SQUARE_UNIT))


def layout_of(support: Support) -> RoundLayout:
    n_classes = support.plan.n_classes
    return RoundLayout(
        height=len(support.cells),
        width=n_classes - 1,
        largest=SLOPE_UNIT + n_classes,
        n_notes=len(_UNITS) + 2 * n_classes,
    )


def completed(table: np.ndarray) -> np.ndarray:
    """With the last class."""
    return np.column_stack([table, -np.einsum("ij->i", table)])


class Start(NamedTuple):
    """What stays the same of some rows, from round to round."""

    scores: np.ndarray  # the one-file model's
    labels: np.ndarray
    marks: np.ndarray  # the sum of each row's places
    persons: np.ndarray  # the hash of each row's person; 0 if that is not known


def row_sums(start: Start, corrections: np.ndarray, holds_out: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each row's slopes, and the rows' notes. A row's part depends on that row alone."""
    n_rows, n_classes = start.scores.shape
    own = np.arange(n_rows), start.labels
    hashes = mix(start.marks.view(np.uint64))
    sides = np.where(start.persons > 0, mix(start.persons), hashes)  # a person's rows stay together, or else equal rows
    is_held_out = (sides % _HELD_OUT == 0) & holds_out
    log_chances = log_softmax(start.scores + corrections)
    chances = np.exp(log_chances)
    losses = np.minimum(-log_chances[own], _MOST_LOSS)

    dither = (hashes >> 40) / 2**24  # so that small chances are right on average
    slopes = (chances * SLOPE_UNIT + dither[:, None]).astype(np.int32)
    slopes[own] -= slopes.sum(axis=1, dtype=np.int32)
    slopes[is_held_out] = 0

    held_out_labels = start.labels[is_held_out]
    before = -log_softmax(start.scores[is_held_out])[np.arange(len(held_out_labels)), held_out_labels]
    gains = np.minimum(before, _MOST_LOSS) - losses[is_held_out]
    parts = np.ones(n_rows), losses[~is_held_out], 1 - (chances**2).sum(axis=1), np.ones(len(gains)), gains, gains**2
    notes = [np.rint(part * unit).astype(np.int64).sum() for part, unit in zip(parts, _UNITS, strict=True)]
    class_marks = np.zeros(n_classes, np.int64)
    np.add.at(class_marks, start.labels, start.marks % _PRIME)
    return slopes, np.concatenate([notes, np.bincount(start.labels, minlength=n_classes), class_marks])


def roll_call_in(notes: np.ndarray) -> np.ndarray:
    """Each class's rows and a checksum of their cells."""
    class_rows, class_marks = notes[len(_UNITS) :].reshape(2, -1)
    return np.append(class_rows, class_marks % _PRIME)


def roll_call_of(counts: np.ndarray, class_rows: np.ndarray) -> np.ndarray:
    """What the rows behind counts[cell that has one, class] would answer."""
    places = np.arange(1, len(counts) + 1) % _PRIME
    class_marks = [(places * (column.astype(np.int64) % _PRIME) % _PRIME).sum() % _PRIME for column in counts.T]
    return np.append(class_rows, class_marks)
