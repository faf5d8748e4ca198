"""Categories and classes that are written in digits, where zeros may be part of a code or left by a spreadsheet."""

import re
from collections import defaultdict
from collections.abc import Collection

_NUMERAL = re.compile(r"(?P<sign>-?)\+?(?P<whole>[0-9]{1,40})(?:\.(?P<fraction>[0-9]{0,40})|,(?P<cents>[0-9]{1,2}))?")
_WHOLE_AS_FLOAT = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")


def written(text: str) -> str | None:
    """A tidy numeral with all of its zeros, and a point for its decimal mark. None for any other text."""
    parts = _NUMERAL.fullmatch(text)
    if not parts:
        return None
    fraction = parts["fraction"] or parts["cents"]
    whole = parts["sign"] + parts["whole"]
    return f"{whole}.{fraction}" if fraction else whole


def shortest(numeral: str) -> str:
    """What is left of it once it has been saved as a number."""
    sign = "-" if numeral.startswith("-") else ""
    whole, _, fraction = numeral.removeprefix("-").partition(".")
    return f"{sign}{whole.lstrip('0') or '0'}.{fraction}".rstrip("0").removesuffix(".")


def as_integer(numeral: str) -> str:
    """1 for 1.0 or 1.00, as programs write whole numbers. Any other numeral stays as it is."""
    whole = _WHOLE_AS_FLOAT.fullmatch(numeral)
    return whole[1] if whole else numeral


def has_spare_zeros(text: str) -> bool:
    numeral = written(text)
    return numeral is not None and numeral != shortest(numeral)


def are_codes(texts: Collection[str]) -> bool:
    """Whether 250 and 250.0 would be two of these values, and not one that two programs wrote.

    They are if other values differ only in zeros too, or if decimals stand among texts, as 401.9 does beside V10.3.
    """
    numerals = [numeral for numeral in map(written, texts) if numeral]
    spellings = defaultdict(set)
    for numeral in numerals:
        spellings[shortest(numeral)].add(numeral)
    for alike in spellings.values():
        if len(alike - {as_integer(numeral) for numeral in alike if as_integer(numeral) != numeral}) > 1:
            return True
    has_decimals = any("." in number for number in spellings)
    return has_decimals and any(text[:1].isalpha() and text[-1].isdigit() for text in texts)
