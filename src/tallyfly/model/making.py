"""The ways to a model: empty, merged from shares, or opened from its file."""

import warnings
from collections.abc import Iterable
from typing import Any

from tallyfly.base import container
from tallyfly.errors import TallyflyWarning
from tallyfly.model import model_file
from tallyfly.model.classifier import Classifier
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
    shares: Iterable[SentSource],
    max_rows: int | None = None,
    allow_noisy: bool = False,
    will_refine: bool = False,
    *,
    allow_unusual: Any = (),
    leave_out: Any = (),
) -> Model:
    allowed = checked_names("allow_unusual", allow_unusual)
    left_out = checked_names("leave_out", leave_out)
    total, contributions = total_under(plan, shares, checked("max_rows", max_rows), allow_noisy, allowed, left_out)
    return model_of_total(plan, total, contributions, will_refine)


def model_of_total(plan: Plan, total: Total[Any], contributions: tuple[Contribution, ...], will_refine: bool) -> Model:
    kind = plan.payload_kind
    assert isinstance(total, TallyTotal | JointTotal)
    settings = plan.model_settings
    if "refine_rounds" in settings.chosen:
        settings = settings.changed({"refine_rounds": 0})
        if not will_refine:
            warnings.warn(_NOT_REFINED, TallyflyWarning, stacklevel=2)
    noise = total_noise(contributions, kind)
    return _class_for(plan)(plan, settings, total.tally(noise), total.moments(noise), contributions)


def opened_model(opened: container.Container) -> Model:
    saved = model_file.read(opened)
    return _class_for(saved.plan).from_saved(saved)
