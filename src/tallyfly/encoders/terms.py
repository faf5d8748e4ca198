"""What every encoder of terms has in common. Terms are a row as a few hundred small integers, whose moments add up."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from tallyfly.base.records import Within

LARGEST_TERM = 127  # terms are int8
MOST_PAIRED_TERMS = 2048  # with more, the moments keep each term's square and no other product
Bound = Annotated[int, Within(least=1, most=2**40)]


@dataclass(frozen=True, kw_only=True)
class TermBounds:
    """What holds of the terms of any row at all. The noise of a private share is set from these."""

    lowest: Annotated[int, Within(least=-LARGEST_TERM, most=0)]
    highest: Annotated[int, Within(least=1, most=LARGEST_TERM)]
    l1: Bound  # the most that a row's terms sum to, without their signs
    square: Bound  # the most that their squares sum to

    @property
    def largest(self) -> int:
        return max(self.highest, -self.lowest)


class TermCircuit(ABC):
    """Turns rows into terms, and says which features each term stands for."""

    n_terms: int

    @abstractmethod
    def terms(self, X: np.ndarray) -> np.ndarray:
        """int8[row, term], within the encoder's bounds, for a block of rows with every feature."""

    @abstractmethod
    def by_feature(self, by_term: np.ndarray) -> np.ndarray:
        """Spreads values[..., term] over the features that each term reads: [..., feature], with the same sum."""
