"""Fitting and refining over Dask collections. Only tallies and sums come back to the client."""

from typing import Any, TypeVar

import dask.array as da
import dask.dataframe as dd
from distributed import Client

from tallyfly.engines.dask.partitions import has_names
from tallyfly.engines.dask.runner import OnDask
from tallyfly.engines.dask.splitting import partitions
from tallyfly.errors import require
from tallyfly.estimators.counting import TallyEstimator
from tallyfly.estimators.refining import require_classifier
from tallyfly.jobs import fitting
from tallyfly.plans.parameters import checked
from tallyfly.plans.plan import Plan
from tallyfly.tables.columns.choosing import Choices

Fitted = TypeVar("Fitted", bound=TallyEstimator[Any])


def fit(
    estimator: TallyEstimator[Any] | Plan, X: da.Array | dd.DataFrame, y: Any = None, *, client: Client | None = None
) -> TallyEstimator[Any]:
    """Fits a copy of an estimator, to the model that its own `fit` would give under the same plan.

    Parameters
    ----------
    estimator : classifier, FlyBloomFilter or Plan
        It is left as it is. If it has no plan, one is made from the partitions' surveys.
    X : Dask array or data frame
        The rows.
    y : str, Dask series, Dask array or sequence, optional
        The labels, or the name of X's column that holds them; a classifier needs them. A series beside a frame must
        have the frame's partitions and index. Anything else is paired with the rows by position.
    client : distributed.Client, optional
        Where the work is done. By default the current client, or else Dask's threads.

    Returns
    -------
    classifier or FlyBloomFilter
        An ordinary fitted model: refined if `refine_rounds` is set, and calibrated if it is a filter.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import pandas as pd
    >>> import tallyfly as tf
    >>> from tallyfly.engines import dask as tfd
    >>> table = pd.DataFrame({"dose": [0.5, 1.5, 7.5, 8.5] * 25, "outcome": ["well", "well", "ill", "ill"] * 25})
    >>> visits = dd.from_pandas(table, npartitions=4)
    >>> model = tfd.fit(tf.WiSARDClassifier(), visits, "outcome")
    >>> tfd.predict(model, visits).head(4).tolist()
    ['well', 'well', 'ill', 'ill']
    """
    if isinstance(estimator, Plan):
        return fit(estimator.estimator(), X, y, client=client)
    require(isinstance(estimator, TallyEstimator), "fit takes a plan, a classifier or a FlyBloomFilter")
    settings = estimator.checked_settings()
    classifies = settings.family.classifies
    require(y is not None or not classifies, "a classifier requires y to be passed")
    runner = OnDask(client)
    parts = partitions(runner, X, y if classifies else None)
    plan = estimator.plan or fitting.plan_for(runner, parts, settings, _numbers_kept(X, y))
    model, _ = fitting.fit(runner, parts, plan, settings, "X")
    return estimator.wrapping(model)


def _numbers_kept(X: Any, y: Any) -> Choices:
    """As in a local `fit`, a numeric column is used even if it looks like an identifier."""
    if not has_names(X):
        return Choices()
    label = y if isinstance(y, str) else getattr(y, "name", None)
    return Choices(keep=[name for name, dtype in X.dtypes.items() if dtype.kind in "biuf" and name != label])


def refine(
    model: Fitted, X: da.Array | dd.DataFrame, y: Any, rounds: int = 15, *, client: Client | None = None
) -> Fitted:
    """Refines a copy of a classifier.

    Parameters
    ----------
    model : classifier
        A fitted one. It is left as it is.
    X : Dask array or data frame
        Exactly the rows in the model's tally. Each round reads them again, so `persist` them if they fit.
    y : str, Dask series, Dask array or sequence
        The labels, as for `fit`.
    rounds : int, default 15
        The number of rounds.
    client : distributed.Client, optional
        Where the work is done. By default the current client, or else Dask's threads.

    Returns
    -------
    classifier
        The refined copy.
    """
    require_classifier(model)
    require(y is not None, "refine requires y to be passed")
    unrefined = model.model_.unrefined_copy()
    runner = OnDask(client)
    return model.wrapping(fitting.refine(runner, partitions(runner, X, y), unrefined, checked("rounds", rounds)))
