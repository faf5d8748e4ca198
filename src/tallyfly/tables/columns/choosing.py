"""From profiles to a plan's columns and classes."""

import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tallyfly.base import numerals
from tallyfly.base.matching import TRUTH, find_columns, listed, loose, merge_spellings
from tallyfly.errors import InvalidValueError, TallyflyWarning, require
from tallyfly.rows.classes import refuse_measurement
from tallyfly.rows.column import MAX_CATEGORIES, Column, Kind
from tallyfly.tables.columns import identifiers
from tallyfly.tables.columns.histogram import Histogram
from tallyfly.tables.columns.numbers import limit_sign
from tallyfly.tables.columns.profile import Profile
from tallyfly.tables.columns.reader import FIX_OR_SKIP

IGNORED = "it was asked to be"
NONE_LEFT = "no column is left to learn from; `keep=` keeps one that looks like an identifier"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_FRACTION = re.compile(r"-?[0-9]*\.[0-9]+")


@dataclass
class Choices:
    """The columns that a person decides on: each field is a name or several."""

    ignore: Iterable[str] | None = ()
    keep: Iterable[str] | None = ()
    categorical: Iterable[str] | None = ()

    def __post_init__(self) -> None:
        for field, chosen in vars(self).items():
            names = [chosen] if isinstance(chosen, str) else chosen
            setattr(self, field, () if names is None else tuple(map(str, names)))

    @property
    def names(self) -> list[str]:
        return [name for chosen in vars(self).values() for name in chosen]

    def ignoring(self, name: str | None) -> "Choices":
        return replace(self, ignore=[*(self.ignore or ()), name]) if name else self

    def without_label(self, label: str | None, names: Sequence[str]) -> "Choices":
        """The labels' own column is no feature, if it was left in the table."""
        return self.ignoring(label if label in names else None)

    def apply(self, profiles: Sequence[Profile], where: str) -> None:
        names = [profile.name for profile in profiles]
        ignore, keep, categorical = (set(find_columns(names, chosen, where)) for chosen in vars(self).values())
        both = ignore & (keep | categorical)
        require(not both, f"{listed(names[i] for i in sorted(both))} cannot be both kept and ignored")
        for i in keep | categorical:
            require(not profiles[i].left_out, f"a survey lacks column {names[i]!r}; survey again with `keep=`")
            profiles[i].kept = True
            profiles[i].categorical |= i in categorical
        for i in ignore:
            profiles[i].left_out = IGNORED


def kind_of(profile: Profile) -> Kind:
    if profile.categorical:
        return "category"
    if profile.n_text and _are_truths(set(map(loose, profile.texts or ()))):
        return "boolean"
    if _are_bands(profile):
        return "category"
    if _are_most(profile.numbers, profile):
        return "number"
    return "date" if _are_most(profile.dates, profile) else "category"


def _are_truths(words: set[str]) -> bool:
    """A letter counts only beside its opposite: F alone may be for female."""
    if any(len(word) == 1 and word.isalpha() for word in words):
        return words in ({"y", "n"}, {"t", "f"})
    return bool(words) and words <= set(TRUTH)


def _are_most(values: Histogram, profile: Profile) -> bool:
    """Of the column. More than half are enough, if they are too varied for codes."""
    are_varied = len(values.keys) > min(identifiers.FEW, values.n / 2)
    return values.n >= 0.9 * profile.n_present or (are_varied and 2 * values.n > profile.n_present)


def _are_bands(profile: Profile) -> bool:
    """Whether every number has a sign such as < or >, and they do not all point one way: <18, 18-65, >65."""
    texts = profile.texts or Counter[str]()
    n_signed = sum(count for text, count in texts.items() if limit_sign(text))
    return n_signed >= profile.numbers.n > 0 and len(set(map(limit_sign, texts))) > 1


def refuse_strays(profile: Profile, kind: Kind) -> None:
    """A typing slip must not turn numbers into categories, or pass for a missing value."""
    n_strays = profile.n_present - (profile.numbers if kind == "number" else profile.dates).n
    if kind in ("number", "date") and n_strays:
        stray = profile.first_text or f"column {profile.name!r} has {n_strays:,} value(s) of which each "
        raise InvalidValueError(
            f"{stray}is not a {kind}, as most of the column is; {FIX_OR_SKIP}; "
            "`categorical=` or `ignore=` changes how the column is used"
        )


def choose_columns(profiles: Sequence[Profile], n_rows: int) -> list[tuple[Column, Profile]]:
    """The columns to learn from. Each one that is left out is named in a warning."""
    chosen = []
    for profile in profiles:
        if why := _why_left_out(profile, n_rows):
            if why != IGNORED:
                warn_left_out(profile.name, why)
            continue
        kind = kind_of(profile)
        refuse_strays(profile, kind)
        if kind == "category" and profile.texts is None:
            raise profile.refusal(
                f"has more than {MAX_CATEGORIES:,} values, or was surveyed without `keep=`; leave it out with `ignore=`"
            )
        if kind == "category":
            column = Column.category(profile.name, list(_merged(profile.texts or {}, f"column {profile.name!r}")))
        else:
            column = Column(profile.name, kind)
        chosen.append((column, profile))
    require(chosen, NONE_LEFT)
    return chosen


def _why_left_out(profile: Profile, n_rows: int) -> str:
    if profile.left_out or not profile.n_present:
        return profile.left_out or "it has no values"
    why = "" if profile.kept else identifiers.reason(profile, kind_of(profile), n_rows)
    if why and why != identifiers.IDENTIFIER and 2 * profile.n_with_units > profile.n_present:
        example = f" ({profile.first_text.strip()})" if profile.first_text else ""
        raise profile.refusal(f"has units beside its numbers{example}; remove them, or leave it out with `ignore=`")
    return why


def _merged(counts: Mapping[str, int], where: str) -> dict[str, int]:
    """`merge_spellings`, with a warning wherever it had to judge."""
    merged = merge_spellings(counts)
    uses = Counter(map(loose, merged))
    twins = [value for value in merged if uses[loose(value)] > 1]
    notes = []
    if codes := [value for value in twins if numerals.written(value)]:
        notes.append(f"{listed(codes)} in {where} differ only in zeros, and are kept apart as codes would be")
    if words := [value for value in twins if value not in codes]:
        notes.append(f"{listed(words)} in {where} differ only in case, and are kept apart as genotypes would be")
    joined = [text for text in sorted(counts) if text not in merged and numerals.as_integer(text) in counts]
    joined = [text for text in joined if numerals.written(text)]
    if joined and any(map(_FRACTION.fullmatch, merged)):
        wholes = listed(map(numerals.as_integer, joined))
        notes.append(f"{listed(joined)} in {where} count as {wholes}; if those are other codes, list them in a schema")
    for note in notes:
        warnings.warn(note, TallyflyWarning, stacklevel=3)
    return merged


def warn_left_out(name: str, why: str) -> None:
    remedy = " (`keep=` keeps it)" if why.startswith("it looks like") else ""
    warnings.warn(f"column {name!r} is left out: {why}{remedy}", TallyflyWarning, stacklevel=2)


def choose_classes(counts: Mapping[str, int], kind: str | None) -> tuple[Any, ...]:
    """The classes among these labels. `kind` is "text" or "boolean" where the labels' own type says so."""
    if kind == "boolean" or _are_truths_in_several_styles(counts):
        return tuple(sorted({TRUTH[loose(text)] for text in counts}))
    rows = _merged(counts, "the label")
    n_rows = sum(rows.values())
    n_fractions = sum(bool(_FRACTION.fullmatch(text)) for text in rows)
    require(
        n_fractions <= identifiers.FEW and len(rows) <= max(100, n_rows // 2),
        f"the label has {len(rows):,} different values ({listed(rows, 3)}), so it looks like a measurement or an "
        "identifier; `label=` must name a column of classes",
    )
    are_integers = kind != "text" and all(map(_INTEGER.fullmatch, rows))
    if are_integers:
        refuse_measurement({int(text): count for text, count in rows.items()})
    lone = [text for text, count in rows.items() if count == 1]
    if lone and n_rows > 10 * len(rows):
        message = f"only one row has the class {listed(lone)}; if that is a slip or a note, correct the table"
        warnings.warn(message, TallyflyWarning, stacklevel=2)
    return tuple(sorted(map(int, rows))) if are_integers else tuple(rows)


def _are_truths_in_several_styles(texts: Collection[str]) -> bool:
    """Parquet's booleans read as true and false, where CSV files of the same column say True, TRUE or 1."""
    words = set(map(loose, texts))
    if not words & {"true", "false"} or not words <= set(TRUTH):
        return False
    return not any(set(texts) <= {style("true"), style("false")} for style in (str.lower, str.title, str.upper))
