"""Dates as people write them, as days since 1970. A time is kept to the second, in UTC if it names a zone."""

import re
from datetime import datetime, timedelta

import numpy as np

from tallyfly.tables.columns.faults import Ambiguous, Unreadable

_EPOCH = datetime(1970, 1, 1)
_DAY = 86_400
_CENTURY_TURN = 40  # a two-digit year from here on is 19xx
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:n]: month for month, name in enumerate(_NAMES.split(), 1) for n in (3, 4, 9)}
_TIME = (
    r"(?:(?:,? |t)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|(?P<east>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?)?"
)
_YEAR, _ORDINAL, _WEEKDAY = r"(?P<year>\d{4}|\d\d)", r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?:[a-z]{3,9}, )?"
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


def date_text(n_days: float) -> str:
    return str(np.datetime64(int(np.clip(np.floor(n_days), -1e9, 1e9)), "D"))


def parse_date(text: str, order: str | None) -> float:
    """Reads tidy text. `order` is "dmy" or "mdy", for dates such as 01/02/2024."""
    lower = text[:80].lower()
    found = next(filter(None, (form.fullmatch(lower) for form in _FORMS)), None)
    if found is None:
        serial = " (in a spreadsheet, format the column as dates)" * bool(re.fullmatch(r"\d{5}(\.\d+)?", lower))
        raise Unreadable(f"is not a date such as 2024-01-31{serial}")
    parts = {name: value for name, value in found.groupdict().items() if value}
    if "first" in parts:
        first, following = int(parts["first"]), int(parts["next"])
        if order is None and first != following and 0 < min(first, following) <= max(first, following) <= 12:
            raise Ambiguous("could have its day or its month first; give `date_order='dmy'` or `date_order='mdy'`")
        day_first = order == "dmy" if order else first > 12
        parts["day"], parts["month"] = (parts["first"], parts["next"])[:: 1 if day_first else -1]
    year, hour = int(parts["year"]), int(parts.get("hour", 0))
    if len(parts["year"]) == 2:
        year += 1900 if year >= _CENTURY_TURN else 2000
    if "half" in parts:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    zone = timedelta(hours=int(parts.get("zone_hours", 0)), minutes=int(parts.get("zone_minutes", 0)))
    try:
        month = _MONTHS.get(parts["month"]) or int(parts["month"])
        moment = datetime(year, month, int(parts["day"]), hour, int(parts.get("minute", 0))) - _EPOCH
    except ValueError:
        raise Unreadable("is not a date" + f" in the order {order}" * bool(order and "first" in parts)) from None
    moment += timedelta(seconds=float(parts.get("second", 0))) + (zone if parts.get("east") == "-" else -zone)
    return float(days(np.asarray(moment // timedelta(microseconds=1))))
