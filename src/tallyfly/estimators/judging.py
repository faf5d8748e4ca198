"""Python's way to judge, calibrate and report on a classifier."""

from collections.abc import Iterable
from typing import Any, TypeVar

from tallyfly.base import files
from tallyfly.base.docstrings import documented
from tallyfly.errors import require
from tallyfly.estimators.classifier import TallyClassifier
from tallyfly.estimators.refining import require_classifier
from tallyfly.sharing.sealing.opening import Sent, SentSource

Fitted = TypeVar("Fitted", bound=TallyClassifier)


def _sources_in(scores: Any) -> list[SentSource]:
    if isinstance(scores, Sent) or files.is_source(scores):
        return [scores]
    require(isinstance(scores, Iterable), "`scores=` must be a list of score files, or of their paths or bytes")
    return list(scores)


@documented(model="judged model")
def pool_scores(model: TallyClassifier, scores: Any, *, positive: Any = None) -> dict[str, Any]:
    """Adds score files up to the figures of all their rows.

    Returns
    -------
    dict
        As from `evaluate`, with `sites` and `divisions`: the same for each party, and for each column's groups.

    Examples
    --------
    >>> import tallyfly as tf
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = tf.AdditiveClassifier().fit(X[::3], y[::3])
    >>> north = model.score_file(X[1::3], y[1::3], "north", epsilon=None)
    >>> south = model.score_file(X[2::3], y[2::3], "south", epsilon=None)
    >>> tf.pool_scores(model, [north, south])["rows"]
    379
    """
    from tallyfly.judging.pool import pooled  # it imports Arrow

    require_classifier(model)
    return pooled(model.model_, _sources_in(scores)).results(model.model_, positive)


@documented(model="judged model")
def calibrate(
    model: Fitted,
    scores: Any = (),
    *,
    X: Any = None,
    y: Any = None,
    sensitivity: float | None = None,
    threshold: float | None = None,
    positive: Any = None,
) -> Fitted:
    """Corrects a model's probabilities by score files, or by rows that it did not learn, and sets its threshold.

    With neither, it only sets the `threshold`. Learning or refining drops the correction.

    Returns
    -------
    classifier
        A copy. It is private only if the model and every score file were.

    Examples
    --------
    >>> import tallyfly as tf
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = tf.AdditiveClassifier().fit(X[::2], y[::2])
    >>> better = tf.calibrate(model, X=X[1::2], y=y[1::2], sensitivity=0.99, positive=0)
    >>> better.evaluate(X[1::2], y[1::2])["sensitivity"] >= 0.99
    True
    """
    from tallyfly.jobs.scoring import outcomes_on  # they import Arrow
    from tallyfly.judging import calibrating

    require_classifier(model)
    plain = model.model_
    sources = _sources_in(scores)
    wish = calibrating.Wish.checked(plain, positive, threshold, sensitivity)
    if X is not None or y is not None:
        require(not sources, "give score files, or X and y, but not both")
        outcomes, _ = outcomes_on(plain, [model.labelled(X, y)])
        corrected = calibrating.calibrated(plain, outcomes, wish)
    elif sources:
        corrected = calibrating.calibrated_by_files(plain, sources, wish)
    else:
        corrected = calibrating.with_threshold(plain, wish)
    return model.wrapping(corrected.own_copy())


@documented(model="judged model", path="report path")
def report(
    model: TallyClassifier,
    scores: Any = (),
    path: files.Path | None = None,
    *,
    title: str | None = None,
    positive: Any = None,
) -> dict[str, Any]:
    """Writes up a model and its score files: parties, privacy, performance, columns and limits.

    Returns
    -------
    dict
        All that the page says, as JSON can hold it.

    Examples
    --------
    >>> import tallyfly as tf
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = tf.AdditiveClassifier().fit(X[::2], y[::2])
    >>> north = model.score_file(X[1::2], y[1::2], "north", epsilon=None)
    >>> tf.report(model, [north], "report.html")["performance"]["rows"]
    284
    """
    from tallyfly.judging.pool import pooled  # they import Arrow
    from tallyfly.reporting import page
    from tallyfly.reporting.facts import facts_of

    require_classifier(model)
    sources = _sources_in(scores)
    facts = facts_of(model.model_, pooled(model.model_, sources) if sources else None, positive, title)
    if path is not None:
        page.save(facts, path)
    return facts
