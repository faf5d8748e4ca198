"""A plan for several parties, made before any of them counts."""

import os
from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module
from math import prod
from typing import Any

from tallyfly.errors import require
from tallyfly.estimators.counting import TallyEstimator
from tallyfly.planning.hints import Hints
from tallyfly.planning.schema import read_schema
from tallyfly.planning.summary import BoundsSummary, Summary
from tallyfly.plans.parameters import checked
from tallyfly.plans.plan import Plan
from tallyfly.rows.arrays import is_frame
from tallyfly.rows.column import Column
from tallyfly.rows.labels import as_labels, class_numbers, classes_in


def make_plan(
    estimator: TallyEstimator,
    X: Any = None,
    y: Any = None,
    *,
    public: bool = False,
    bounds: Any = None,
    schema: Any = None,
    surveys: Any = None,
    classes: Any = None,
    label: str | None = None,
    ignore: Iterable[str] = (),
    keep: Iterable[str] = (),
    categorical: Iterable[str] = (),
    expected_rows: int | None = None,
    expected_parties: int | None = None,
    epsilon: float | None = None,
    delta: float = 0.0,
    max_share_bytes: int | None = None,
) -> Plan:
    """Settles the estimator's parameters, from a sample (X, y), `bounds=(lows, highs)`, a `schema` or `surveys`.

    A plan from a sample holds statistics of it; `public=True` declares that they may be published. Columns of a data
    frame or of surveys that look like identifiers are left out; `ignore`, `keep` and `categorical` decide otherwise.
    `label` names the column in which tables have the classes: the parties', and X if it is a file or has no `y`.
    """
    require(
        isinstance(estimator, TallyEstimator), "make_plan takes a WiSARDClassifier, FlyNNClassifier or FlyBloomFilter"
    )
    require(estimator.plan is None, "this estimator has a plan already; use that, or set plan=None to make another")
    require(
        sum(given is not None for given in (X, bounds, schema, surveys)) == 1,
        "make_plan needs either a sample X, bounds=(lows, highs), schema= or surveys=, and only one of them",
    )
    for name, listed in {"classes": classes, "ignore": ignore, "keep": keep, "categorical": categorical}.items():
        require(listed is None or isinstance(listed, Iterable), f"{name} must be a list")
    has_names = surveys is not None or _is_table(X)
    require(
        has_names or not any(chosen is not None and list(chosen) for chosen in (ignore, keep, categorical)),
        "columns can be ignored or kept only in a table with names, or in surveys",
    )
    require(not (checked("public", public) and surveys is not None), "a plan from surveys cannot be declared public")
    hints, labels, found = Hints.checked(expected_rows, expected_parties, epsilon, delta, max_share_bytes), None, None
    classifies = estimator.family != "novelty"
    # Tables need Arrow, which arrays must not pay for.
    choices = (
        import_module("tallyfly.tables.columns.choosing").Choices(ignore, keep, categorical) if has_names else None
    )
    summary: Summary
    if bounds is not None:
        image_shape = estimator._params().get("image_shape")
        summary, source = BoundsSummary(bounds, image_shape and prod(image_shape)), "bounds"
    elif schema is not None:
        (summary, found), source = read_schema(schema), "schema"
    elif surveys is not None:
        surveyed = import_module("tallyfly.planning.surveyed")
        whole = surveyed.pooled_survey(surveys)
        summary, source = surveyed.survey_summary(whole, choices, estimator._reads_by_position()), "surveys"
        estimator._vet_sample(summary, "survey")
        found = whole.classes if classifies else None
    else:
        device = estimator._open_device()
        if has_names:
            X, y = import_module("tallyfly.tables.sample").table_sample(
                X, y, label, choices, estimator._reads_by_position()
            )
        rows = device.rows(X)
        labels = as_labels(device.labels(y), len(rows)) if classifies and y is not None else None
        summary, source = estimator._sample_summary(rows, device, labels), "public sample" if public else "sample"
        estimator._vet_sample(summary, "sample")
    if label:
        summary.label_column = replace(summary.label_column or Column(label, "label"), name=label)
    if classifies:
        met = as_labels(list(found), len(found)) if found else labels
        require(
            classes is not None or met is not None,
            "a classifier's plan needs labels in its sample or surveys (--label), classes in its schema, or classes=",
        )
        classes = classes_in(met if classes is None else classes)
        if met is not None:
            class_numbers(met, classes)
    return estimator._make_plan(summary, source, classes if classifies else None, labels, hints)


def _is_table(X: Any) -> bool:
    """Whether it has columns with names."""
    if is_frame(X):
        return all(X.shape) and all(isinstance(name, str) for name in X.columns)
    return isinstance(X, str | os.PathLike)
