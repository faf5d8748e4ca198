"""The terms of embeddings and of other wide rows: the values themselves."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from tallyfly.base import limits
from tallyfly.base.records import Within
from tallyfly.encoders.base import Positive
from tallyfly.encoders.terms import LARGEST_TERM, TermBounds, TermCircuit
from tallyfly.errors import require, require_at_most
from tallyfly.kernels.cpu.terms import scale_to_length, value_terms


@dataclass(frozen=True, kw_only=True)
class ValueTerms:
    """A feature's term is (value − centre) × gain, rounded and kept within ±127. A missing value's is 0."""

    kind: Literal["values"] = "values"
    n_features: Positive
    centres: tuple[float, ...]  # for each feature, or once for all
    gains: tuple[float, ...]
    length: Annotated[int, Within(least=1, most=2**20)] | None = None  # rows are scaled to it, which bounds the noise
    paired: bool = True  # if not, the moments keep each term's square and no other product

    def __post_init__(self) -> None:
        require_at_most(self.n_features, limits.MAX_FEATURES, "the number of features")
        sizes = {len(self.centres), len(self.gains)}
        require(sizes <= {1, self.n_features}, "each feature must have a centre and a gain")

    @property
    def n_terms(self) -> int:
        return self.n_features

    @property
    def bounds(self) -> TermBounds:
        square = self.length**2 if self.length else self.n_terms * LARGEST_TERM**2
        l1 = math.isqrt(square * self.n_terms)
        return TermBounds(lowest=-LARGEST_TERM, highest=LARGEST_TERM, l1=l1, square=square)

    def circuit(self) -> "ValueCircuit":
        return ValueCircuit(self)


class ValueCircuit(TermCircuit):
    def __init__(self, encoder: ValueTerms) -> None:
        self.encoder = encoder
        self.n_terms = encoder.n_terms
        self.centres = np.full(self.n_terms, encoder.centres, np.float64)
        self.gains = np.full(self.n_terms, encoder.gains, np.float64)

    def terms(self, X: np.ndarray) -> np.ndarray:
        out = np.empty(X.shape, np.int8)
        value_terms(X, self.centres, self.gains, LARGEST_TERM, out)
        if self.encoder.length:
            scale_to_length(out, self.encoder.length, LARGEST_TERM)
        return out

    def by_feature(self, by_term: np.ndarray) -> np.ndarray:
        return by_term
