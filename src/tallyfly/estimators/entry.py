"""The ways to an estimator that start from a plan or a file."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np

from tallyfly.base import files
from tallyfly.base.docstrings import documented
from tallyfly.base.packages import needing_packages
from tallyfly.errors import InvalidFileError, TallyflyWarning, require
from tallyfly.estimators.holding import Shares, merge_given
from tallyfly.estimators.plain import PlainModel
from tallyfly.jobs.loading import open_any
from tallyfly.model.model import Model
from tallyfly.plans.plan import Plan
from tallyfly.plans.public_key import PublicKey
from tallyfly.sharing.key import Key, KeyFile
from tallyfly.sharing.sealing.envelopes import Envelopes
from tallyfly.sharing.sealing.opening import Sent

if TYPE_CHECKING:  # they import scikit-learn and Arrow
    from tallyfly.estimators.by_family import AnyEstimator
    from tallyfly.tables.surveys import Survey

Held = TypeVar("Held")

_GUESSED = (
    "the decimal mark or the order of dates was worked out from the rows; for a private share, give `decimal=` or "
    "`date_order=`, with `infer=False`"
)


def unfitted_estimator(plan: Plan) -> "AnyEstimator":
    with needing_packages("an estimator", "or use `tallyfly.PlainModel`, which does without it"):
        from tallyfly.estimators.by_family import ESTIMATORS  # plans, shares and keys open without scikit-learn

    return ESTIMATORS[plan.family](plan=plan, **plan.model_settings.chosen)


def estimator_around(model: Model) -> "AnyEstimator":
    return unfitted_estimator(model.plan).wrapping(model)


def merged_estimator(plan: Plan, shares: Shares, **options: Any) -> "AnyEstimator":
    return estimator_around(merge_given(plan, shares, **options))


@overload
def load(source: files.Source) -> "Plan | Survey | Sent | Envelopes | PublicKey | Key | AnyEstimator": ...
@overload
def load(source: files.Source, kind: type[Held]) -> Held: ...
@documented()
def load(source: files.Source, kind: type = object) -> object:
    """Opens a plan, a survey, a share, a model, a key, envelopes or an answer.

    A model comes as an estimator, unless `kind` is `PlainModel`.

    Returns
    -------
    Plan, Survey, Share, SealedShare, Envelopes, Answer, PublicKey, Key or estimator
        What the file holds.

    Examples
    --------
    >>> import tallyfly as tf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> plan = tf.make_plan(tf.WiSARDClassifier(), bounds=([4, 2, 1, 0], [8, 5, 7, 3]), classes=[0, 1, 2])
    >>> tf.load(plan.to_bytes()) == plan
    True
    """
    opened: object = open_any(source)
    if isinstance(opened, KeyFile):
        opened = Key.load(source)
    held = opened
    if isinstance(opened, Model):
        held = PlainModel.around(opened) if kind is PlainModel else estimator_around(opened)
    if not isinstance(held, kind):
        raise InvalidFileError(f"{files.name_of(source)} holds a {type(held).__name__}, not a {kind.__name__}")
    return held


@documented(source="table", plan="plan to read by")
def read_table(
    source: Any,
    plan: "Plan | AnyEstimator | PlainModel | files.Source",
    *,
    label: str | None = None,
    allow_unknown: Sequence[str] = (),
    **reading: Any,
) -> tuple[np.ndarray, np.ndarray | None]:
    """A table's features and labels under a plan, as the command line reads them.

    Rows with no label are skipped. If the table has no label column, every row is kept.

    Returns
    -------
    X, y : ndarray
        A feature for each column in the plan's order, and one for each category; and the labels, or None.

    Examples
    --------
    >>> import pathlib, tallyfly as tf
    >>> schema = {"label": "ill", "classes": ["no", "yes"], "columns": {"age": {"bounds": [0, 110]}}}
    >>> plan = tf.make_plan(tf.WiSARDClassifier(), schema=schema)
    >>> _ = pathlib.Path("visits.csv").write_text("Age;Ill\\n71,5;Yes\\n")
    >>> X, y = tf.read_table("visits.csv", plan)
    >>> X.tolist(), y.tolist()
    ([[71.5]], ['yes'])
    """
    with needing_packages("reading a table"):
        from tallyfly.tables.batches import Batches, gather  # they import Arrow
    from tallyfly.tables.formats.options import Reading
    from tallyfly.tables.selection import Selection

    held: Any = load(plan) if files.is_source(plan) else plan
    held = getattr(held, "plan_", held)
    require(isinstance(held, Plan), f"read_table needs a plan or a fitted model, not a {type(held).__name__}")
    selection = Selection(allow_unknown=[allow_unknown] if isinstance(allow_unknown, str) else allow_unknown)
    options = Reading(**reading)
    if held.sized_for_epsilon and "infer" not in reading:  # a private share will follow
        options = replace(options, infer=False)
    rows, y = gather(Batches.open(source, held, options, selection, "if present", label))
    if rows.is_guessed and held.is_public and "infer" not in reading:
        warnings.warn(_GUESSED, TallyflyWarning, stacklevel=2)
    return rows.as_listed(), y
