"""What a plan fixes of its additive part."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from tallyfly.base import records
from tallyfly.base.records import Within
from tallyfly.encoders.curves import CurveTerms
from tallyfly.encoders.sliding import ImageTerms, SignalTerms
from tallyfly.encoders.terms import TermCircuit
from tallyfly.encoders.values import ValueTerms
from tallyfly.sums.moment_payload import BudgetSplit
from tallyfly.sums.moments import MomentLayout

Terms = CurveTerms | ValueTerms | ImageTerms | SignalTerms


@dataclass(frozen=True, kw_only=True)
class Additive:
    split: BudgetSplit
    leaning: Annotated[float, Within(least=0, most=1e6)]  # toward the cells; see `blend.cells_weight`
    terms: Terms

    @cached_property
    def circuit(self) -> TermCircuit:
        return self.terms.circuit()

    def layout(self, n_classes: int) -> MomentLayout:
        terms = self.terms
        paired = not isinstance(terms, ValueTerms) or terms.paired
        return MomentLayout(n_classes=n_classes, n_terms=terms.n_terms, bounds=terms.bounds, paired=paired)

    def __getstate__(self) -> dict[str, Any]:
        return records.fields_of(self)  # not what is derived from them
