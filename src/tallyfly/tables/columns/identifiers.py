"""Which columns look like identifiers or free text, and so must stay out of a plan."""

import re

import numpy as np

from tallyfly.base.matching import merge_spellings
from tallyfly.tables.columns.histogram import Histogram
from tallyfly.tables.columns.profile import USUAL_CATEGORIES, Profile

IDENTIFIER = "it looks like an identifier"
_FREE_TEXT = "it looks like an identifier or free text"
_PERSON = "patient|person|subject|participant|customer|client|user|member|employee|student|record|account"
_PERSONAL = re.compile(
    rf"(({_PERSON}|first|last|full|given|family|middle|sur|fore) ?)?name|({_PERSON}) ?(id|no|nr|num|number)"
    r"|id|uid|uuid|guid|mrn|ssn|e ?mail address|(phone|telephone|mobile|nhs|passport) (no|number)"
    r"|(home |street )?address|unnamed 0|index level \d"
)
_NOTES = re.compile(r"(remark|comment|note)s?|free text")
_SOMEONE = re.compile(_PERSON)
_SUGGESTIVE = re.compile(r"(.* )?(id|name|e ?mail|phone|telephone)")
_COUNTER = re.compile(r"(.* )?(id|no|nr|num|number|key|code)|index|row|case")
FEW = 20  # distinct values; no more than these is a category, whatever its name
_LONG = 40  # characters


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("#", " no").lower()))


def reason_in_name(name: str) -> str:
    """Why to leave a column out before reading it; empty if its name gives no reason."""
    return IDENTIFIER if _PERSONAL.fullmatch(_words(name)) else ""


def _n_distinct(profile: Profile) -> int:
    """A lower bound, once there are too many to keep."""
    return USUAL_CATEGORIES + 1 if profile.texts is None else len(merge_spellings(profile.texts))


def plain_reason(profile: Profile) -> str:
    """Why to leave the column out, where one party's rows show it and more rows would not change it."""
    n, n_distinct = profile.n_present, _n_distinct(profile)
    words = _words(profile.name)
    most = 5 if _SOMEONE.fullmatch(words) else FEW if _SUGGESTIVE.fullmatch(words) else np.inf
    if n_distinct > most and profile.whole and not profile.dates.n:
        return IDENTIFIER
    mostly_text = 2 * (profile.n_text - profile.n_with_units) > n
    seldom_repeats = n >= 25 and n_distinct >= min(0.95 * n, USUAL_CATEGORIES + 1)
    wordy = n_distinct > 10 and sum(len(text) * count for text, count in (profile.texts or {}).items()) > _LONG * n
    return _FREE_TEXT if mostly_text and (seldom_repeats or wordy or _NOTES.fullmatch(words)) else ""


def reason(profile: Profile, kind: str, n_rows: int) -> str:
    """Why to leave the column out, given every party's rows; empty to keep it."""
    if plain := plain_reason(profile):
        return plain
    n, n_distinct = profile.n_present, _n_distinct(profile)
    if kind == "number" and profile.whole:
        named = _COUNTER.fullmatch(_words(profile.name)) and n >= 10 and _never_repeats(profile.numbers)
        return IDENTIFIER if named or (n >= FEW and _is_serial(profile.numbers)) else ""
    if kind != "category":
        return ""
    seldom_repeats = n_rows >= 10 and (2 * n_distinct > n or (n_distinct > FEW and 5 * n_distinct > n))
    return _FREE_TEXT if profile.texts is None or seldom_repeats else ""


def _integer_edges(numbers: Histogram) -> tuple[np.ndarray, np.ndarray]:
    """The first integer in each bucket, and the first beyond it."""
    lows, highs = numbers.edges
    return np.ceil(lows), np.floor(highs) + 1


def _never_repeats(numbers: Histogram) -> bool:
    """As far as the buckets can tell."""
    starts, stops = _integer_edges(numbers)
    return bool((numbers.counts <= np.maximum(stops - starts, 1)).all())


def _is_serial(numbers: Histogram) -> bool:
    """Integers that never repeat, and either count up or all have the same many digits."""
    if numbers.low < 0 or not _never_repeats(numbers):
        return False
    n_digits = len(f"{numbers.high:.0f}")
    if n_digits == len(f"{numbers.low:.0f}") and n_digits >= (9 if numbers.shift else 7):
        return True
    starts, stops = _integer_edges(numbers)
    return bool(numbers.n >= 0.9 * (stops - starts).sum() and np.mean(starts[1:] == stops[:-1]) >= 0.5)
