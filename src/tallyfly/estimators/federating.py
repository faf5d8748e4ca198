"""A whole federation, run in one process."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tallyfly.base.docstrings import documented
from tallyfly.errors import require
from tallyfly.estimators.by_family import AnyEstimator
from tallyfly.estimators.entry import estimator_around, unfitted_estimator
from tallyfly.jobs.rehearsal import Rehearsal
from tallyfly.model.classifier import Classifier
from tallyfly.model.model import Model
from tallyfly.model.refinement.protocol import Participant, Problem
from tallyfly.plans.parameters import checked_names
from tallyfly.plans.plan import Plan, require_plan
from tallyfly.plans.rounds import agreed_rounds
from tallyfly.rows.labels import as_labels
from tallyfly.rows.people import admit
from tallyfly.sharing.key import Key
from tallyfly.tables.inputs import rows_under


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

    It is an experiment: no ledger is kept, and each call draws new noise. The model is then refined for the plan's
    `refine_rounds`: without noise, or where a sealed plan keeps a part of its ε for them.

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
    require_plan(plan)
    require(isinstance(parties, Mapping) and parties, "parties must be a dict with one (X, y) for each party's name")
    require(isinstance(keyholders, Sequence), "`keyholders=` takes a list of the keyholders' secret Keys")
    tables = {party: _table(party, given, plan) for party, given in parties.items()}
    rehearsal = Rehearsal(plan, epsilon, delta, keyholders)
    rounds = agreed_rounds(plan) if epsilon is None or plan.protection.rounds else 0
    model = rehearsal.merged(
        _counted(rehearsal.plan, tables), rounds > 0, checked_names("allow_unusual", allow_unusual)
    )
    if rounds and isinstance(model, Classifier):
        problem = model.agreed_problem()
        participants = {party: _participant(model, problem, *table) for party, table in tables.items()}
        rehearsal.refined(model, problem, participants, rounds)
    return estimator_around(model)


def _participant(model: Classifier, problem: Problem, X: Any, y: Any, groups: Any) -> Participant:
    """Of the rows that the party counted."""
    rows = rows_under(model.plan, model.device, X)
    labels = as_labels(model.device.on_host(y), len(rows))
    admission = admit(None, True, model.device.on_host(groups), _rows_per_person(model.plan, groups), rows)
    return model.participant(problem, admission.rows, admission.of(labels))


def _rows_per_person(plan: Plan, groups: Any) -> int | None:
    privacy = plan.protection.privacy
    return privacy.rows_per_person if privacy and groups is not None else None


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
    for party, (X, y, groups) in tables.items():
        estimator = unfitted_estimator(plan)
        if plan.classifies:
            estimator.set_params(refine_rounds=0)
        rows_per_person = _rows_per_person(plan, groups)
        yield party, estimator.fit(X, y, groups=groups, rows_per_person=rows_per_person).model_
