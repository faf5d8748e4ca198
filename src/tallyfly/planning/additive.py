"""Settles a plan's additive part: whether there is one, and its terms."""

from collections.abc import Iterator
from dataclasses import replace

from tallyfly.encoders.terms import MOST_PAIRED_TERMS
from tallyfly.encoders.values import ValueTerms
from tallyfly.errors import InvalidValueError, require
from tallyfly.planning import apportioning, sliding
from tallyfly.planning.outlook import Outlook
from tallyfly.planning.summary import BoundsSummary
from tallyfly.planning.terms import MOST_KNOTS, table_terms, value_terms
from tallyfly.plans.additive.record import Additive, Terms
from tallyfly.plans.settings import READOUT_PARAMETERS

_PUBLISHED_RULES = {"mapping", "memory", *READOUT_PARAMETERS}
_MOST_FEATURES = 2**12  # for "auto": wider rows are mostly sparse, and terms are dense
_MOST_GAUSSIAN_TERMS = 720  # OpenDP draws the noise for their products in a few seconds
_MOST_LAPLACE_TERMS = 120  # its noise grows faster with their number
_MOST_PRIVATE_KNOTS = 6  # each knot has noise of its own
_FEWEST_KNOTS = 2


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
        additive = apportioning.additive_of(outlook, terms)
        if not outlook.is_required and outlook.has_laplace_noise and _needs_products(additive):
            return None
        if apportioning.fits(outlook, additive):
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


def _needs_products(additive: Additive) -> bool:
    """Wide rows and many classes do, and Laplace noise drowns products: cells then make better use of the budget."""
    return isinstance(additive.terms, ValueTerms) or additive.split.cells > additive.split.sums


def _terms_from_finest(outlook: Outlook) -> Iterator[Terms]:
    """The best terms, and then ever fewer, for a share that must be small."""
    chosen = outlook.settings.chosen
    summary = outlook.summary
    if "image_shape" in chosen or "signal_shape" in chosen:
        most_terms = _most_sliding_terms(outlook)
        while most_terms >= sliding.FEWEST_TERMS:
            if "image_shape" in chosen:
                terms: Terms = sliding.image_terms(chosen["image_shape"], summary, most_terms=most_terms)
            else:
                terms = sliding.signal_terms(chosen["signal_shape"], summary, outlook.seed, most_terms=most_terms)
            yield terms
            most_terms = terms.n_terms * 7 // 8
        return
    is_private = outlook.privacy is not None
    for n_knots in range(_most_knots(outlook), _FEWEST_KNOTS - 1, -1):
        terms = table_terms(summary, n_knots, is_private)
        yield terms
        if isinstance(terms, ValueTerms):
            break
    if outlook.is_required:
        values = value_terms(summary, is_private)
        yield values
        yield replace(values, paired=False)


def _most_knots(outlook: Outlook) -> int:
    if outlook.privacy is None:
        return MOST_KNOTS
    spare = 3 if isinstance(outlook.summary, BoundsSummary) else 2  # few rows come near their bounds
    return min(outlook.n_classes + spare, _MOST_PRIVATE_KNOTS)


def _most_sliding_terms(outlook: Outlook) -> int:
    if outlook.privacy is None:
        return MOST_PAIRED_TERMS
    return _MOST_LAPLACE_TERMS if outlook.has_laplace_noise else _MOST_GAUSSIAN_TERMS


def _warn_if_faint(outlook: Outlook, additive: Additive) -> None:
    if outlook.privacy:
        bounds = additive.terms.bounds
        level = outlook.noise_level(max(additive.split.sums, additive.split.cells))
        level.warn_if_faint(max(1, bounds.square // bounds.largest**2))  # as if it were so many cells
