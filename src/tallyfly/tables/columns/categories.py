"""Matches a column's texts to a plan's categories or classes."""

import re
from collections.abc import Collection, Sequence

from tallyfly.base import numerals
from tallyfly.base.matching import TRUTH, label_matcher, listed, loose, tidy
from tallyfly.rows.column import Column

_SHORT_CODE = re.compile(r"[A-Z]{1,5}")
_REGIONS = {"EMEA", "APAC", "LATAM"}


class Categories:
    """A column's known values, with their aliases."""

    def __init__(self, values: Sequence[object], column: Column) -> None:
        self._matcher = label_matcher(values, column.aliases)
        self._exact_zeros = column.exact_zeros
        self._is_label = column.kind == "label"
        names = [*map(str, values), *column.aliases]
        self._numerals = {loose(name): name for name in names if numerals.written(name)}
        self._written = set(map(numerals.written, names))
        self._are_codes = bool(self._numerals) and numerals.are_codes(names)
        self.codes_like_na = [] if "NA" in column.missing else codes_like_na(list(map(str, values)))

    def exactly(self, text: str) -> int | None:
        return self._matcher.find(text, loosely=False)

    def loosely(self, text: str) -> int | None:
        """Saving a code as a number drops zeros but adds none, so with `exact_zeros`, 42 is 042 and 0042 is not."""
        numeral = numerals.written(tidy(text))
        found = self._matcher.find(text)
        if numeral and found is None and (self._exact_zeros or self._is_label):
            return self.exactly(numeral)  # 250,10 where 250.1 and 250.10 are both known
        if numeral and self._exact_zeros and self.is_near_miss(text):
            number = numerals.shortest(numeral)
            return found if numeral in (number, f"{number}.0") else None
        return found

    def numeral_for(self, text: str) -> str | None:
        """The known value that is the same number, if any."""
        return self._numerals.get(loose(text)) if self._numerals else None

    def is_near_miss(self, text: str) -> bool:
        """Whether a text that matches loosely has other zeros than the known value, and so may be another code."""
        theirs = numerals.written(tidy(text))
        ours = numerals.written(self.numeral_for(text) or "")
        if not theirs or not ours or theirs in self._written:
            return False
        return self._are_codes or numerals.as_integer(theirs) != numerals.as_integer(ours)


def codes_like_na(values: Collection[str]) -> list[str]:
    """The values, if NA could be one more of them, as North America is beside EU and AS. Otherwise none."""
    if not all(map(_SHORT_CODE.fullmatch, values)) or any(loose(value) in ("yes", "true") for value in values):
        return []
    has_two_letters = any(len(value) == 2 and loose(value) not in TRUTH for value in values)
    return sorted(values) if has_two_letters or _REGIONS & set(values) else []


def na_in_words(column: str, n_rows: int, codes: Sequence[str]) -> str:
    return (
        f"'NA' in column {column!r} is taken for no value, in {n_rows:,} row(s); if it is a code like "
        f"{listed(codes, 2)}, recode it or list it in a schema, and if not, `missing='NA'` ends this note"
    )
