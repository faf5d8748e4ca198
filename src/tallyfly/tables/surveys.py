"""A survey: what one party's columns hold. Surveys add up to the same whole however the rows were split."""

import copy
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from tallyfly.base import container, files
from tallyfly.base.docstrings import documented
from tallyfly.base.matching import MISSING, canonical, name_key, tidy
from tallyfly.base.progress import Progress
from tallyfly.errors import InvalidValueError, MergeError, TallyflyWarning, require
from tallyfly.rows.arrays import array_rows, is_frame
from tallyfly.rows.column import MAX_CATEGORIES
from tallyfly.rows.labels import Label, as_labels
from tallyfly.tables import survey_file
from tallyfly.tables.columns import identifiers
from tallyfly.tables.columns.by_class import RowLabels
from tallyfly.tables.columns.categories import codes_like_na, na_in_words
from tallyfly.tables.columns.choosing import (
    IGNORED,
    NONE_LEFT,
    Choices,
    choose_classes,
    kind_of,
    refuse_strays,
    warn_left_out,
)
from tallyfly.tables.columns.fields import Fields
from tallyfly.tables.columns.profile import NumberProfile, Profile, count_na, count_texts
from tallyfly.tables.formats.frames import MemoryTable
from tallyfly.tables.formats.opening import open_table
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.formats.table import Piece, Table
from tallyfly.tables.report import no_rows_in_words, warn_unlabelled

LabelKind = Literal["text", "boolean"]
_LABEL_KINDS: dict[pa.DataType, LabelKind] = {pa.string(): "text", pa.bool_(): "boolean"}
_MOST_LABELS = 256  # with more, columns are not counted by class
_MOST_LABELS_TIMES_COLUMNS = 2**17


@dataclass(repr=False)
class Survey:
    """A summary of each column of one party's table, for making a plan. `a + b` is that of both tables.

    It reveals each column's values and how they fall among the classes, though not which of them share a row. Get one
    from `survey`, or from `load`.

    Examples
    --------
    >>> import tallyfly as tf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> tf.survey(X[:70], y[:70]) + tf.survey(X[70:], y[70:])
    <Survey of 150 rows and 4 columns>
    """

    profiles: list[Profile]
    n_rows: int = 0
    named: bool = True  # false for arrays
    label: str | None = None
    label_kind: LabelKind | None = None  # where the labels' own type says so
    label_counts: Counter[str] = field(default_factory=Counter)
    by_class: bool = False  # whether its profiles count all rows by class

    @property
    def classes(self) -> tuple[Label, ...]:
        """The classes among its labels."""
        return choose_classes(self.label_counts, self.label_kind)

    def to_bytes(self) -> bytes:
        """The survey's file."""
        return survey_file.write(vars(self))

    @documented()
    def save(self, path: files.Path) -> None:
        """Writes the survey, which only its owner can then read."""
        files.write(path, self.to_bytes())

    @classmethod
    @documented()
    def from_container(cls, opened: container.Container) -> "Survey":
        """For tallyfly's own use. See `tallyfly.load`."""
        return cls(**survey_file.read(opened))

    def __add__(self, other: "Survey") -> "Survey":
        return add_surveys([self, other])

    def __repr__(self) -> str:
        return f"<Survey of {self.n_rows:,} rows and {len(self.profiles):,} columns>"


@documented(X="surveyed")
def survey(
    X: Any,
    y: Any = None,
    *,
    label: str | None = None,
    ignore: Iterable[str] = (),
    keep: Iterable[str] = (),
    categorical: Iterable[str] = (),
    **reading: Any,
) -> Survey:
    """Surveys a data frame or array with its labels `y`, or a frame or file with its `label` column.

    Returns
    -------
    Survey
        For `make_plan(surveys=...)`.

    Examples
    --------
    >>> import tallyfly as tf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> tf.make_plan(tf.WiSARDClassifier(), surveys=[tf.survey(X, y)]).classes
    (0, 1, 2)
    """
    options = Reading(**reading)
    choices = Choices(ignore, keep, categorical)
    named = _has_names(X)
    require(named or choices == Choices(), "columns can be ignored or kept only in a table with names")
    label = None if label is None else str(label)
    table = open_table(X, options, [label] if label else []) if named else MemoryTable.of_array(array_rows(X), options)
    position = None
    if y is not None:
        if label or not isinstance(table, MemoryTable):
            raise InvalidValueError("give either y, with a data frame or array, or `label=`, the name of a column")
        labels = as_labels(y, table.n_rows)
        name = getattr(labels, "name", None)
        choices = choices.without_label(name, table.names)
        position = table.add_column(name or "", np.asarray(labels))
    found = profile_table(table, label or position, choices, named=named)
    return fit_to_send(found) if named else found


def _has_names(X: Any) -> bool:
    """A frame of numbers whose columns are only numbered is as good as an array."""
    if not is_frame(X):
        return files.is_source(X)
    return all(isinstance(name, str) for name in X.columns) or any(dtype.kind not in "biuf" for dtype in X.dtypes)


def profile_table(
    table: Table,
    label: str | int | None,
    choices: Choices,
    progress: Progress = lambda _: None,
    named: bool = True,
    whole: bool = True,
    by_class: bool = True,
    kind: type[Profile] = Profile,
) -> Survey:
    """One pass over the rows that have a label, which is a column's name or position. Unnamed columns are skipped."""
    label_at = table.find([label])[0] if isinstance(label, str) else label
    if isinstance(label, str) and label_at in table.find(choices.names):
        raise InvalidValueError(
            f"{label!r} is the label; `ignore=`, `keep=`, `categorical=` and `person=` take other columns"
        )
    profiles = _empty_profiles(table, label_at, choices, named, kind)
    used = [at for at, profile in profiles.items() if not profile.left_out]
    twice = [name for name, n in Counter(profiles[at].name for at in used).items() if n > 1]
    table.find(twice)  # refuses them
    require(used, NONE_LEFT)
    found = Survey(list(profiles.values()), named=named, by_class=by_class and label_at is not None)
    if label_at is not None:
        found.label = tidy(table.names[label_at]) or None
    n_read = 0
    n_labelled_na = 0

    def is_amount(i: int) -> bool:
        return i < len(used) and not profiles[used[i]].needs_texts

    for piece in _first_in_turn(table, table.pieces(used if label_at is None else [*used, label_at], is_amount)):
        n_read += len(piece.fields[0])
        if label_at is not None:
            n_labelled_na += count_na(piece.fields[-1])
            piece = piece.where(_count_labels(found, piece.fields[-1], isinstance(table, MemoryTable)))
        found.n_rows += len(piece.fields[0])
        if found.by_class:
            _limit_counting_by_class(found)
        labels = _row_labels(piece.fields[-1]) if found.by_class else None
        for at, fields in zip(used, piece.fields, strict=False):
            profiles[at].read(fields, labels)
        progress(piece.done)
    if whole:  # a part is judged with the other parts, when they are counted
        require(found.n_rows, no_rows_in_words(n_read, table.title))
        for doubt in _doubts(found, n_labelled_na, table.title):
            warnings.warn(doubt, TallyflyWarning, stacklevel=2)
        warn_unlabelled(n_read - found.n_rows, table.title)
    return found


def _first_in_turn(table: Table, pieces: Iterator[Piece]) -> Iterator[Piece]:
    """The others are made ahead. The first shows which columns' texts they can do without."""
    yield from islice(pieces, 1)
    yield from table.made_ahead(pieces)


def _empty_profile(table: Table, at: int, name: str, kind: type[Profile]) -> Profile:
    if at in table.numeric:
        return NumberProfile(name, kept=True)
    return kind(name, categorical=at in table.categorical)


def _empty_profiles(
    table: Table, label_at: int | None, choices: Choices, named: bool, kind: type[Profile]
) -> dict[int, Profile]:
    """By position, for each named column but the label."""
    names = {at: tidy(name) for at, name in enumerate(table.names) if at != label_at and tidy(name)}
    profiles = {at: _empty_profile(table, at, name, kind) for at, name in names.items()}
    require(profiles, f"{table.title} has no column to learn from; if it has several, name their `separator=`")
    choices.apply(list(profiles.values()), table.title)
    for profile in profiles.values():
        if not named:  # an array's columns are numbers, never categories
            profile.texts = None
        elif not (profile.kept or profile.left_out):
            profile.left_out = identifiers.reason_in_name(profile.name)
    return profiles


def _count_labels(found: Survey, fields: Fields, typed: bool) -> np.ndarray:
    """Returns which rows have a label."""
    found.label_counts += count_texts(fields)
    require(
        len(found.label_counts) <= MAX_CATEGORIES,
        f"the label {fields.column!r} has over {MAX_CATEGORIES:,} different values; it must be a column of classes",
    )
    if typed and fields.array.null_count < len(fields):
        found.label_kind = _LABEL_KINDS.get(fields.array.type)
    return np.array([tidy(text) not in MISSING for text in fields.texts])[fields.positions]


def _limit_counting_by_class(found: Survey) -> None:
    """Gives it up if a part of the rows lacks it, or if the counts would be too many."""
    most = min(_MOST_LABELS, _MOST_LABELS_TIMES_COLUMNS // len(found.profiles))
    if not found.by_class or len(found.label_counts) > most:
        found.by_class = False
        for profile in found.profiles:
            profile.forget_classes()


def _row_labels(fields: Fields) -> RowLabels:
    texts = list(map(canonical, fields.texts))
    names = tuple(sorted(set(texts)))
    return RowLabels(names, np.array([names.index(text) for text in texts], np.int64)[fields.positions])


def _doubts(found: Survey, n_labelled_na: int, title: str) -> Iterator[str]:
    """What may have been misread, and only the party can tell."""
    with_na = [(profile.name, profile.n_na, profile.texts or Counter[str]()) for profile in found.profiles]
    with_na.append((found.label or "y", n_labelled_na, found.label_counts))
    for name, n_na, texts in with_na:
        if n_na and (codes := codes_like_na(texts)):
            yield f"{title}: {na_in_words(name, n_na, codes)}"
    for profile in found.profiles:
        if profile.future_date:
            yield (
                f"{profile.future_date}; if that is a century late, write years with four digits, or give the column "
                "bounds in a schema"
            )


def fit_to_send(found: Survey) -> Survey:
    """Empties what plainly identifies people, and refuses the slips that only this party can find and correct."""
    for i, profile in enumerate(found.profiles):
        if why := profile.left_out or ("" if profile.kept else identifiers.plain_reason(profile)):
            found.profiles[i] = Profile(profile.name, left_out=why)
            if why != IGNORED:
                warn_left_out(profile.name, why)
        elif profile.texts is None or len(profile.texts) > identifiers.FEW:
            refuse_strays(profile, kind_of(profile))
    return found


def add_surveys(sources: Iterable[Survey | files.Source]) -> Survey:
    total = None
    for source in sources:
        title = "a survey" if isinstance(source, Survey) else files.name_of(source)
        part = copy.deepcopy(source) if isinstance(source, Survey) else _open(source)
        with files.blame(title, MergeError):
            total = part if total is None else _absorb(total, part)
    if total is None:
        raise MergeError("there are no surveys to make a plan from")
    return total


def _open(source: files.Source) -> Survey:
    with container.opening(source) as opened:
        return Survey.from_container(opened)


def _keyed(profiles: Sequence[Profile]) -> dict[str, Profile]:
    """By loose name, but for names that differ in nothing else."""
    uses = Counter(name_key(profile.name) for profile in profiles)
    return {p.name if uses[name_key(p.name)] > 1 else name_key(p.name): p for p in profiles}


def _absorb(total: Survey, part: Survey) -> Survey:
    require(total.named == part.named, "surveys of arrays and of named columns cannot be mixed")
    require(total.named or len(total.profiles) == len(part.profiles), "it has another number of columns than the rest")
    require(bool(total.label_counts) == bool(part.label_counts), "some surveys have labels and some have none")
    ours = _keyed(total.profiles)
    theirs = _keyed(part.profiles)
    require(ours.keys() & theirs.keys(), "it has no column in common with the other surveys")
    for key, profile in (theirs | ours).items():
        if key not in ours:
            total.profiles.append(profile)
        if key in ours and key in theirs:
            profile.absorb(theirs[key])
        else:
            profile.left_out = profile.left_out or "not every survey has it"
    total.n_rows += part.n_rows
    total.label = min(filter(None, (total.label, part.label)), default=None)
    total.label_kind = total.label_kind if total.label_kind == part.label_kind else None
    total.label_counts += part.label_counts
    total.by_class &= part.by_class
    _limit_counting_by_class(total)
    return total
