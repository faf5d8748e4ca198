"""Numbers as people and spreadsheets write them."""

import math
import re

from tallyfly.tables.columns.faults import Ambiguous, Unreadable

_MARKS = str.maketrans("\u2212\u2013\uff0d\uff0b\uff0e\uff0c\u2019", "---+.,'")
_CURRENCY = r"(?:[$€£¥₹] ?)?"
_SIGNED = re.compile(
    rf"'?(?P<open>\()?{_CURRENCY}(?P<sign>[+-])? ?{_CURRENCY}(?P<digits>[\d.,](?:[\d.,' ]*[\d.,])?)"
    rf"(?P<exponent>[eE][+-]?\d+)? ?(?P<percent>%)?{_CURRENCY}(?(open)\)|(?P<minus>-)?)"
)
_LONGEST = 400
_BEYOND_LIMIT = re.compile(r"(?:(?P<below>[<\uff1c])|(?P<above>[>\uff1e])|<=|>=|≤|≥) ?(?P<limit>[^=].*)")
_PAST_LIMIT = 1e-3  # of the limit: enough to outlast rounding to float32


def _grammar(point: str, comma: str) -> re.Pattern[str]:
    groups = rf"[1-9]\d{{0,2}}(?P<gap>[{comma}' ])(?:\d{{3}}(?P=gap))*\d{{3}}|[1-9]\d?(?:{comma}\d\d)+{comma}\d{{3}}"
    return re.compile(rf"(?:\d+|{groups})(?:{point}\d*)?|{point}\d+")


_GRAMMARS = {".": _grammar(r"\.", ","), ",": _grammar(",", r"\.")}


def _evidence(point: str, comma: str) -> str:
    cannot_lead = rf"(0|\d{{4,}}|\d{{1,3}}([{comma}' \xA0\x{{202F}}]\d{{3}})+){point}\d+"
    not_three_digits = rf"\d*{point}(\d{{1,2}}|\d{{4,}})"
    several_groups = rf"\d{{1,3}}({comma}\d{{3}}){{2,}}"
    return rf"^[^\pL\d.,]*({cannot_lead}|{not_three_digits}|{several_groups})[^\pL\d.,]*$"


# RE2 patterns for numbers that can be read with this decimal mark only.
DECIMAL_EVIDENCE = {".": _evidence(r"\.", ","), ",": _evidence(",", r"\.")}


def text_of_number(value: float) -> str:
    """1.234 might be a thousand and more, where 1.234e0 cannot."""
    digits = repr(value).removesuffix(".0")
    return digits + "e0" if "." in digits and "e" not in digits else digits


def limit_sign(text: str) -> str:
    """The sign < for a result such as <0.5 or ≤5, the sign > for the opposite, and otherwise none."""
    if not _BEYOND_LIMIT.fullmatch(text):
        return ""
    return "<" if text[0] in "<≤\uff1c" else ">"


def parse_result(text: str, decimal: str | None) -> float:
    """Like `parse_number`, but a result beyond a detection limit, such as <0.5, is a number just beyond it."""
    parts = _BEYOND_LIMIT.fullmatch(text)
    if not parts:
        return parse_number(text, decimal)
    limit = parse_number(parts["limit"], decimal)
    if parts["below"]:
        limit -= _PAST_LIMIT * abs(limit)
    elif parts["above"]:
        limit += _PAST_LIMIT * abs(limit)
    if math.isinf(limit):
        raise Unreadable("is too large a number")
    return limit


def parse_number(text: str, decimal: str | None) -> float:
    """Reads tidy text. The `decimal` mark matters only where both would do, as in 3,750."""
    parts = _SIGNED.fullmatch(text.translate(_MARKS)) if len(text) < _LONGEST else None
    marks = [mark for mark, grammar in _GRAMMARS.items() if parts and grammar.fullmatch(parts["digits"])]
    if not parts or not marks or sum(map(bool, parts.group("open", "sign", "minus"))) > 1:
        raise Unreadable("is not a number")
    digits = parts["digits"]
    mark = marks[0]
    if len(marks) > 1 and ("." in digits or "," in digits):
        if parts["exponent"]:
            mark = "," if "," in digits else "."
        elif decimal:
            mark = decimal
        else:
            raise Ambiguous("could have a decimal mark or a thousands separator; give `decimal='.'` or `decimal=','`")
    power = int(parts["exponent"][1:]) if parts["exponent"] else 0
    if parts["percent"]:
        power -= 2
    plain = re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".")
    value = float(f"{plain}e{power}")
    if math.isinf(value):
        raise Unreadable("is too large a number")
    return -value if parts["open"] or parts["minus"] or parts["sign"] == "-" else value
