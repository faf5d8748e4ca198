"""How the cells and the moments share the weight in the scores, a privacy budget and a byte budget."""

import math
from dataclasses import replace

from tallyfly.encoders.curves import CurveTerms
from tallyfly.encoders.sliding import SlidingTerms
from tallyfly.encoders.values import ValueTerms
from tallyfly.planning.hints import Hints
from tallyfly.planning.outlook import Outlook
from tallyfly.plans.additive import blend
from tallyfly.plans.additive.record import Additive, Terms
from tallyfly.sums.moment_payload import BudgetSplit, sensitivities

_LEANING_OF_TWO = 0.5
_MANY_LEANING = 12.0
_FEW_CLASS_ROWS = 100
_MOST_GAIN = 4
_USUAL_DISTINCTNESS = 0.4  # of the additive part; see `blend.cells_weight`
_WARINESS_OF_TWO = 0.2  # noisy cells misjudge a rare outcome's risk, so they count only where the curves fail

_ROWS_PERCENT = 2
_UNSIZED_CELLS_PERCENT = 30
_LEAST_CELLS_PERCENT = 4
_WIDE_FLY_PERCENT = 70  # on wide rows, its cells withstand noise about as well as the moments do
_AMPLE_CELLS_PERCENT = 20
_MOST_CELLS_PERCENT = 90
_AMPLE_SIGNAL = 500.0  # deviations of noise in a class's rows, past which the curves have little left to gain
_FAINT_SIGNAL_EACH = 2.0  # for each class: with less, noisy cells tell neighbouring classes apart worse than curves do
_SUMS_PART_OF_CURVES = 0.8  # of the moments' budget; the products have the rest
_SUMS_PART = 0.6
_SUMS_PART_WITH_LAPLACE = 0.85

_LEAST_CELLS_BYTES = 1000
_FRAMING_BYTES = 600
_CODING_LOSS = 1.05


def additive_of(outlook: Outlook, terms: Terms) -> Additive:
    if not outlook.settings.family.has_cells:
        return Additive(terms=terms, split=_split(outlook, terms, 1), leaning=0.0)
    if outlook.privacy is None:
        split = _split(outlook, terms, _UNSIZED_CELLS_PERCENT)
        return Additive(terms=terms, split=split, leaning=_clear_leaning(outlook, terms))
    cells = _cells_percent(outlook, terms)
    leaning = cells / (100 - cells) * _USUAL_DISTINCTNESS / blend.USUAL_SKILL  # each part weighs about what it spends
    if outlook.n_classes == 2:
        leaning *= _WARINESS_OF_TWO
    return Additive(terms=terms, split=_split(outlook, terms, cells), leaning=float(f"{leaning:.2g}"))


def _clear_leaning(outlook: Outlook, terms: Terms) -> float:
    """A line serves two classes well. The more there are, the less one covariance fits them all."""
    if isinstance(terms, SlidingTerms):  # they see patterns already, as cells do
        return _LEANING_OF_TWO
    most = _MANY_LEANING
    if isinstance(terms, CurveTerms):  # curves soon have all the rows that they need, while cells go on gaining
        most *= min(max(outlook.n_rows / outlook.n_classes / _FEW_CLASS_ROWS, 1), _MOST_GAIN)
    return round(min(_LEANING_OF_TWO * max(outlook.n_classes - 1, 1) ** 2, most), 1)


def _cells_percent(outlook: Outlook, terms: Terms) -> int:
    """A table's cells keep a small part, or more where rows are ample or classes many."""
    if isinstance(terms, ValueTerms) and outlook.settings.family.name == "fly":
        return _WIDE_FLY_PERCENT
    if not isinstance(terms, CurveTerms):
        return _LEAST_CELLS_PERCENT
    signal = outlook.noise_level(100).signal(len(terms.columns))
    for_ample_rows = _AMPLE_CELLS_PERCENT / (1 + (_AMPLE_SIGNAL / signal) ** 2)
    for_many_classes = _MOST_CELLS_PERCENT * (1 - _LEANING_OF_TWO / _clear_leaning(outlook, terms)) ** 2
    if not outlook.has_laplace_noise:
        for_many_classes /= 1 + (_FAINT_SIGNAL_EACH * outlook.n_classes / signal) ** 4
    return round(max(_LEAST_CELLS_PERCENT, for_ample_rows, for_many_classes))


def _split(outlook: Outlook, terms: Terms, cells: int) -> BudgetSplit:
    rest = 100 - cells - _ROWS_PERCENT
    if isinstance(terms, CurveTerms):
        sums = round(rest * _SUMS_PART_OF_CURVES)
    elif outlook.has_laplace_noise:
        sums = round(rest * _SUMS_PART_WITH_LAPLACE)
    else:
        sums = round(rest * _SUMS_PART)
    return BudgetSplit(cells=cells, class_rows=_ROWS_PERCENT, sums=sums, products=rest - sums)


def fits(outlook: Outlook, additive: Additive) -> bool:
    """The further the blend leans toward the cells, the more of a byte budget is kept for them."""
    allowed = outlook.hints.max_share_bytes
    if allowed is None:
        return True
    return _share_bytes(outlook, additive) <= (allowed - _LEAST_CELLS_BYTES) / (1 + additive.leaning / 3)


def _share_bytes(outlook: Outlook, additive: Additive) -> int:
    """The most that the moments take. Numbers of a given mean size hold at most 3 bits more than its logarithm."""
    layout = additive.layout(outlook.n_classes)
    party_rows = outlook.n_rows / outlook.n_parties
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
