"""A plan for several parties, made before any of them counts."""

from math import prod
from typing import Any

from tallyfly.encoders.spec import require
from tallyfly.estimators.counting import TallyEstimator
from tallyfly.labels import as_labels, class_numbers, classes_in
from tallyfly.parameters import checked
from tallyfly.plan import Plan
from tallyfly.planning.hints import Hints
from tallyfly.planning.summary import BoundsSummary, Summary


def make_plan(
    estimator: TallyEstimator,
    X: Any = None,
    y: Any = None,
    *,
    public: bool = False,
    bounds: Any = None,
    classes: Any = None,
    expected_rows: int | None = None,
    expected_parties: int | None = None,
    epsilon: float | None = None,
    delta: float = 0.0,
    max_share_bytes: int | None = None,
) -> Plan:
    """Settles the estimator's parameters, from a sample (X, y) or from `bounds=(lows, highs)` and `classes`.

    A plan from a sample holds statistics of it; `public=True` declares that they may be published.
    """
    require(
        isinstance(estimator, TallyEstimator), "make_plan takes a WiSARDClassifier, FlyNNClassifier or FlyBloomFilter"
    )
    require(estimator.plan is None, "this estimator has a plan already; use that, or set plan=None to make another")
    require((X is None) != (bounds is None), "make_plan needs either a sample X or bounds=(lows, highs), and not both")
    hints, labels = Hints.checked(expected_rows, expected_parties, epsilon, delta, max_share_bytes), None
    summary: Summary
    if X is None:
        image_shape = estimator._params("image_shape").get("image_shape")
        summary, source = BoundsSummary(bounds, image_shape and prod(image_shape)), "bounds"
    else:
        device = estimator._open_device()
        rows = device.rows(X)
        summary = estimator._sample_summary(rows, device)
        source = "public sample" if checked("public", public) else "sample"
        estimator._vet_sample(summary, "sample")
        labels = None if y is None or estimator.family == "novelty" else as_labels(y, len(rows))
    if estimator.family == "novelty":
        classes = None
    else:
        require(classes is not None or labels is not None, "a classifier's plan needs classes=, or a sample with y")
        classes = classes_in(labels if classes is None else classes)
        if labels is not None:
            class_numbers(labels, classes)
    return estimator._make_plan(summary, source, classes, labels, hints)
