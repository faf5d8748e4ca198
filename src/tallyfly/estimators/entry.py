"""The ways to an estimator that start from a plan or a file."""

from collections.abc import Iterable
from typing import Any

from tallyfly.base import container, files
from tallyfly.errors import require
from tallyfly.estimators.bloom_filter import FlyBloomFilter
from tallyfly.estimators.counting import TallyEstimator
from tallyfly.estimators.flynn import FlyNNClassifier
from tallyfly.estimators.wisard import WiSARDClassifier
from tallyfly.model import model_file
from tallyfly.plans.parameters import checked
from tallyfly.plans.plan import Plan
from tallyfly.sharing.merge import add_up
from tallyfly.sharing.share import Share

ESTIMATORS: dict[str, type[TallyEstimator]] = {
    kind.family: kind for kind in (WiSARDClassifier, FlyNNClassifier, FlyBloomFilter)
}


def estimator_for(plan: Plan, settings: dict[str, Any]) -> Any:
    kind = ESTIMATORS[plan.family]
    for name in settings:
        require(name in kind._portable_names(), f"it sets {name!r}, which is not for a file to set")
    return kind(plan=plan, **{name: checked(name, value) for name, value in settings.items()})


def merge(plan: Plan, shares: Iterable[Share | files.Source], max_rows: int | None, allow_noisy: bool) -> Any:
    sources: Any = [shares] if isinstance(shares, Share) or files.is_source(shares) else shares
    require(isinstance(sources, Iterable), "merge takes a list of shares, or of their paths or bytes")
    return plan.estimator()._adopt(
        plan, *add_up(sources, plan.fingerprint, plan.layout, checked("max_rows", max_rows), allow_noisy)
    )


def load(source: files.Source) -> Any:
    """Opens a plan, a survey, a share or a model, from a path or from bytes."""
    data, name = container.read(source), files.name_of(source)
    with files.blame(name):
        if container.is_json(data):
            plan = Plan.from_bytes(data)
            plan.estimator()
            return plan
        opened = container.unwrap(data)
        if opened.kind == "share":
            return Share.from_container(opened, source)
        if opened.kind == "survey":
            from tallyfly.tables.surveys import Survey  # it imports Arrow

            return Survey.from_container(opened)
        saved = model_file.read(opened)
        model = estimator_for(saved.plan, saved.settings)._adopt(saved.plan, saved.tally, saved.contributions)
        model._restore(saved.extras)
        return model
