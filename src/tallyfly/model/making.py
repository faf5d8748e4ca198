"""The ways to a model: empty, merged from shares, or opened from its file."""

import os
import warnings
from collections.abc import Iterable
from typing import Any

from tallyfly.base import container, files
from tallyfly.errors import TallyflyWarning
from tallyfly.model import model_file
from tallyfly.model.classifier import Classifier
from tallyfly.model.earlier import Earlier, carried_over
from tallyfly.model.model import Model
from tallyfly.model.novelty_filter import NoveltyFilter
from tallyfly.plans.parameters import checked, checked_names
from tallyfly.plans.plan import Plan
from tallyfly.plans.settings import Settings
from tallyfly.sharing.contribution import Contribution, total_noise
from tallyfly.sharing.gathering import total_under
from tallyfly.sharing.sealing.opening import SentSource
from tallyfly.sums.count_table import CountTable
from tallyfly.sums.moment_payload import JointTotal
from tallyfly.sums.moments import Moments
from tallyfly.sums.payload import Total
from tallyfly.sums.tally_payload import TallyTotal

MergeSource = SentSource | Model
_NOT_REFINED = "the plan asks for refine_rounds, but a merge has no rows to refine on, so this model is not refined"


def _class_for(plan: Plan) -> type[Model]:
    return Classifier if plan.classifies else NoveltyFilter


def new_model(
    plan: Plan, settings: Settings | None = None, tally: CountTable | None = None, moments: Moments | None = None
) -> Model:
    """A party's own model. By default it has the plan's settings, and no counts."""
    settings = settings or plan.model_settings
    return _class_for(plan)(plan, settings.only(settings.family.model_parameters), tally, moments)


def merged_model(
    plan: Plan,
    shares: Iterable[MergeSource],
    max_rows: int | None = None,
    allow_noisy: bool = False,
    will_refine: bool = False,
    *,
    allow_unusual: Any = (),
    leave_out: Any = (),
    take_out: Iterable[SentSource] = (),
    onto: Model | files.Source | None = None,
) -> Model:
    """The shares may include earlier models. The caller vouches for `onto`, which is one more."""
    allowed = checked_names("allow_unusual", allow_unusual)
    left_out = checked_names("leave_out", leave_out)
    max_rows = checked("max_rows", max_rows)
    sent: list[Any] = []
    earlier = [] if onto is None else [Earlier(*_titled(onto), is_vouched_for=True)]
    for source in shares:
        if _is_model(source):
            earlier.append(Earlier(*_titled(source)))
        else:
            sent.append(source)
    models = [each.summand(plan) for each in earlier]
    total, contributions = total_under(plan, sent, max_rows, allow_noisy, allowed, left_out, models, take_out)
    model = model_of_total(plan, total, contributions, will_refine)
    model.settings = carried_over(earlier, plan) or model.settings
    return model


def _is_model(source: MergeSource) -> bool:
    if not files.is_source(source):
        return isinstance(source, Model)
    is_pipe = isinstance(source, str | os.PathLike) and not os.path.isfile(source)  # which can be read only once
    return not is_pipe and container.kind_of(source) == "model"


def _titled(source: Any) -> tuple[Model, str]:
    if isinstance(source, Model):
        return source, "the earlier model"
    with container.opening(source) as opened:
        return opened_model(opened), files.name_of(source, unnamed="the earlier model")


def model_of_total(plan: Plan, total: Total[Any], contributions: tuple[Contribution, ...], will_refine: bool) -> Model:
    kind = plan.payload_kind
    assert isinstance(total, TallyTotal | JointTotal)
    settings = plan.model_settings
    if "refine_rounds" in settings.chosen:
        settings = settings.changed({"refine_rounds": 0})
        if not will_refine:
            warnings.warn(_NOT_REFINED, TallyflyWarning, stacklevel=2)
    noise = total_noise(contributions, kind)
    model = _class_for(plan)(plan, settings, total.tally(noise), total.moments(noise), contributions)
    model.is_merged_here = True
    return model


def opened_model(opened: container.Container) -> Model:
    saved = model_file.read(opened)
    return _class_for(saved.plan).from_saved(saved)
