"""Moments: each class's rows and sum of terms and, over all rows, the sum of each product of two terms."""

import copy
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np

from tallyfly.base import limits
from tallyfly.base.records import Within
from tallyfly.encoders.terms import MOST_PAIRED_TERMS, TermBounds
from tallyfly.errors import require, require_at_most
from tallyfly.kernels.cpu.products import add_small_moments
from tallyfly.kernels.cpu.terms import add_sums_and_squares
from tallyfly.sums.privacy import Noise
from tallyfly.sums.vectors import digest_of_arrays

MOST_ROWS = limits.MAX_NOISY_COUNT // 2**14  # so that products of two terms fit in a file
_MOST_SUMS = 2**28  # classes × terms


@dataclass(frozen=True, kw_only=True)
class MomentLayout:
    """What two sets of moments must have in common to be added, and enough to check them without the plan."""

    n_classes: Annotated[int, Within(least=1, most=limits.MAX_CLASSES)]
    n_terms: Annotated[int, Within(least=1, most=limits.MAX_FEATURES)]
    bounds: TermBounds
    paired: bool = True  # unless the terms are too many

    def __post_init__(self) -> None:
        require_at_most(self.n_classes * self.n_terms, _MOST_SUMS, "classes × terms")

    @property
    def is_paired(self) -> bool:
        """Whether the products are those of every pair of terms, and not only each term's square."""
        return self.paired and self.n_terms <= MOST_PAIRED_TERMS

    @property
    def sizes(self) -> dict[str, int]:
        """The entries in each of `Moments.arrays`."""
        n_products = self.n_terms * (self.n_terms + 1) // 2 if self.is_paired else self.n_terms
        return {"class_rows": self.n_classes, "sums": self.n_classes * self.n_terms, "products": n_products}


class MomentNoise(NamedTuple):
    """The noise in each entry of the three arrays."""

    class_rows: Noise = Noise()
    sums: Noise = Noise()
    products: Noise = Noise()

    def plus(self, other: "MomentNoise") -> "MomentNoise":
        return MomentNoise(*(mine.plus(theirs) for mine, theirs in zip(self, other, strict=True)))


class Moments:
    """Whole numbers, so that any split of the rows adds up to the same. No term passes 127, so int64 cannot wrap."""

    def __init__(self, layout: MomentLayout) -> None:
        n_terms = layout.n_terms
        limits.require_memory(8 * layout.n_classes * n_terms, "the moments", "use fewer features or classes")
        self.layout = layout
        self.noise = MomentNoise()
        self.class_rows = np.zeros(layout.n_classes, np.int64)
        self.sums = np.zeros((layout.n_classes, n_terms), np.int64)
        # Of a square, only the diagonal and what is above it count. The kernel writes some entries below.
        self.products = np.zeros((n_terms, n_terms) if layout.is_paired else n_terms, np.int64)

    @classmethod
    def from_arrays(cls, layout: MomentLayout, arrays: dict[str, np.ndarray], noise: MomentNoise) -> "Moments":
        moments = cls(layout)
        moments.noise = noise
        moments.class_rows[:] = arrays["class_rows"]
        moments.sums[:] = arrays["sums"].reshape(moments.sums.shape)
        moments.products[moments._kept] = arrays["products"]
        return moments

    def arrays(self) -> dict[str, np.ndarray]:
        """Flat, with each product once: the form in which moments are packed, compared and given noise."""
        return {"class_rows": self.class_rows, "sums": self.sums.ravel(), "products": self.products[self._kept]}

    @property
    def _upper(self) -> np.ndarray:
        return ~np.tri(self.layout.n_terms, k=-1, dtype=bool)

    @property
    def _kept(self) -> np.ndarray | slice:
        return self._upper if self.layout.is_paired else slice(None)

    @property
    def n_rows(self) -> int:
        """An estimate, if there is noise."""
        return min(max(sum(self.class_rows.tolist()), 0), limits.MAX_ROWS)

    @property
    def is_noisy(self) -> bool:
        return not all(noise.is_negligible for noise in self.noise)

    @property
    def squares(self) -> np.ndarray:
        return self.products.diagonal() if self.layout.is_paired else self.products

    def product_matrix(self) -> np.ndarray:
        """float64[term, term], symmetric. The layout must be paired."""
        return np.where(self._upper, self.products, self.products.T).astype(np.float64)

    def count(self, terms: np.ndarray, labels: np.ndarray) -> Self:
        """Adds a block of rows, in place."""
        if not self.products.flags.writeable or not self.sums.flags.writeable:  # as after joblib maps a pickle
            self.__dict__ = copy.deepcopy(self.__dict__)
        add = add_small_moments if self.layout.is_paired else add_sums_and_squares
        add(terms, labels, self.sums, self.products)
        self.class_rows = self.class_rows + np.bincount(labels, minlength=self.layout.n_classes)
        return self

    def plus(self, other: "Moments", step: int = 1) -> "Moments":
        """The sum or, with step -1, the difference. Neither of the two is changed."""
        combine = np.add if step > 0 else np.subtract
        total = copy.copy(self)
        total.noise = self.noise.plus(other.noise)
        total.class_rows = combine(self.class_rows, other.class_rows)
        n_rows = np.abs(total.class_rows).sum(dtype=np.float64)
        require(n_rows <= MOST_ROWS, f"moments hold at most {MOST_ROWS:,} rows")
        total.sums = combine(self.sums, other.sums)
        total.products = combine(self.products, other.products)
        if total.is_noisy:  # which the rows do not bound
            largest = max(np.abs(total.sums).max(), np.abs(total.products).max())
            require(largest < limits.MAX_NOISY_COUNT, "the noisy moments would be too large to hold")
        return total

    def digest(self) -> str:
        return digest_of_arrays(self.arrays().values())
