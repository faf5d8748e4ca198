"""Which classes can be added to a plan."""

import re
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

from tallyfly.base.matching import TRUTH, label_matcher, listed, loose, tidy
from tallyfly.errors import InvalidValueError, require
from tallyfly.plans.settings import Settings
from tallyfly.rows.column import Column
from tallyfly.rows.labels import Label, classes_in


def new_classes(given: Any, classes: Sequence[Label], label_column: Column | None) -> list[Label]:
    """Those that are not among the classes yet, in the classes' own type."""
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    labels = [_like(label, classes) for label in classes_in([given] if is_one else list(given))]
    added = sorted(set(labels).difference(classes))
    matcher = label_matcher(classes, label_column.aliases if label_column else {})
    for label in added:
        require(tidy(str(label)), "a class needs a name")
        if alike := matcher.candidates(str(label)):  # such rows were counted in that class
            raise InvalidValueError(
                f"the plan reads {label!r} as its class {classes[min(alike)]!r}; give a new class a name of its own"
            )
    return added


def class_named(text: str, classes: Sequence[Label]) -> Label:
    """In the classes' own type, if it can be read as that."""
    text = tidy(text)
    if not classes or isinstance(classes[0], str):
        return text
    if isinstance(classes[0], bool):
        return TRUTH.get(loose(text), text)
    return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else text


def _like(label: Label, classes: Sequence[Label]) -> Label:
    kind = type(classes[0])
    if type(label) is kind:
        return label
    are_numbers = {type(label), kind} == {int, float}
    require(are_numbers, f"the new class {label!r} must be of the type of the plan's classes, {listed(classes, 5)}")
    return kind(label)


def settings_for(settings: Settings, old: Sequence[Label], new: Sequence[Label]) -> Settings:
    """Where a prior weighs each class, a new one gets the median weight, which that leaves the same."""
    prior = settings.for_file(old).get("class_prior")
    if not isinstance(prior, list) or old == new:
        return settings
    require(len(prior) == len(old) and any(prior), "class_prior must have a weight for each class")
    weights = dict(zip(old, prior, strict=True))
    usual = statistics.median(filter(None, prior))
    return settings.changed({"class_prior": [weights.get(label, usual) for label in new]})
