"""The ways to a plan or an estimator that do not start from one estimator's `fit`."""

from collections.abc import Iterable
from math import prod
from typing import Any

from tallyfly import model_file
from tallyfly.encoders.spec import require
from tallyfly.estimators.base import TallyEstimator
from tallyfly.estimators.bloom_filter import FlyBloomFilter
from tallyfly.estimators.flynn import FlyNNClassifier
from tallyfly.estimators.wisard import WiSARDClassifier
from tallyfly.io import container, files
from tallyfly.labels import as_labels, class_numbers, classes_in
from tallyfly.merge import add_up
from tallyfly.parameters import checked
from tallyfly.plan import Plan
from tallyfly.planning.hints import Hints
from tallyfly.planning.summary import BoundsSummary, Summary
from tallyfly.share import Share

ESTIMATORS: dict[str, type[TallyEstimator]] = {
    kind.family: kind for kind in (WiSARDClassifier, FlyNNClassifier, FlyBloomFilter)
}
_USUAL_ROWS = 10_000  # assumed where nothing says how many rows will be counted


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
) -> Plan:
    """Settles the estimator's parameters, from a sample (X, y) or from `bounds=(lows, highs)` and `classes`.

    A plan from a sample holds statistics of it; `public=True` declares that they may be published.
    """
    require(
        isinstance(estimator, TallyEstimator), "make_plan takes a WiSARDClassifier, FlyNNClassifier or FlyBloomFilter"
    )
    require(estimator.plan is None, "this estimator has a plan already; use that, or set plan=None to make another")
    require((X is None) != (bounds is None), "make_plan needs either a sample X or bounds=(lows, highs), and not both")
    expected_rows, labels = checked("expected_rows", expected_rows), None
    summary: Summary
    if X is None:
        image_shape = estimator._params("image_shape").get("image_shape")
        summary, source = BoundsSummary(bounds, image_shape and prod(image_shape)), "bounds"
    else:
        device = estimator._open_device()
        rows = device.rows(X)
        summary = estimator._sample_summary(rows, device)
        source, expected_rows = "public sample" if checked("public", public) else "sample", expected_rows or len(rows)
        estimator._vet_sample(summary, "sample")
        labels = None if y is None or estimator.family == "novelty" else as_labels(y, len(rows))
    if estimator.family == "novelty":
        classes = None
    else:
        require(classes is not None or labels is not None, "a classifier's plan needs classes=, or a sample with y")
        classes = classes_in(labels if classes is None else classes)
        if labels is not None:
            class_numbers(labels, classes)
    hints = Hints(expected_rows or _USUAL_ROWS, checked("expected_parties", expected_parties) or 1)
    return estimator._make_plan(summary, source, classes, labels, hints)


def estimator_for(plan: Plan, settings: dict[str, Any]) -> Any:
    kind = ESTIMATORS[plan.family]
    for name in settings:
        require(name in kind._portable_names(), f"it sets {name!r}, which is not for a file to set")
    return kind(plan=plan, **{name: checked(name, value) for name, value in settings.items()})


def merge(plan: Plan, shares: Iterable[Share | files.Source]) -> Any:
    sources = [shares] if isinstance(shares, Share) or files.is_source(shares) else shares
    return plan.estimator()._adopt(plan, *add_up(sources, plan.fingerprint, plan.layout))


def load(source: files.Source) -> Any:
    """Opens a plan, a share or a model, from a path or from bytes."""
    data, name = files.read(source), files.name_of(source)
    with files.blame(name):
        if data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
            plan = Plan.from_bytes(data)
            plan.estimator()
            return plan
        envelope = container.unseal(data)
        if envelope.kind == "share":
            return Share.from_envelope(envelope, source)
        saved = model_file.read(envelope)
        model = estimator_for(saved.plan, saved.settings)._adopt(saved.plan, saved.tally, saved.contributions)
        model._restore(saved.extras)
        return model
