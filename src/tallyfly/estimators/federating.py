"""A whole federation, run in one process."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tallyfly.base.docstrings import documented
from tallyfly.errors import require
from tallyfly.estimators.classifier import TallyClassifier
from tallyfly.estimators.entry import AnyEstimator, estimator_around, unfitted_estimator
from tallyfly.jobs.rehearsal import Rehearsal
from tallyfly.model.model import Model
from tallyfly.plans.parameters import checked_names
from tallyfly.plans.plan import Plan
from tallyfly.sharing.key import Key


@documented(plan="sealed plan", parties="rows by party", keyholders="secret keyholders")
def federate(
    plan: Plan,
    parties: Mapping[str, Any],
    epsilon: float | None,
    delta: float = 0.0,
    *,
    keyholders: Sequence[Key] = (),
    allow_unusual: str | Iterable[str] = (),
) -> AnyEstimator:
    """Has each party count and share, the keyholders unseal, and the shares merge, all in this process.

    It is an experiment: no ledger is kept, and each call draws new noise. Without noise, the model is then refined for
    the plan's `refine_rounds`.

    Returns
    -------
    estimator
        The merged model.

    Examples
    --------
    >>> import tallyfly as tf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> a, b = tf.Key.generate("ethics"), tf.Key.generate("registry")
    >>> known = {"bounds": ([4, 2, 1, 0], [8, 5, 7, 3]), "classes": [0, 1, 2], "expected_rows": 3000}
    >>> plan = tf.make_plan(tf.WiSARDClassifier(), epsilon=1.0, keyholders=[a.public, b.public], **known)
    >>> parties = {"north": (X[::2], y[::2]), "south": (X[1::2], y[1::2])}
    >>> tf.federate(plan, parties, epsilon=1.0, keyholders=[a, b]).is_private_
    True
    """
    require(isinstance(plan, Plan), f"plan must come from make_plan or load, not be a {type(plan).__name__}")
    require(isinstance(parties, Mapping) and parties, "parties must be a dict with one (X, y) for each party's name")
    require(isinstance(keyholders, Sequence), "`keyholders=` takes a list of the keyholders' secret Keys")
    tables = {party: _table(party, given, plan) for party, given in parties.items()}
    rehearsal = Rehearsal(plan, epsilon, delta, keyholders)
    rounds = plan.model_settings.chosen.get("refine_rounds", 0) if epsilon is None else 0
    allowed = checked_names("allow_unusual", allow_unusual)
    merged = estimator_around(rehearsal.merged(_counted(rehearsal.plan, tables), rounds > 0, allowed))
    if rounds and isinstance(merged, TallyClassifier):
        return merged.refined_on([(X, y) for X, y, _ in tables.values()], rounds)
    return merged


def _table(party: str, given: Any, plan: Plan) -> tuple[Any, Any, Any]:
    """Its rows, labels and people."""
    if not plan.classifies and not isinstance(given, tuple):
        return given, None, None
    require(
        isinstance(given, tuple | list) and len(given) in (2, 3), f"party {party!r} needs (X, y), or (X, y, groups)"
    )
    X, y, *groups = given
    return X, y, groups[0] if groups else None


def _counted(plan: Plan, tables: Mapping[str, tuple[Any, Any, Any]]) -> Iterator[tuple[str, Model]]:
    privacy = plan.protection.privacy
    for party, (X, y, groups) in tables.items():
        estimator = unfitted_estimator(plan)
        if plan.classifies:
            estimator.set_params(refine_rounds=0)
        rows_per_person = privacy.rows_per_person if privacy and groups is not None else None
        yield party, estimator.fit(X, y, groups=groups, rows_per_person=rows_per_person).model_
