"""A plan for several parties, made before any of them counts."""

import os
from collections.abc import Iterable
from functools import partial
from typing import Any

from tallyfly.base.docstrings import documented
from tallyfly.devices import open_device
from tallyfly.errors import require
from tallyfly.estimators.counting import TallyEstimator
from tallyfly.planning.basis import Basis
from tallyfly.planning.hints import Hints
from tallyfly.planning.planner import plan_from
from tallyfly.planning.protecting import protected_plan, protection_from
from tallyfly.plans.parameters import checked
from tallyfly.plans.plan import Plan
from tallyfly.plans.settings import Settings
from tallyfly.rows.arrays import is_frame
from tallyfly.rows.labels import as_labels
from tallyfly.tables.inputs import rows_on


@documented(X="sample", epsilon="planned epsilon", parties="party keys", rows_per_person="planned rows_per_person")
def make_plan(
    estimator: TallyEstimator[Any],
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
    keyholders: Any = None,
    parties: Any = None,
    min_parties: int | None = None,
    rows_per_person: int | None = None,
    max_total_rows: int | None = None,
) -> Plan:
    """Settles an estimator's parameters into the plan that every party will count under.

    Give one of a sample (`X` and `y`), `bounds`, a `schema` and `surveys`. Columns of a table or of surveys that look
    like identifiers are left out.

    Returns
    -------
    Plan
        Save it, and send it to every party.

    Examples
    --------
    >>> import tallyfly as tf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> plan = tf.make_plan(tf.WiSARDClassifier(), bounds=([4, 2, 1, 0], [8, 5, 7, 3]), classes=[0, 1, 2])
    >>> plan.classes, plan.is_public
    ((0, 1, 2), True)
    """
    require(
        isinstance(estimator, TallyEstimator),
        "make_plan takes a WiSARDClassifier, FlyNNClassifier, AdditiveClassifier or FlyBloomFilter",
    )
    require(estimator.plan is None, "this estimator has a plan already; use that, or set plan=None to make another")
    require(
        sum(given is not None for given in (X, bounds, schema, surveys)) == 1,
        "make_plan needs either a sample X, bounds=(lows, highs), schema= or surveys=, and only one of them",
    )
    for name, listed in {"classes": classes, "ignore": ignore, "keep": keep, "categorical": categorical}.items():
        require(listed is None or isinstance(listed, Iterable), f"{name} must be a list")
    require(not (checked("public", public) and surveys is not None), "a plan from surveys cannot be declared public")
    hints = Hints.checked(expected_rows, expected_parties, epsilon, delta, max_share_bytes)
    protection = protection_from(hints, keyholders, parties, min_parties, rows_per_person, max_total_rows)
    settings = estimator.checked_settings()
    if surveys is not None:
        basis = Basis.of_surveys(settings, surveys, _choices(ignore, keep, categorical))
    elif _is_table(X):
        from tallyfly.tables.sample import table_sample  # it imports Arrow

        rows, labels = table_sample(X, y, label, _choices(ignore, keep, categorical), settings.reads_by_position)
        basis = _sample_basis(settings, rows, labels, public)
    else:
        chooses = any(chosen is not None and list(chosen) for chosen in (ignore, keep, categorical))
        require(not chooses, "columns can be ignored or kept only in a table with names, or in surveys")
        if bounds is not None:
            basis = Basis.of_bounds(settings, bounds)
        elif schema is not None:
            basis = Basis.of_schema(schema)
        else:
            basis = _sample_basis(settings, X, y, public)
    return protected_plan(partial(plan_from, basis, settings, classes, label), hints, protection)


def _choices(ignore: Iterable[str], keep: Iterable[str], categorical: Iterable[str]) -> Any:
    from tallyfly.tables.columns.choosing import Choices  # it imports Arrow

    return Choices(ignore, keep, categorical)


def _sample_basis(settings: Settings, X: Any, y: Any, public: bool) -> Basis:
    device = open_device(settings["device"], settings["n_jobs"])
    rows = rows_on(device, X)
    labels = None
    if settings.family.classifies and y is not None:
        labels = as_labels(device.on_host(y), len(rows))
    basis = Basis.of_sample(settings, rows, labels, public)
    basis.require_enough_rows(settings, "sample")
    return basis


def _is_table(X: Any) -> bool:
    """Whether it has columns with names."""
    if is_frame(X):
        return all(X.shape) and all(isinstance(name, str) for name in X.columns)
    return isinstance(X, str | os.PathLike)
