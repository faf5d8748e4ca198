"""Refinement across parties, run in one process."""

from collections.abc import Iterable
from typing import Any, TypeVar

from tallyfly.base.docstrings import documented
from tallyfly.errors import InvalidTypeError, require
from tallyfly.estimators.classifier import TallyClassifier
from tallyfly.plans.parameters import checked

Refined = TypeVar("Refined", bound=TallyClassifier)


@documented()
def refine(model: Refined, parties: Iterable[tuple[Any, ...]], rounds: int = 15) -> Refined:
    """Fits weights to the cells of a model, in rounds among its parties, all in this process.

    The weights lower the one-file model's log loss. Held-out rows choose their prior and when to stop, so `rounds` is
    the most; if no round helps, the copy predicts as the model does. Between machines, each round's messages would
    reveal more of the rows than a clear share does.

    Returns
    -------
    classifier
        A refined copy.

    Examples
    --------
    >>> import tallyfly as tf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = tf.WiSARDClassifier().fit(X, y)
    >>> tf.refine(model, [(X[:70], y[:70]), (X[70:], y[70:])]).is_refined_
    True
    """
    require_classifier(model)
    given = list(parties) if isinstance(parties, Iterable) else [parties]  # a generator's own errors are not caught
    try:
        tables = [_table(*each) for each in given]
        tables = [(X, y, groups) for X, y, groups in tables if y is None or len(y)]
    except (TypeError, ValueError):
        raise InvalidTypeError("parties must be a list with one (X, y) for each party, or (X, y, groups)") from None
    return model.refined_on(tables, checked("rounds", rounds))


def _table(X: Any, y: Any, groups: Any = None) -> tuple[Any, Any, Any]:
    return X, y, groups


def require_classifier(model: object) -> None:
    require(isinstance(model, TallyClassifier), f"the model must be a classifier, not a {type(model).__name__}")
