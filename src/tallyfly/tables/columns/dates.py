"""Dates as people write them, as days since 1970. A time is kept to the second, in UTC if it names a zone."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np

from tallyfly.tables.columns.faults import Ambiguous, Unreadable

_EPOCH = datetime(1970, 1, 1)
_DAY = 86_400
_CENTURY_TURN = 40  # a two-digit year from here on is 19xx, unless a column's bounds say otherwise
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:n]: month for month, name in enumerate(_NAMES.split(), 1) for n in (3, 4, 9)}
_TIME = (
    r"(?:(?:,? |t|:)(?P<hour>\d\d?)(?P<mark>:|\.(?=\d\d\.))(?P<minute>\d\d)"  # SAS has a colon before the hour
    r"(?:(?P=mark)(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|(?P<east>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?)?"
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_ORDINAL = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?:[a-z]{3,9}, )?"
_FORMS = [
    re.compile(form + _TIME)
    for form in (
        r"(?P<year>\d{4})(?P<gap>[-/.])(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?)",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
        r"(?P<year>\d{4})年(?P<month>\d\d?)月(?P<day>\d\d?)日",
        rf"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?{_YEAR}",
        rf"(?P<first>\d\d?)(?P<gap>[-/])(?P<next>\d\d?)(?P=gap){_YEAR}",
        rf"{_WEEKDAY}{_ORDINAL}[-/ ]?(?P<month>[a-z]{{3,9}})\.?,?[-/ ]?{_YEAR}",
        rf"{_WEEKDAY}(?P<month>[a-z]{{3,9}})\.?[- ]{_ORDINAL},?[- ]{_YEAR}",
    )
]
# RE2 patterns for dates that can be read in this order only.
ORDER_EVIDENCE = {
    "dmy": r"^\s*(1[3-9]|2\d|3[01])[-/]\d\d?[-/](\d{4}|\d\d)\b",
    "mdy": r"^\s*\d\d?[-/](1[3-9]|2\d|3[01])[-/](\d{4}|\d\d)\b",
}


def days(microseconds: np.ndarray) -> np.ndarray:
    return (microseconds + 500_000) // 1_000_000 / _DAY


def fits_usual_centuries(low: float, high: float) -> bool:
    """Whether every date between these is read rightly from a year of two digits, with no help from bounds."""
    first, beyond = ((datetime(century + _CENTURY_TURN, 1, 1) - _EPOCH).days for century in (1900, 2000))
    return first <= low and high < beyond


def parse_date(text: str, order: str | None) -> float:
    """Reads tidy text. `order` is "dmy" or "mdy", for dates such as 01/02/2024."""
    return date_readings(text, order)[0]


def date_readings(text: str, order: str | None) -> list[float]:
    """Like `parse_date`. If the year has two digits, the same date in the other century follows."""
    parts = _parts(text, order)
    year = int(parts["year"])
    years = [year]
    if len(parts["year"]) == 2:
        years = [1900 + year, 2000 + year] if year >= _CENTURY_TURN else [2000 + year, 1900 + year]
    try:
        readings = [_days_of(parts, years[0])]
    except ValueError:
        in_order = f" in the order {order}" if order and "first" in parts else ""
        raise Unreadable(f"is not a date{in_order}") from None
    for other in years[1:]:
        with suppress(ValueError):  # 1900 had no leap day
            readings.append(_days_of(parts, other))
    return readings


def _parts(text: str, order: str | None) -> dict[str, str]:
    lower = text[:80].lower()
    found = next(filter(None, (form.fullmatch(lower) for form in _FORMS)), None)
    if found is None:
        is_serial = re.fullmatch(r"\d{5}(\.\d+)?", lower)
        advice = " (in a spreadsheet, format the column as dates)" if is_serial else ""
        raise Unreadable(f"is not a date such as 2024-01-31{advice}")
    parts = {name: value for name, value in found.groupdict().items() if value}
    if "first" not in parts:
        return parts
    first = int(parts["first"])
    following = int(parts["next"])
    if order is None and first != following and 0 < first <= 12 and 0 < following <= 12:
        raise Ambiguous("could have its day or its month first; give `date_order='dmy'` or `date_order='mdy'`")
    is_day_first = order == "dmy" if order else first > 12
    if is_day_first:
        return parts | {"day": parts["first"], "month": parts["next"]}
    return parts | {"month": parts["first"], "day": parts["next"]}


def _days_of(parts: dict[str, str], year: int) -> float:
    month = _MONTHS.get(parts["month"]) or int(parts["month"])
    hour = int(parts.get("hour", 0))
    if "half" in parts:
        hour = hour % 12 + (12 if parts["half"] == "pm" else 0)
    moment = datetime(year, month, int(parts["day"]), hour, int(parts.get("minute", 0))) - _EPOCH
    moment += timedelta(seconds=float(parts.get("second", 0)))
    zone = timedelta(hours=int(parts.get("zone_hours", 0)), minutes=int(parts.get("zone_minutes", 0)))
    moment += zone if parts.get("east") == "-" else -zone
    return float(days(np.asarray(moment // timedelta(microseconds=1))))
