"""A table's terms, with which each column's effect can be any curve."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple

import numpy as np

from tallyfly.base.records import Within
from tallyfly.encoders.base import Positive
from tallyfly.encoders.terms import LARGEST_TERM, MOST_PAIRED_TERMS, TermBounds, TermCircuit
from tallyfly.errors import require, require_at_most
from tallyfly.kernels.cpu.terms import curve_terms, place_on_curves, score_curves

Knots = tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class CurveTerms:
    """A column has a term for each knot or category, and then one for "missing". In any row they sum to `steps`.

    A number shares its steps between the two knots around it, so weights at the knots join into an unbroken curve.
    """

    kind: Literal["curves"] = "curves"
    steps: Annotated[int, Within(least=1, most=LARGEST_TERM)]
    columns: tuple[Knots | Positive, ...]  # in the features' order: a number's knots, or a number of categories

    def __post_init__(self) -> None:
        require(self.columns, "terms need at least one column")
        require_at_most(self.n_terms, MOST_PAIRED_TERMS, "the number of knots and categories")
        for knots in self.columns:
            if isinstance(knots, tuple):
                rises = all(low / 2 < high / 2 for low, high in pairwise(knots))
                require(knots and rises, "a column's knots must rise")

    @property
    def feature_counts(self) -> list[int]:
        return [1 if isinstance(column, tuple) else column for column in self.columns]

    @property
    def term_counts(self) -> list[int]:
        return [1 + (len(column) if isinstance(column, tuple) else column) for column in self.columns]

    @property
    def n_features(self) -> int:
        return sum(self.feature_counts)

    @property
    def n_terms(self) -> int:
        return sum(self.term_counts)

    @property
    def bounds(self) -> TermBounds:
        n = len(self.columns)
        return TermBounds(lowest=0, highest=self.steps, l1=n * self.steps, square=n * self.steps**2)

    def circuit(self) -> "CurveCircuit":
        return CurveCircuit(self)


class Places(NamedTuple):
    """Some rows' terms, as the two in each column that are not 0. See `place_on_curves`."""

    lowers: np.ndarray  # [column, row]
    uppers: np.ndarray
    steps: int
    n_terms: int

    def terms(self) -> np.ndarray:
        out = np.zeros((self.lowers.shape[1], self.n_terms), np.int8)
        curve_terms(self.lowers, self.uppers, self.steps, out)
        return out

    def add_scores(self, weights: np.ndarray, out: np.ndarray) -> None:
        """out[row, class] += terms @ weights."""
        score_curves(self.lowers, self.uppers, self.steps, weights, out)


class CurveCircuit(TermCircuit):
    def __init__(self, encoder: CurveTerms) -> None:
        self.encoder = encoder
        self.n_terms = encoder.n_terms
        self.first_features = np.cumsum([0, *encoder.feature_counts])
        self.first_terms = np.cumsum([0, *encoder.term_counts])
        self.spans = [slice(start, stop) for start, stop in pairwise(self.first_terms.tolist())]
        self.owners = np.repeat(np.arange(len(self.spans)), encoder.term_counts)  # each term's column
        self.knots = np.full(self.n_terms, np.nan)
        for span, column in zip(self.spans, encoder.columns, strict=True):
            if isinstance(column, tuple):
                self.knots[span.start : span.stop - 1] = column
        self._halved_knots = self.knots / 2
        self._n_categories = [0 if isinstance(column, tuple) else column for column in encoder.columns]

    def terms(self, X: np.ndarray) -> np.ndarray:
        return self.places(X).terms()

    def places(self, X: np.ndarray) -> Places:
        return self._places(X.ravel(), self.first_features[:-1], X.shape[1], False, len(X))

    def reads_columns(self, layout: np.ndarray) -> bool:
        """Whether its columns are those of this `ColumnRows.layout`."""
        return layout[:, 2].tolist() == self._n_categories

    def places_of_columns(self, values: np.ndarray, layout: np.ndarray, span: slice) -> Places:
        """The same places, with no category spread into features."""
        start, stop, _ = span.indices(values.shape[1])
        return self._places(values.ravel(), layout[:, 0] * values.shape[1] + start, 1, True, stop - start)

    def _places(self, values: np.ndarray, starts: np.ndarray, row_step: int, are_coded: bool, n_rows: int) -> Places:
        lowers = np.empty((len(starts), n_rows), np.uint16)
        uppers = np.empty(lowers.shape, np.uint8)
        steps = self.encoder.steps
        place_on_curves(
            values, starts, row_step, are_coded, self.first_terms, self._halved_knots, steps, lowers, uppers
        )
        return Places(lowers, uppers, steps, self.n_terms)

    def by_column(self, by_term: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_term, self.first_terms[:-1], axis=-1)

    def by_feature(self, by_term: np.ndarray) -> np.ndarray:
        counts = self.encoder.feature_counts
        return np.repeat(self.by_column(by_term) / counts, counts, axis=-1)
