"""Matching what people type to names, categories and classes."""

import re
import string
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Context
from typing import Generic, TypeVar

from tallyfly.base import numerals
from tallyfly.base.text import folded
from tallyfly.errors import InvalidValueError

Value = TypeVar("Value")

USUAL_MISSING = frozenset(
    ["", "?", "NA", "na", "N/A", "n/a", "N/a", "NaN", "nan", "NAN", "NULL", "null", "Null", "#N/A", "<NA>", "NaT"]
)
_SAS_AND_STATA = [".", "._", *(f".{letter}" for letter in string.ascii_letters)]
_WORKBOOK_ERRORS = [  # SPSS exports the first
    *("#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#SPILL!", "#CALC!", "#GETTING_DATA", "#ERROR!"),
    *("#NV", "#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!", "#NOM?", "#NOMBRE!", "#N/D", "#¡DIV/0!", "#¡VALOR!", "#¡REF!"),
]
MISSING = USUAL_MISSING.union(_SAS_AND_STATA, _WORKBOOK_ERRORS)
TRUTH = {
    **dict.fromkeys(["true", "t", "yes", "y", "1"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0"], False),
}
_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\u200e\u200f\u2060\ufeff"))
_NUMERAL = re.compile(r"[+-]?[0-9]{1,40}(\.[0-9]{0,40}|,[0-9]{1,2})?(e[+-]?[0-9]{1,2})?")
_SHORTEST_NUMERAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?")
_EXACT = Context(prec=100)
_GENOTYPE = re.compile(r"[a-z]|(([a-z])\2[ /]?)+")  # A and a, or Aa and aa: their case is what they say


def tidy(text: str) -> str:
    """Without padding, invisible marks or a second way to write an accent."""
    is_plain = text.isascii() and "\0" not in text
    return " ".join((text if is_plain else unicodedata.normalize("NFC", text.translate(_INVISIBLE))).split())


def loose(text: str) -> str:
    """Equal for two texts that differ only in case, padding, a closing period or the spelling of a number."""
    text = folded(tidy(text))
    if _NUMERAL.fullmatch(text):
        return format(_EXACT.create_decimal(text.replace(",", ".")).normalize(_EXACT), "f")
    return text.removesuffix(".") or text


def canonical(text: str) -> str:
    """Tidy, with a numeral's decimal mark as a point and its exponent written out. Its zeros may be a code's."""
    if _SHORTEST_NUMERAL.fullmatch(text):
        return text
    text = tidy(text)
    if "." not in text and "," not in text:
        return text
    return numerals.written(text) or (loose(text) if _NUMERAL.fullmatch(text) else text)


def name_key(name: str) -> str:
    """Equal for `Body Mass` and `body_mass`."""
    return "_".join(loose(name).replace("_", " ").split())


class Matcher(Generic[Value]):
    """Looks a text up exactly, then without padding, then loosely, as long as only one value fits."""

    def __init__(self, entries: Iterable[tuple[str, Value]], loosest: Callable[[str], str] = loose) -> None:
        self._keys = str, tidy, loosest
        self._fits: list[dict[str, set[Value]]] = [defaultdict(set) for _ in self._keys]
        for text, value in entries:
            for key, fits in zip(self._keys, self._fits, strict=True):
                fits[key(text)].add(value)

    def candidates(self, text: str, loosely: bool = True) -> set[Value]:
        keys = self._keys if loosely else self._keys[:-1]
        for key, fits in zip(keys, self._fits, strict=False):
            if found := fits.get(key(text)):
                return found
        return set()

    def find(self, text: str, loosely: bool = True) -> Value | None:
        found = self.candidates(text, loosely)
        return next(iter(found)) if len(found) == 1 else None


def find_columns(names: Sequence[str], wanted: Sequence[str], where: str) -> list[int]:
    """Where each wanted name is: exactly or, failing that, whatever its case and spacing."""
    place_of = {name: i for i, name in enumerate(names)}
    if len(place_of) == len(names) and all(name in place_of for name in wanted):
        return [place_of[name] for name in wanted]
    matcher = Matcher(((name, i) for i, name in enumerate(names)), name_key)
    taken = {i for name in wanted for i in matcher.candidates(name, loosely=False)}
    found = [matcher.candidates(name, loosely=False) or matcher.candidates(name) - taken for name in wanted]
    if absent := [name for name, places in zip(wanted, found, strict=True) if not places]:
        raise InvalidValueError(f"{where} has no column {listed(absent)}; it has {listed(filter(None, names), 12)}")
    asked_by: dict[int, str] = {}
    for name, places in zip(wanted, found, strict=True):
        if len(places) > 1:
            raise InvalidValueError(f"{where} has two columns named {name!r}; rename or remove one")
        other = asked_by.setdefault(min(places), name)
        if other != name and name_key(other) == name_key(name):
            raise InvalidValueError(f"{where} has one column that could be {other!r} or {name!r}; name it exactly")
    return [min(places) for places in found]


def label_matcher(classes: Iterable[object], aliases: Mapping[str, str]) -> Matcher[int]:
    """Finds a class's number from its text."""
    classes = list(classes)
    number_of = {str(label): number for number, label in enumerate(classes)}
    if isinstance(classes[0], bool):
        aliases = {**{word: str(truth) for word, truth in TRUTH.items() if truth in classes}, **aliases}
    return Matcher([*number_of.items(), *((alias, number_of[label]) for alias, label in aliases.items())])


def merge_spellings(counts: Mapping[str, int]) -> dict[str, int]:
    """The counts, sorted, with `male` and `Male` together under the commoner spelling.

    Numerals that differ in their zeros stay apart, but for 1 and 1.0 among values that are not codes.
    """
    are_codes = numerals.are_codes(counts)
    groups = defaultdict(list)
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        if numeral := numerals.written(text):
            name = key = numeral if are_codes else numerals.as_integer(numeral)
        else:
            name = text
            key = text if _GENOTYPE.fullmatch(loose(text)) else loose(text)
        groups[key].append((name, counts[text]))
    return dict(sorted((group[0][0], sum(count for _, count in group)) for group in groups.values()))


def listed(values: Iterable[object], most: int = 6) -> str:
    """The first few values, for a message."""
    values = list(values)
    shown = ", ".join(map(quoted, values[:most]))
    return f"{shown} and {len(values) - most:,} more" if len(values) > most else shown


def quoted(value: object) -> str:
    return repr(value[:60] + "…" if isinstance(value, str) and len(value) > 60 else value)
