"""Types that Arrow stores as other types: UUIDs, and pandas' intervals and periods. None needs pandas to be read."""

import json
import re
import uuid

import numpy as np
import pyarrow as pa

from tallyfly.errors import InvalidTypeError

UUID = "arrow.uuid"
_BRACKETS = {"right": ("(", "]"), "left": ("[", ")"), "both": ("[", "]"), "neither": ("(", ")")}
_FREQUENCY = re.compile(r"\d*([A-Za-z]+)(?:-([A-Z]{3}))?")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONTHS_IN = {"Y": 12, "A": 12, "Q": 3, "M": 1}
_NUMPY_UNITS = {"D": "D", "h": "h", "min": "m", "s": "s", "ms": "ms", "us": "us", "ns": "ns"}
_NUMPY_UNITS |= {"H": "h", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}  # as pandas wrote them before 2.2


def from_storage(storage: pa.Array, name: str, details: bytes) -> pa.Array:
    """UUIDs and intervals become the text that a CSV has for them, and a period becomes its first moment."""
    if name == UUID:
        return pa.array([value and str(uuid.UUID(bytes=value)) for value in storage.to_pylist()], pa.string())
    try:
        if name == "pandas.interval":
            return _intervals(storage, json.loads(details)["closed"])
        if name == "pandas.period":
            return _periods(storage, json.loads(details)["freq"])
    except (ValueError, LookupError, TypeError):
        raise InvalidTypeError(f"a column of type {name} ({details!r:.80}) cannot be read; save it as text") from None
    return storage


def _intervals(storage: pa.Array, closed: str) -> pa.Array:
    opening, closing = _BRACKETS[closed]

    def text(ends: dict[str, object] | None) -> str | None:
        if ends is None or ends["left"] is None:
            return None
        return f"{opening}{ends['left']}, {ends['right']}{closing}"

    return pa.array(map(text, storage.to_pylist()), pa.string())


def _periods(storage: pa.Array, frequency: str) -> pa.Array:
    """pandas counts periods from the one that ends in 1970, or that holds its first day."""
    parts = _FREQUENCY.fullmatch(frequency)
    if parts is None:
        raise ValueError(frequency)
    unit, end = parts.groups()
    counts = storage.fill_null(0).to_numpy()
    if unit in _MONTHS_IN:
        months_early = 11 - _MONTHS.index(end or "DEC")
        starts = (counts * _MONTHS_IN[unit] - months_early).astype("datetime64[M]")
    elif unit == "W":
        starts = (7 * counts + _WEEKDAYS.index(end or "SUN") - 10).astype("datetime64[D]")
    elif unit == "B":
        weeks, weekday = np.divmod(counts + 3, 5)  # 1970 began on a Thursday
        starts = (7 * weeks + weekday - 3).astype("datetime64[D]")
    else:
        starts = counts.astype(f"datetime64[{_NUMPY_UNITS[unit]}]")
    return pa.array(starts.astype("datetime64[us]"), mask=storage.is_null().to_numpy(zero_copy_only=False))
