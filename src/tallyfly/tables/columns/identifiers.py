"""Which columns look like identifiers or free text, and so must stay out of a plan."""

import re
from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from tallyfly.base.matching import TRUTH, loose, merge_spellings
from tallyfly.rows.column import USUAL_CATEGORIES
from tallyfly.tables.columns.histogram import Histogram

if TYPE_CHECKING:  # it imports Arrow, and a device that has none still judges names
    from tallyfly.tables.columns.profile import Profile

IDENTIFIER = "it looks like an identifier"
_FREE_TEXT = "it looks like an identifier or free text"
_PERSON = "patient|person|subject|participant|customer|client|user|member|employee|student|record|account|respondent"
_RELATED = "mother|father|parent|spouse|partner|child|guardian|contact|kin|owner|holder|pt|pat"
_PART_OF_NAME = "first|last|full|given|family|middle|maiden|birth|legal|preferred|nick|sur|fore|[fl]"
_OF_A_NAME = rf"({_PERSON}|{_RELATED}|{_PART_OF_NAME}|of|next|s|\d)"
_NUMBER = "id|no|nr|nbr|num|number|uid|uuid"
_REGISTER = "nhs|passport|medical record|social security|insurance"
_PERSONS_ID = (
    rf"({_PERSON}|pt|pat|subj) ?({_NUMBER}|identifier)|({_NUMBER}) ({_PERSON})|id of ({_PERSON})"
    rf"|id|uid|mrn|ssn|usubjid|({_REGISTER}) (no|nbr|number)|(no|nbr|number) ({_REGISTER})"
)
_PERSONAL = re.compile(
    rf"({_OF_A_NAME} ?)*names?( ?{_OF_A_NAME})*|{_PERSONS_ID}|uuid|guid|vorname|nachname|pr[eé]nom|apellidos?"
    r"|e ?mail address|address e ?mail|(phone|telephone|mobile|fax) (no|number)|(no|number) (phone|telephone)"
    r"|(home |street )?address( (home|street|line))?( ?\d)?|unnamed 0|index level \d"
)
_ANYONE = rf"{_PERSON}|{_RELATED}|subj|cust|donor|case|study|resident|citizen|applicant|volunteer|pupil|driver|baby"
_KEY = rf"{_NUMBER}|identifier|code|key|name|ref|hash|hashed"
_NAMES_PEOPLE = re.compile(
    rf"{_PERSONS_ID}|(.* )?({_ANYONE})( .*)? ({_KEY})|({_KEY})( .*)? ({_ANYONE})|({_PERSON})[a-z]*(id|code|key|name)"
    r"|(.* )?(mrn|ssn)( .*)?|hospital (no|nbr|number)|pid|eid|uuid|guid|(full )?name|e ?mail( address)?"
)
_COUNTS_PEOPLE = re.compile(r"(no|num|number) (of .*|.*s|children)")
_NAME_WORD = re.compile(r"(.* )?([a-z]*name|nom|nombre|initials|e?mail|address|street)( ?\d)?( .*)?")
_PHONE_WORD = re.compile(r"(.* )?([a-z]*phone|tel|telefon|mobile|cell|fax)( ?\d)?( .*)?")
_ID_WORD = re.compile(r"id .*|.* id")
_CONTACT = re.compile(
    r"[^@\s]+@[^@\s]+\.[^@\s]+"
    r"|\+\d[\d ()./-]{7,}|(\d ?)?\(\d{2,5}\)[\d .-]{6,}|(\d[ .-])?\d{3}[ .-]\d{2,3}[ .-]\d{4}|0\d+( \d{2,}){2,}"
    r"|0\d{2,4} \d{6,8}"
)
_FULL_NAME = re.compile(r"[^\W\d_]+([,.' -]{1,2}[^\W\d_]+){1,4}\.?")
_SHORTEST_PHONE = 10**5
_NOTES = re.compile(r"(remark|comment|note)s?|free text")
_SOMEONE = re.compile(_PERSON)
_SUGGESTIVE = re.compile(r"(.* )?(id|name|e ?mail|phone|telephone)")
_COUNTER = re.compile(r"(.* )?(id|no|nr|num|number|key|code)|index|row|case")
_FEW_PEOPLE = 10
FEW = 20  # distinct values; no more than these is a category, whatever its name
_LONG = 40  # characters
_LONGEST_NAME = 200


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:_LONGEST_NAME]).replace("#", " no")
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def names_people(name: str) -> bool:
    """Whether a column of this name may say whose each row is."""
    words = _words(name)
    return bool(_NAMES_PEOPLE.fullmatch(words) or _SOMEONE.fullmatch(words)) and not _COUNTS_PEOPLE.fullmatch(words)


def holds_ids(name: str) -> bool:
    """Whether a column of this name, if it is no feature, surely says whose each row is."""
    words = _words(name)
    return bool(re.fullmatch(_PERSONS_ID, words) or _SOMEONE.fullmatch(words))


def least_people(name: str) -> int:
    """The fewest different values that make such a column an id: `student` may hold yes and no, `study_id` a few."""
    words = _words(name)
    if _SOMEONE.fullmatch(words):
        return 3
    return 1 if re.fullmatch(_PERSONS_ID, words) else _FEW_PEOPLE


def reason_in_name(name: str) -> str:
    """Why to leave a column out before reading it; empty if its name gives no reason."""
    return IDENTIFIER if _PERSONAL.fullmatch(_words(name)) else ""


def _n_distinct(profile: "Profile") -> int:
    """A lower bound, once there are too many to keep."""
    return USUAL_CATEGORIES + 1 if profile.texts is None else len(merge_spellings(profile.texts))


def _name_and_variety_tell(profile: "Profile", words: str, n_distinct: int) -> bool:
    """A name such as `telephone` or `site_name` is innocent above a few values that keep recurring."""
    if _SOMEONE.fullmatch(words) and n_distinct > 5:
        return True
    if _SUGGESTIVE.fullmatch(words) and n_distinct > FEW:
        return True
    if _PHONE_WORD.fullmatch(words) and profile.numbers.n and profile.numbers.low >= _SHORTEST_PHONE:
        return True
    if 2 * n_distinct <= profile.n_present or set(map(loose, profile.texts or ["many"])) <= set(TRUTH):
        return False
    is_text = 2 * profile.n_text > profile.n_present
    if is_text and (_NAME_WORD.fullmatch(words) or _PHONE_WORD.fullmatch(words)):
        return True
    return n_distinct > 2 and bool(_ID_WORD.fullmatch(words) or _SOMEONE.fullmatch(words))


def _values_tell(profile: "Profile") -> bool:
    """Whether they are e-mail addresses, telephone numbers or full names, whatever the column is called."""
    texts = profile.texts
    if not texts or 2 * profile.n_text <= profile.n_present:
        return False
    short = {text: count for text, count in texts.items() if len(text) < 2 * _LONG}
    if 2 * sum(count for text, count in short.items() if _CONTACT.fullmatch(text)) > profile.n_present:
        return True
    n_names = sum(bool(_FULL_NAME.fullmatch(text)) and text.istitle() for text in short)
    return n_names >= max(5, 0.9 * profile.n_present)


def plain_reason(profile: "Profile") -> str:
    """Why to leave the column out, where one party's rows show it and more rows would not change it."""
    n = profile.n_present
    n_distinct = _n_distinct(profile)
    words = _words(profile.name)
    if profile.whole and not profile.dates.n and _name_and_variety_tell(profile, words, n_distinct):
        return IDENTIFIER
    if _values_tell(profile):
        return IDENTIFIER
    is_mostly_text = 2 * (profile.n_text - profile.n_with_units) > n
    if not is_mostly_text:
        return ""
    seldom_repeats = n >= 25 and n_distinct >= min(0.95 * n, USUAL_CATEGORIES + 1)
    texts = profile.texts or Counter[str]()
    n_characters = sum(len(text) * count for text, count in texts.items())
    is_wordy = n_distinct > 10 and n_characters > _LONG * n
    return _FREE_TEXT if seldom_repeats or is_wordy or _NOTES.fullmatch(words) else ""


def reason(profile: "Profile", kind: str, n_rows: int) -> str:
    """Why to leave the column out, given every party's rows; empty to keep it."""
    if plain := plain_reason(profile):
        return plain
    n = profile.n_present
    n_distinct = _n_distinct(profile)
    if kind == "number" and profile.whole:
        is_counter = _COUNTER.fullmatch(_words(profile.name)) and n >= 10 and _never_repeats(profile.numbers)
        is_serial = n >= FEW and _is_serial(profile.numbers)
        return IDENTIFIER if is_counter or is_serial else ""
    if kind != "category":
        return ""
    least_rows_each = 5 if n_distinct > FEW else 2
    seldom_repeats = n_rows >= 10 and least_rows_each * n_distinct > n
    return _FREE_TEXT if profile.texts is None or seldom_repeats else ""


def may_name_an_id(name: str) -> bool:
    """Whether the name has any say in leaving out a column of numbers."""
    words = _words(name)
    return any(pattern.fullmatch(words) for pattern in (_SOMEONE, _SUGGESTIVE, _PHONE_WORD, _ID_WORD, _COUNTER))


def cannot_be_serial(profile: "Profile") -> bool:
    """Whatever other numbers come. No bucket is ever wider than the numbers in it are large."""
    numbers = profile.numbers
    return not profile.whole or numbers.low < 0 or bool((numbers.counts > np.maximum(numbers.edges[1], 1)).any())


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
