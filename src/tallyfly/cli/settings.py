"""`--set NAME=VALUE`."""

import ast
import re
from typing import Any

from tallyfly.cli import talk
from tallyfly.errors import InvalidValueError
from tallyfly.model.classifier import Classifier
from tallyfly.model.model import Model
from tallyfly.model.novelty_filter import NoveltyFilter
from tallyfly.planning.planner import require_agreement
from tallyfly.plans.plan import Plan
from tallyfly.plans.settings import READOUT_PARAMETERS, Settings

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def parsed(settings: Settings, assignments: list[str] | None) -> Settings:
    known = sorted(settings.family.defaults)
    for assignment in assignments or ():
        name, equals, text = (part.strip() for part in assignment.partition("="))
        name = name.lower().replace("-", "_")
        if not equals or name not in known:
            raise InvalidValueError(f"--set {assignment!r} must be NAME=VALUE, with a name among {', '.join(known)}")
        settings = settings.changed({name: _value(text)})
    return settings


def _value(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return ast.literal_eval(re.sub(r"(?<=\d)[x×](?=\d)", ",", text))
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return text.lower()


def under_plan(plan: Plan, settings: Settings, assignments: list[str] | None) -> Settings:
    settings = parsed(settings, assignments)
    require_agreement(settings, plan)
    return settings.only(settings.family.model_parameters)


def apply(model: Model, assignments: list[str] | None, will_calibrate: bool = False) -> Model:
    """Changes a fitted model's settings. Those that need rows to take effect get a note."""
    before = model.settings
    model.settings = under_plan(model.plan, before, assignments)
    model.require_usable_settings()
    changed = {name for name in before.family.defaults if model.settings[name] != before[name]}
    if isinstance(model, NoveltyFilter):
        if changed & {"contamination", "decay"} and model.threshold is not None and not will_calibrate:
            talk.say("note: --set does not move the model's threshold; --calibrate DATA sets it again")
    elif isinstance(model, Classifier) and model.is_refined:
        if changed & set(READOUT_PARAMETERS):
            talk.say("note: a refined model predicts by its weights; --set refine_rounds=0 turns back to the readout")
    elif "refine_rounds" in changed and model.settings["refine_rounds"]:
        model.settings = model.settings.changed({"refine_rounds": 0})
        talk.say("note: the model is not refined, since that takes its rows; fit, refine and flower run can")
    return model
