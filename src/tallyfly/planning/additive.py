"""Settles a plan's additive part: whether there is one, its terms, and how it shares a budget with the cells."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from tallyfly.encoders.curves import CurveTerms
from tallyfly.encoders.sliding import SlidingTerms
from tallyfly.encoders.terms import MOST_PAIRED_TERMS
from tallyfly.errors import InvalidValueError, require
from tallyfly.planning import sliding
from tallyfly.planning.design import USUAL_ROWS
from tallyfly.planning.hints import Hints
from tallyfly.planning.noise import NoiseLevel
from tallyfly.planning.summary import Summary
from tallyfly.planning.terms import MOST_KNOTS, table_terms, value_terms
from tallyfly.plans.additive.record import Additive, Terms
from tallyfly.plans.parameters import seed_from
from tallyfly.plans.settings import READOUT_PARAMETERS, Settings
from tallyfly.sums.moment_payload import BudgetSplit, sensitivities
from tallyfly.sums.privacy import Privacy

_PUBLISHED_RULES = {"mapping", "memory", *READOUT_PARAMETERS}
_MOST_FEATURES = 2**12  # for "auto": wider rows are mostly sparse, and terms are dense
_MOST_GAUSSIAN_TERMS = 720  # OpenDP draws the noise for their products in a few seconds
_MOST_LAPLACE_TERMS = 180  # its noise grows faster with their number
_PRIVATE_KNOTS = 4
_FEWEST_KNOTS = 2
_ROWS_PERCENT = 2
_UNSIZED_CELLS_PERCENT = 30
_LEAST_CELLS_PERCENT = 4
_SUMS_PART_OF_CURVES = 0.75  # of the moments' budget; the products have the rest
_SUMS_PART = 0.6
_SUMS_PART_WITH_LAPLACE = 0.85
_LEAST_CELLS_BYTES = 1000
_FRAMING_BYTES = 600
_CODING_LOSS = 1.05
_LEANING_OF_TWO = 0.5
_MOST_LEANING = 12.0


@dataclass(frozen=True)
class Outlook:
    """What the additive part is planned from."""

    settings: Settings
    summary: Summary
    n_classes: int
    hints: Hints

    @cached_property
    def seed(self) -> int:
        return seed_from(self.settings["random_state"])

    @property
    def n_rows(self) -> int:
        return self.hints.expected_rows or self.summary.n_rows or USUAL_ROWS

    @property
    def privacy(self) -> Privacy | None:
        return Privacy(self.hints.epsilon, self.hints.delta) if self.hints.epsilon else None

    @property
    def is_required(self) -> bool:
        chosen = self.settings.chosen
        return not self.settings.family.has_cells or chosen.get("additive") is True or "signal_shape" in chosen


def plan_additive(outlook: Outlook, for_a_stream: bool) -> Additive | None:
    """A stream gets none unless it asks, since it would have to solve the moments again after every batch."""
    chosen = outlook.settings.chosen
    require(not {"image_shape", "signal_shape"} <= chosen.keys(), "give `image_shape=` or `signal_shape=`, not both")
    if chosen.get("additive") is False:
        require("signal_shape" not in chosen, "only the additive part reads `signal_shape=`; drop `additive=False`")
        return None
    if not outlook.is_required and (for_a_stream or not _is_worthwhile(outlook)):
        return None
    for terms in _terms_from_finest(outlook):
        additive = Additive(terms=terms, split=_split(outlook, terms), leaning=_leaning(outlook, terms))
        if _fits(outlook, additive):
            _warn_if_faint(outlook, additive)
            return additive
    if not outlook.is_required:
        return None
    raise InvalidValueError(
        f"no moments fit in `max_share_bytes={outlook.hints.max_share_bytes:,}`; allow more, or use cells alone"
    )


def _is_worthwhile(outlook: Outlook) -> bool:
    chosen = outlook.settings.chosen
    if not outlook.settings.family.classifies or _PUBLISHED_RULES & chosen.keys():
        return False
    return "image_shape" in chosen or outlook.summary.n_features <= _MOST_FEATURES


def _terms_from_finest(outlook: Outlook) -> Iterator[Terms]:
    """The best terms, and then ever fewer, for a share that must be small."""
    chosen = outlook.settings.chosen
    summary = outlook.summary
    if "image_shape" in chosen or "signal_shape" in chosen:
        most_terms = _most_sliding_terms(outlook.privacy)
        while most_terms >= sliding.FEWEST_TERMS:
            if "image_shape" in chosen:
                terms: Terms = sliding.image_terms(chosen["image_shape"], summary, most_terms=most_terms)
            else:
                terms = sliding.signal_terms(chosen["signal_shape"], summary, outlook.seed, most_terms=most_terms)
            yield terms
            most_terms = terms.n_terms * 7 // 8
        return
    is_private = outlook.privacy is not None
    for n_knots in range(_PRIVATE_KNOTS if is_private else MOST_KNOTS, _FEWEST_KNOTS - 1, -1):
        terms = table_terms(summary, n_knots, is_private)
        yield terms
        if not isinstance(terms, CurveTerms):
            return
    if outlook.is_required:
        yield value_terms(summary, is_private)


def _most_sliding_terms(privacy: Privacy | None) -> int:
    if privacy is None:
        return MOST_PAIRED_TERMS
    return _MOST_GAUSSIAN_TERMS if privacy.delta else _MOST_LAPLACE_TERMS


def _leaning(outlook: Outlook, terms: Terms) -> float:
    """A line serves two classes well. The more there are, the less one covariance fits them all."""
    if not outlook.settings.family.has_cells:
        return 0.0
    if isinstance(terms, SlidingTerms):  # they see patterns already, as cells do
        return _LEANING_OF_TWO
    return min(_LEANING_OF_TWO * max(outlook.n_classes - 1, 1) ** 2, _MOST_LEANING)


def _split(outlook: Outlook, terms: Terms) -> BudgetSplit:
    cells = _cells_percent(outlook, terms)
    rest = 100 - cells - _ROWS_PERCENT
    if outlook.privacy and not outlook.privacy.delta:
        sums = round(rest * _SUMS_PART_WITH_LAPLACE)
    else:
        sums = round(rest * (_SUMS_PART_OF_CURVES if isinstance(terms, CurveTerms) else _SUMS_PART))
    return BudgetSplit(cells=cells, class_rows=_ROWS_PERCENT, sums=sums, products=rest - sums)


def _cells_percent(outlook: Outlook, terms: Terms) -> int:
    if not outlook.settings.family.has_cells:
        return 1
    if outlook.privacy is None:
        return _UNSIZED_CELLS_PERCENT
    return _LEAST_CELLS_PERCENT


def _fits(outlook: Outlook, additive: Additive) -> bool:
    """The further the blend leans toward the cells, the more of a byte budget is kept for them."""
    allowed = outlook.hints.max_share_bytes
    if allowed is None:
        return True
    return _share_bytes(outlook, additive) <= (allowed - _LEAST_CELLS_BYTES) / (1 + additive.leaning / 3)


def _share_bytes(outlook: Outlook, additive: Additive) -> int:
    """The most that the moments take. Numbers of a given mean size hold at most 3 bits more than its logarithm."""
    layout = additive.layout(outlook.n_classes)
    party_rows = outlook.n_rows / (outlook.hints.expected_parties or 1)
    n_bits = 0.0
    for name, sensitivity in sensitivities(layout).items():
        n_entries = layout.sizes[name]
        size = party_rows * min(sensitivity.l1 / n_entries, sensitivity.l2 / math.sqrt(n_entries))
        if outlook.privacy:
            size += outlook.privacy.noise(sensitivity.for_part(getattr(additive.split, name))).deviation
        n_bits += n_entries * (math.log2(1 + size) + 3)
    return math.ceil(n_bits / 8 * _CODING_LOSS) + _FRAMING_BYTES


def hints_for_cells(outlook: Outlook, additive: Additive | None) -> Hints:
    """With the bytes and the privacy budget that the moments leave."""
    hints = outlook.hints
    if additive is None:
        return hints
    left = hints.max_share_bytes and hints.max_share_bytes - _share_bytes(outlook, additive)
    is_sliding = isinstance(additive.terms, SlidingTerms)
    return replace(hints, max_share_bytes=left, cells_percent=additive.split.cells, beside_sliding=is_sliding)


def _warn_if_faint(outlook: Outlook, additive: Additive) -> None:
    if outlook.privacy:
        bounds = additive.terms.bounds
        class_rows = outlook.n_rows / outlook.n_classes
        level = NoiseLevel(outlook.privacy, outlook.hints.expected_parties or 1, class_rows, additive.split.sums)
        level.warn_if_faint(max(1, bounds.square // bounds.largest**2))  # as if it were so many cells
