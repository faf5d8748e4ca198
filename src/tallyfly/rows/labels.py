"""Class labels, turned into class numbers a block at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tallyfly.base.matching import label_matcher
from tallyfly.base.packages import needing_packages
from tallyfly.base.threads import spans
from tallyfly.errors import InvalidValueError
from tallyfly.rows.distinct import distinct_objects, factorise

Label = bool | int | float | str
_FEW = 64
_BLOCK = 2**16


class NamedLabels(np.ndarray):
    """Labels that bring their column's name into a plan."""

    name: str | None = None


def named(labels: np.ndarray, name: object) -> np.ndarray:
    if not name or not isinstance(name, str):
        return labels
    view = labels.view(NamedLabels)
    view.name = name
    return view


def as_labels(y: Any, n_rows: int) -> np.ndarray:
    if y is None:
        raise InvalidValueError("a classifier requires y to be passed, but the target y is None")
    labels = _as_array(y)
    if labels.ndim != 1:
        with needing_packages("a y that is not a flat list of labels"):
            from sklearn.utils import column_or_1d  # slow to import, and a flat array does not need it

        try:
            labels = column_or_1d(labels, warn=True)
        except ValueError as error:
            raise InvalidValueError(str(error)) from None
    if len(labels) != n_rows:
        raise InvalidValueError(f"X and y have inconsistent numbers of samples: {n_rows} rows and {len(labels)} labels")
    return named(labels, getattr(y, "name", None))


def _as_array(y: Any) -> np.ndarray:
    if isinstance(y, list | tuple) and len(set(map(type, y))) > 1:
        return np.asarray(y, object)
    if hasattr(y, "factorize") and len(y) > _FEW and y.dtype.kind == "O" and y.dtype != object:
        positions, distinct = y.factorize(use_na_sentinel=False)  # so that pandas makes each text once
        return np.asarray(distinct).take(positions)
    return np.asarray(y)


def _factorise(labels: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """The distinct labels as Python values, and each label's position among them."""
    if labels.dtype.kind in "biufU" and len(labels) > _FEW:
        distinct, positions = factorise(np.asarray(labels))
        return distinct.tolist(), positions
    if labels.dtype.kind == "O" and len(labels) > _FEW:
        one_of_each, repeats = distinct_objects(labels)
        objects, positions = _factorise_values(one_of_each.tolist())
        return objects, positions.take(repeats)
    return _factorise_values(labels.tolist())


def _factorise_values(values: list[Any]) -> tuple[list[Any], np.ndarray]:
    try:
        position_of = {label: position for position, label in enumerate(dict.fromkeys(values))}
    except TypeError:
        raise InvalidValueError("Unknown label type: each label must be a string, an integer or a boolean") from None
    plain = [label.item() if isinstance(label, np.generic) else label for label in position_of]
    return plain, np.fromiter(map(position_of.__getitem__, values), np.int32, len(values))


def classes_in(labels: Any) -> tuple[Label, ...]:
    """The distinct labels, sorted."""
    labels = labels if isinstance(labels, np.ndarray) else as_labels(list(labels), len(labels))
    found: set[Any] = set()
    for span in spans(len(labels), _BLOCK):
        found.update(_factorise(labels[span])[0])
    for label in found:
        if not isinstance(label, Label):
            raise InvalidValueError(f"Unknown label type: {label!r} is not a string, an integer or a boolean")
        if isinstance(label, float) and not np.isfinite(label):
            raise InvalidValueError(f"y contains {'NaN' if label != label else 'infinity'}; every row needs a label")
        if isinstance(label, float) and not label.is_integer():
            raise InvalidValueError(f"Unknown label type: continuous. y holds {label}, which is not a class")
    if len({isinstance(label, str) for label in found}) > 1:
        raise InvalidValueError("Unknown label type: y mixes strings and numbers")
    kinds = set(map(type, found))
    return tuple(sorted(map(float if float in kinds else int, found) if len(kinds) > 1 else found))


def _text(label: object) -> str | None:
    """None for a missing label, which must not pass for a class named "None" or "nan"."""
    return str(label) if isinstance(label, Label) and label == label else None


def matched(labels: np.ndarray, classes: Sequence[Label]) -> np.ndarray:
    """Each label's class number, or -1."""
    number_of = {label: number for number, label in enumerate(classes)}
    numbers = np.empty(len(labels), np.int32)
    for span in spans(len(labels), _BLOCK):
        distinct, positions = _factorise(labels[span])
        found = [number_of.get(label, -1) for label in distinct]
        if -1 in found:  # perhaps only in another case, or as text
            matcher = label_matcher(classes, {})
            loosely = [None if text is None else matcher.find(text) for text in map(_text, distinct)]
            found = [n if n >= 0 or other is None else other for n, other in zip(found, loosely, strict=True)]
        numbers[span] = np.array(found, np.int32).take(positions)
    return numbers


def class_numbers(labels: np.ndarray, classes: Sequence[Label], first_row: int = 0) -> np.ndarray:
    numbers = matched(labels, classes)
    if numbers.min() < 0:
        row = int(np.argmin(numbers))
        shown = ", ".join(map(repr, classes[:10]))
        if len(classes) > 10:
            shown += ", …"
        raise InvalidValueError(
            f"row {first_row + row} has the unknown class {labels[row : row + 1].tolist()[0]!r}; the plan's classes "
            f"are {shown}. Name every class when the plan is made, with `classes=`, or add it by `with_classes`"
        )
    return numbers
